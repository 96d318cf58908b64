import { commonFields, coreOsFields, openShiftFields, type Fields } from './fields.js';

export interface Variant {
  /** It has the features of fcos 1.LEVEL.0. */
  level: number;
  fields: Fields;
  /** Sections that its operating system does not apply. */
  lacks?: RegExp;
  /** What encrypted volumes use in FIPS mode, unless they name a cipher. */
  fipsCipher?: string;
}

/** The variant and version of one document, and where its warnings go. */
export interface Dialect extends Variant {
  name: string;
  warn(this: void, place: string, cause: string): void;
}

/** By level. */
export const ignitionVersions = ['3.0.0', '3.1.0', '3.2.0', '3.2.0', '3.3.0', '3.4.0', '3.5.0', '3.6.0'];

const flatcar = { fields: commonFields, lacks: /clevis/ };
const ostree = { fields: commonFields, lacks: /kernel_arguments|disks|raid|luks|filesystems/ };

function openShift(minor: number): [string, Variant] {
  const level = minor < 14 ? 3 : minor < 19 ? 5 : 6;
  const fipsCipher = minor < 20 ? 'aes-cbc-essiv:sha256' : undefined;
  return [`openshift 4.${minor}.0`, { level, fields: openShiftFields, fipsCipher }];
}

export const variants = new Map<string, Variant>([
  ...ignitionVersions.map((_, level): [string, Variant] => [`fcos 1.${level}.0`, { level, fields: coreOsFields }]),
  ['flatcar 1.0.0', { level: 4, ...flatcar }],
  ['flatcar 1.1.0', { level: 5, ...flatcar }],
  ['r4e 1.0.0', { level: 4, ...ostree }],
  ['r4e 1.1.0', { level: 5, ...ostree }],
  ['fiot 1.0.0', { level: 5, ...ostree }],
  ...Array.from({ length: 15 }, (_, index) => openShift(8 + index)),
]);

/** Such as `fcos 1.0.0 to 1.7.0, flatcar 1.0.0 to 1.1.0`. */
export function listVariants(): string {
  const versions = new Map<string, string[]>();
  for (const [variant = '', version = ''] of [...variants.keys()].map((name) => name.split(' ')))
    versions.set(variant, [versions.get(variant)?.[0] ?? version, version]);
  return [...versions].map(([variant, ends]) => `${variant} ${[...new Set(ends)].join(' to ')}`).join(', ');
}
