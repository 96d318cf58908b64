import type { BundleEntry, CatalogEntry, ChannelEntry, DeprecationsEntry, PackageEntry } from './content/entries.js';

/** What the rules need of a bundle. Its content, which may be megabytes, is not kept. */
export interface BundleOutline {
  /** The values of its `olm.package` properties. */
  identities: unknown[];
  image: string;
  relatedImages: string[];
  hasObjects: boolean;
}

export interface PackageOutline {
  entry?: PackageEntry;
  channels: Map<string, ChannelEntry>;
  bundles: Map<string, BundleOutline>;
  deprecations?: DeprecationsEntry;
}

/** A catalog without its bundles' content, gathered as the entries stream by in any order. */
export class Outline {
  readonly packages = new Map<string, PackageOutline>();
  /** Entries that were left out because an earlier one has the same name, or because they have none. */
  readonly ignored: string[] = [];

  /** False if the entry is left out. */
  add(given: CatalogEntry): boolean {
    const entry = given.schema === 'olm.bundle' ? given : detached(given);
    const name = entry.schema === 'olm.deprecations' ? entry.package : entry.name;
    const fault = name === '' ? 'has no name' : this.#place(entry) ? undefined : 'is defined twice; the first is used';
    if (fault)
      this.ignored.push(`${entry.origin.file}:${entry.origin.line}: ${entry.schema} ${name && `${name} `}${fault}`);
    return !fault;
  }

  #place(entry: CatalogEntry): boolean {
    const name = entry.schema === 'olm.package' ? entry.name : entry.package;
    const outline = this.packages.get(name) ?? ({ channels: new Map(), bundles: new Map() } as PackageOutline);
    this.packages.set(detached(name), outline);
    switch (entry.schema) {
      case 'olm.package':
        return (outline.entry ??= entry) === entry;
      case 'olm.deprecations':
        return (outline.deprecations ??= entry) === entry;
      case 'olm.channel':
        return setOnce(outline.channels, entry.name, entry);
      case 'olm.bundle':
        return setOnce(outline.bundles, detached(entry.name), detached(outlineOf(entry)));
    }
  }
}

/** A copy that shares no memory with its source: a parser's short strings can hold a whole document alive. */
export function detached<T>(value: T): T {
  return structuredClone(value);
}

function outlineOf({ properties, image, relatedImages }: BundleEntry): BundleOutline {
  return {
    identities: properties.filter(({ type }) => type === 'olm.package').map(({ value }) => value),
    image,
    relatedImages: relatedImages.map((related) => related.image),
    hasObjects: properties.some(({ type }) => type === 'olm.bundle.object'),
  };
}

function setOnce<T>(map: Map<string, T>, key: string, value: T): boolean {
  if (map.has(key)) return false;
  map.set(key, value);
  return true;
}
