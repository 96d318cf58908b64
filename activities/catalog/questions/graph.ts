import type { BundleEntry, CatalogEntry, ChannelEntry, DeprecationsEntry } from '../content/entries.js';
import { detached } from '../outline.js';
import { compareVersions } from './versions.js';

export interface BundleNode {
  name: string;
  /** Empty if the bundle does not say. */
  version: string;
  release?: string;
  image: string;
  /** The message, as for a channel and a package. */
  deprecated?: string;
}

export interface ChannelGraph {
  name: string;
  entries: ChannelEntry['entries'];
  deprecated?: string;
}

/** All that questions need of a package. Its bundles go from the oldest to the newest. */
export interface PackageGraph {
  name: string;
  defaultChannel: string;
  channels: ChannelGraph[];
  bundles: BundleNode[];
  deprecated?: string;
}

interface Gathered {
  defaultChannel: string;
  channels: Map<string, ChannelGraph>;
  bundles: Map<string, BundleNode>;
  deprecations: DeprecationsEntry['entries'];
}

/** The packages by name. Of two entries with one name the last counts, as in OLM v1. */
export async function graphOf(entries: AsyncIterable<CatalogEntry>): Promise<PackageGraph[]> {
  const all = new Map<string, Gathered>();
  for await (const entry of entries) {
    const name = detached(entry.schema === 'olm.package' ? entry.name : entry.package);
    const pack: Gathered = all.get(name) ?? {
      defaultChannel: '',
      channels: new Map(),
      bundles: new Map(),
      deprecations: [],
    };
    all.set(name, pack);
    if (entry.schema === 'olm.package') pack.defaultChannel = detached(entry.defaultChannel);
    else if (entry.schema === 'olm.deprecations') pack.deprecations = pack.deprecations.concat(detached(entry.entries));
    else if (entry.schema === 'olm.bundle') pack.bundles.set(detached(entry.name), detached(nodeOf(entry)));
    else pack.channels.set(detached(entry.name), detached({ name: entry.name, entries: entry.entries }));
  }
  return [...all].map(([name, pack]) => packageOf(name, pack)).sort(byName);
}

/** How a bundle is named to people. */
export function labelOf({ name, version, release }: BundleNode): string {
  return version === '' ? name : release ? `${version}-${release}` : version;
}

/** The bundles that a channel lists, from the oldest to the newest. */
export function bundlesIn({ bundles }: PackageGraph, { entries }: ChannelGraph): BundleNode[] {
  const listed = new Set(entries.map(({ name }) => name));
  return bundles.filter(({ name }) => listed.has(name));
}

export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

function nodeOf({ name, image, properties }: BundleEntry): BundleNode {
  const identity = properties.find(({ type }) => type === 'olm.package')?.value ?? {};
  const { version, release } = identity as Record<string, unknown>;
  return {
    name,
    image,
    version: typeof version === 'string' ? version : '',
    ...(typeof release === 'string' && release !== '' && { release }),
  };
}

function packageOf(name: string, { defaultChannel, channels, bundles, deprecations }: Gathered): PackageGraph {
  const pack: PackageGraph = {
    name,
    defaultChannel,
    channels: [...channels.values()].sort(byName),
    bundles: [...bundles.values()].sort((a, b) => compareVersions(a, b) || byName(a, b)),
  };
  for (const { reference, message } of deprecations) {
    const named =
      reference.schema === 'olm.channel' ? channels : reference.schema === 'olm.bundle' ? bundles : undefined;
    const subject = reference.schema === 'olm.package' ? pack : named?.get(reference.name ?? '');
    if (subject) subject.deprecated = message.trim() || 'no reason is given';
  }
  return pack;
}
