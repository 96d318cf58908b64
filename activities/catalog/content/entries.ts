/** The objects of a file-based catalog, after validation. Absent lists are empty. */

export interface Origin {
  file: string;
  line: number;
}

export interface Property {
  type: string;
  /** Any JSON value. Write it with `exactJson`, which keeps every digit of an integer past 2^53. */
  value: unknown;
}

export interface PackageEntry {
  schema: 'olm.package';
  name: string;
  /** Empty when absent. */
  defaultChannel: string;
  description?: string;
  icon?: { base64data: string; mediatype: string };
  properties: Property[];
  origin: Origin;
}

export interface ChannelEntry {
  schema: 'olm.channel';
  package: string;
  name: string;
  entries: { name: string; replaces?: string; skips: string[]; skipRange?: string }[];
  properties: Property[];
  origin: Origin;
}

export interface BundleEntry {
  schema: 'olm.bundle';
  package: string;
  name: string;
  /** Empty when absent. */
  image: string;
  properties: Property[];
  /** `name` is empty when absent. */
  relatedImages: { name: string; image: string }[];
  origin: Origin;
}

export interface DeprecationsEntry {
  schema: 'olm.deprecations';
  package: string;
  entries: { reference: { schema: string; name?: string }; message: string }[];
  origin: Origin;
}

export type CatalogEntry = PackageEntry | ChannelEntry | BundleEntry | DeprecationsEntry;
