/** The parts of a translated config that Butane's shorthands and checks look at. */
import { blocked, type Problem } from '../../../api/problem.js';

export type Mapping = Record<string, unknown>;

export interface Partition {
  label?: string;
  number?: number;
  sizeMiB?: number;
  startMiB?: number;
  typeGuid?: string;
}

export interface Filesystem {
  device: string;
  format?: string;
  path?: string;
  label?: string;
  wipeFilesystem?: boolean;
  mountOptions?: string[];
  withMountUnit?: boolean;
}

export interface Pins {
  tang?: object[];
  tpm2?: boolean;
  threshold?: number;
}

export interface Luks {
  name: string;
  device?: string;
  label?: string;
  discard?: boolean;
  wipeVolume?: boolean;
  options?: string[];
  clevis?: Pins;
  cex?: { enabled?: boolean };
}

export interface Unit {
  name: string;
  enabled?: boolean;
  contents?: string;
  dropins?: { name: string }[];
}

export interface Config {
  ignition?: Mapping;
  kernelArguments?: object;
  storage?: Partial<Record<'files' | 'directories' | 'links', { path: string; mode?: number; append?: object[] }[]>> & {
    disks?: { device: string; wipeTable?: boolean; partitions?: Partition[] }[];
    raid?: { name: string; level?: string; devices?: string[]; options?: string[] }[];
    luks?: Luks[];
    filesystems?: Filesystem[];
  };
  systemd?: { units?: Unit[] };
  passwd?: Partial<Record<'users' | 'groups', { name: string }[]>>;
}

export function isMapping(value: unknown): value is Mapping {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** The text is a secret, so a message holds only our own field names and positions. */
export function invalid(place: string, cause: string, fix = 'Correct the file.'): Problem {
  return blocked('InvalidFile', `Butane: ${place} ${cause}`, { fix });
}

/** Lays what the user wrote over what a shorthand has made, by Ignition's rules for merging. */
export function overlay(made: Config, written: Config): Config {
  return merge(made, written, '') as Config;
}

function merge(made: unknown, written: unknown, field: string): unknown {
  if (isMapping(made) && isMapping(written)) {
    const keys = Object.keys({ ...made, ...written });
    return Object.fromEntries(keys.map((key) => [key, merge(made[key], written[key], key)]));
  }
  if (!Array.isArray(made) || !Array.isArray(written)) return written ?? made;
  if (field === 'options' || field === 'append') return [...made, ...written];
  const entries = new Map<unknown, unknown>(made.map((entry) => [identityOf(entry), entry]));
  for (const entry of written) entries.set(identityOf(entry), merge(entries.get(identityOf(entry)), entry, ''));
  return [...entries.values()];
}

/** What makes two entries of a list the same. A partition with neither number nor label is like no other. */
export function identityOf(entry: unknown): unknown {
  if (!isMapping(entry)) return entry;
  return entry.name ?? entry.device ?? entry.path ?? entry.url ?? (entry.number || entry.label) ?? entry;
}
