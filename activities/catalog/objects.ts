import { catalogSources } from '../../api/catalog/index.js';
import type { KubeObject, OwnerReference } from '../../api/kubernetes.js';
import { shorten } from '../../api/runs.js';
import { hashOfText } from '../../clients/hash.js';
import { exactJson } from '../../clients/yaml.js';
import type { BundleEntry, ChannelEntry, DeprecationsEntry, PackageEntry } from './content/entries.js';
import { detached } from './outline.js';

export const annotations = {
  /** The entry's true name, which the object's may differ from. */
  name: 'slipway.dev/name',
  package: 'slipway.dev/package',
  /** `<hash of the spec>@<generation>`: metadata alone shows whether the spec is as we wrote it. */
  content: 'slipway.dev/content',
  deprecated: 'slipway.dev/deprecated',
  deprecatedChannels: 'slipway.dev/deprecated-channels',
} as const;

export type Deprecation = Partial<
  Record<typeof annotations.deprecated | typeof annotations.deprecatedChannels, string>
>;

/** Byte order, as Go sorts. */
function byText<T>(textOf: (item: T) => string): (a: T, b: T) => number {
  return (a, b) => Buffer.compare(Buffer.from(textOf(a)), Buffer.from(textOf(b)));
}

export function packageSpec(catalogSource: string, entry: PackageEntry, channels: ChannelEntry[]): object {
  return {
    catalogSource,
    defaultChannel: entry.defaultChannel,
    description: entry.description ?? '',
    icon: { base64data: entry.icon?.base64data || undefined, mediatype: entry.icon?.mediatype || undefined },
    channels: channels.toSorted(byText(({ name }) => name)).map((channel) => ({
      name: channel.name,
      entries: channel.entries.map(({ name, replaces, skips, skipRange }) => ({
        name,
        replaces: replaces || undefined,
        skips: skips.length > 0 ? skips : undefined,
        skipRange: skipRange || undefined,
      })),
    })),
  };
}

/** Shares no memory with the entry. The encoded values, which are most of it, are new already and so are not copied. */
export function bundleSpec(catalogSource: string, entry: BundleEntry): object {
  const properties = entry.properties.filter(({ type }) => type !== 'olm.bundle.object');
  const { types, relatedImages, ...head } = detached({
    package: entry.package,
    image: entry.image,
    types: properties.map(({ type }) => type),
    relatedImages: entry.relatedImages,
  });
  return {
    catalogSource,
    ...head,
    properties: properties.map(({ value }, index) => ({
      type: types[index],
      value: Buffer.from(exactJson(value)).toString('base64'),
    })),
    relatedImages: relatedImages.toSorted(byText(({ image }) => image)).map(({ name, image }) => ({ name, image })),
  };
}

export function bundleDeprecation(deprecations: DeprecationsEntry | undefined, bundle: string): Deprecation {
  const found = deprecations?.entries.find(
    ({ reference }) => reference.schema === 'olm.bundle' && reference.name === bundle,
  );
  return { [annotations.deprecated]: found && shorten(found.message, 2000) };
}

export function packageDeprecation(deprecations: DeprecationsEntry | undefined): Deprecation {
  const entries = deprecations?.entries ?? [];
  const whole = entries.find(({ reference }) => reference.schema === 'olm.package');
  const channels = entries
    .filter(({ reference }) => reference.schema === 'olm.channel')
    .map(({ reference, message }) => [reference.name ?? '', shorten(message, 2000)]);
  return {
    [annotations.deprecated]: whole && shorten(whole.message, 2000),
    [annotations.deprecatedChannels]: channels.length > 0 ? JSON.stringify(Object.fromEntries(channels)) : undefined,
  };
}

export function ownerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find(
    ({ apiVersion, kind }) => apiVersion === catalogSources.apiVersion && kind === catalogSources.kind,
  );
}

/** Changes when one of the objects is deleted, added or edited. */
export function fingerprintOf(objects: KubeObject[]): string {
  const lines = objects.map(({ kind, metadata }) => {
    const ours = Object.values(annotations).map((key) => metadata.annotations?.[key]);
    return JSON.stringify([kind, metadata.name, metadata.generation, ours]);
  });
  return hashOfText(lines.toSorted().join('\n'));
}
