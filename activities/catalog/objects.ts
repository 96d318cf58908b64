import { shorten } from '../../api/runs.js';
import { exactJson } from '../../clients/yaml/large-integer.js';
import type { BundleEntry, ChannelEntry, DeprecationsEntry, PackageEntry } from './content/entries.js';
import { annotations, type Deprecation } from './marks.js';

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

export function bundleSpec(catalogSource: string, entry: BundleEntry): object {
  return {
    catalogSource,
    package: entry.package,
    image: entry.image,
    properties: entry.properties
      .filter(({ type }) => type !== 'olm.bundle.object')
      .map(({ type, value }) => ({ type, value: Buffer.from(exactJson(value)).toString('base64') })),
    relatedImages: entry.relatedImages
      .toSorted(byText(({ image }) => image))
      .map(({ name, image }) => ({ name, image })),
  };
}

/** By the bundle's name. Of two for one bundle, the first counts. */
export function bundleDeprecations(deprecations: DeprecationsEntry | undefined): Map<string, Deprecation> {
  const entries = (deprecations?.entries ?? []).filter(({ reference }) => reference.schema === 'olm.bundle');
  return new Map(
    entries
      .toReversed()
      .map(({ reference, message }) => [reference.name ?? '', { [annotations.deprecated]: shorten(message, 2000) }]),
  );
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
