import { isProblem } from '../../api/problem.js';
import { parseReference } from '../../clients/oci/reference.js';
import type { ChannelEntry, DeprecationsEntry } from './content/entries.js';
import type { BundleOutline, Outline, PackageOutline } from './outline.js';
import { isVersion, parseRange } from './questions/versions.js';

/** The catalog's breaches of the rules of `opm validate`. It is published all the same, as catalogd would. */
export function warningsOf(outline: Outline): string[] {
  const breaches = [...outline.packages].flatMap(([name, pack]) =>
    [...packageBreaches(name, pack)].map((text) => `package ${name}: ${text}`),
  );
  return [...outline.ignored, ...breaches.toSorted()];
}

function* packageBreaches(name: string, pack: PackageOutline): Generator<string> {
  const { entry, channels, bundles, deprecations } = pack;
  if (!entry) {
    yield 'it has channels, bundles or deprecations but no olm.package';
    return;
  }
  if (!/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name)) yield 'its name is not a DNS label';
  if (channels.size === 0) yield 'it has no channel';
  else if (!channels.has(entry.defaultChannel))
    yield `its defaultChannel "${entry.defaultChannel}" is not one of its channels`;
  if (entry.icon && !isBase64(entry.icon.base64data)) yield 'its icon is not base64, and is left out';

  for (const channel of channels.values()) {
    for (const text of channelBreaches(channel, pack)) yield `channel ${channel.name} ${text}`;
  }
  const listed = new Set([...channels.values()].flatMap(({ entries }) => entries.map((each) => each.name)));
  const versions = new Map<string, string>();
  for (const [bundle, facts] of bundles) {
    if (!listed.has(bundle)) yield `bundle ${bundle} is in no channel`;
    for (const text of bundleBreaches(name, bundle, facts, versions)) yield `bundle ${bundle} ${text}`;
  }
  if (deprecations) yield* deprecationBreaches(deprecations, pack);
}

export function isBase64(text: string): boolean {
  const compact = text.replace(/[\r\n]/g, '');
  return compact.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(compact);
}

function* channelBreaches({ entries }: ChannelEntry, { bundles }: PackageOutline): Generator<string> {
  if (entries.length === 0) {
    yield 'has no entries';
    return;
  }
  const byName = new Map<string, ChannelEntry['entries'][number]>();
  for (const entry of entries) {
    if (byName.has(entry.name)) yield `lists ${entry.name} twice`;
    byName.set(entry.name, entry);
    if (!bundles.has(entry.name)) yield `lists ${entry.name}, which has no bundle`;
    if (entry.skips.includes('')) yield `has an empty name in the skips of ${entry.name}`;
    if (entry.skipRange && !parseRange(entry.skipRange))
      yield `has a skipRange on ${entry.name} that is no version range`;
  }

  const skipped = new Set(entries.flatMap(({ skips }) => skips));
  const replaced = new Set(entries.map(({ replaces }) => replaces));
  const heads = [...byName.keys()].filter((name) => !skipped.has(name) && !replaced.has(name));
  if (heads.length !== 1) {
    yield heads.length === 0 ? 'has no head' : `has several heads: ${heads.join(', ')}`;
    return;
  }
  const walked = new Set<string>();
  for (let name = heads[0]; name && byName.has(name) && !skipped.has(name); name = byName.get(name)?.replaces) {
    if (walked.has(name)) {
      yield `has a cycle of replaces through ${name}`;
      return;
    }
    walked.add(name);
  }
  const stranded = [...byName.keys()].filter((name) => !walked.has(name) && !skipped.has(name));
  if (stranded.length > 0) yield `has entries with no upgrade path to its head: ${stranded.join(', ')}`;
}

function* bundleBreaches(
  pack: string,
  name: string,
  facts: BundleOutline,
  versions: Map<string, string>,
): Generator<string> {
  if (facts.image === '' && !facts.hasObjects) yield 'has no image';
  for (const image of new Set([facts.image, ...facts.relatedImages])) {
    if (image !== '' && !isReference(image)) yield `names the malformed image "${image}"`;
  }
  if (facts.identities.length !== 1) {
    yield `has ${facts.identities.length} olm.package properties instead of one`;
    return;
  }
  const { packageName, version: given, release } = (facts.identities[0] ?? {}) as Record<string, unknown>;
  if (packageName !== pack) yield 'names another package in its olm.package property';
  if (typeof given !== 'string' || !isVersion(given)) {
    yield `has the version ${JSON.stringify(given)}, which is not strict semver`;
    return;
  }
  const full = typeof release === 'string' && release !== '' ? `${given}-${release}` : given;
  if (full !== given && given.includes('+')) yield 'has both a release and build metadata in its version';
  if (full !== given && name !== `${pack}-v${full}`) yield `has a release, so it must be named ${pack}-v${full}`;
  const key = JSON.stringify([given, release || '']);
  if (versions.has(key)) yield `has the same version as ${versions.get(key)}`;
  else versions.set(key, name);
}

function isReference(image: string): boolean {
  try {
    parseReference(image);
    return true;
  } catch (error) {
    if (isProblem(error)) return false;
    throw error;
  }
}

function* deprecationBreaches(
  { entries }: DeprecationsEntry,
  { channels, bundles }: PackageOutline,
): Generator<string> {
  const seen = new Set<string>();
  for (const { reference, message } of entries) {
    const { schema, name = '' } = reference;
    const subject = `the deprecation of ${`${schema} ${name}`.trim()}`;
    if (seen.has(subject)) yield `${subject} is given twice`;
    seen.add(subject);
    if (message === '') yield `${subject} has no message`;
    if (schema === 'olm.package') {
      if (name !== '') yield `${subject} must have no name`;
    } else if (!(schema === 'olm.channel' ? channels.has(name) : schema === 'olm.bundle' && bundles.has(name))) {
      yield `${subject} names nothing in the package`;
    }
  }
}
