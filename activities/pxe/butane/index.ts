import { withBootDevice, type BootDevice } from './boot-device.js';
import { checkCoreOsDisks, checkEntries } from './checks.js';
import { invalid, isMapping, type Config } from './config.js';
import { commonFields } from './fields.js';
import { withGrubUsers, type Grub } from './grub.js';
import { withMountUnits } from './mount-units.js';
import { withOpenShift, type OpenShift } from './openshift.js';
import { readButane } from './read.js';
import { translateMapping } from './translate.js';
import { ignitionVersions, listVariants, variants } from './variants.js';

export interface Translation {
  config: Config;
  warnings: string[];
}

type Written = Config & { bootDevice?: BootDevice; grub?: Grub; openshift?: OpenShift };

/** Translates Butane to Ignition. */
export function translateButane(text: string): Translation {
  const warnings: string[] = [];
  const warn = (place: string, cause: string): void => void warnings.push(`Butane: ${place} ${cause}`);
  const document = readButane(text, warn);
  if (!isMapping(document)) throw invalid('the document', 'must be a mapping that starts with "variant" and "version"');
  const { variant, version, ...rest } = document;
  const name = [variant, version].map((part) => (isMapping(part) || Array.isArray(part) ? '' : String(part))).join(' ');
  const known = variants.get(name);
  if (!known) throw invalid('"variant" and "version"', `must be one of ${listVariants()}`);
  const dialect = { ...known, name, warn };

  const {
    bootDevice = {},
    grub = {},
    openshift = {},
    ...written
  }: Written = translateMapping(rest, dialect.fields, '', dialect);
  checkEntries(written, dialect);
  if (dialect.fields !== commonFields && dialect.level >= 3)
    checkCoreOsDisks(written, bootDevice.mirror?.devices ?? [], dialect);
  let config = withMountUnits(written, dialect);
  config = withBootDevice(config, bootDevice, dialect);
  config = withGrubUsers(config, grub);
  config = withOpenShift(config, openshift, dialect);
  return {
    config: { ...config, ignition: { ...config.ignition, version: ignitionVersions[dialect.level] } },
    warnings,
  };
}
