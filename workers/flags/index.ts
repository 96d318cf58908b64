import { lifecycles, type Lifecycle } from '../../api/lifecycles.js';
import { blocked, messageOf } from '../../api/problem.js';
import { catalogFlags } from './catalog.js';
import { clusterCatalogFlags } from './clustercatalog.js';
import { commonFlags } from './common.js';
import type { Flag, SettingsOf } from './flag.js';
import { powervsFlags } from './powervs.js';
import { pxeFlags } from './pxe.js';
import { nodeFlags } from './node.js';
import { siteFlags } from './site.js';
import { tenantFlags } from './tenant.js';

/** A worker accepts every flag, whichever lifecycles it runs. */
export const workerFlags = {
  ...commonFlags,
  ...catalogFlags,
  ...clusterCatalogFlags,
  ...pxeFlags,
  ...powervsFlags,
  ...nodeFlags,
  ...tenantFlags,
  ...siteFlags,
};

/** Those that bear on what `slipway doctor` checks. */
export const doctorFlags: string[] = [
  'lifecycles',
  'namespaces',
  'pullSecret',
  'plainHttpRegistries',
  'registriesConf',
  'caFile',
  'catalogUnpack',
  'catalogJobNamespace',
  'catalogUrl',
  'allowedRegistries',
] satisfies (keyof Settings)[];

/** Those that `slipway catalog` takes too. */
export const registryFlags: string[] = [
  'plainHttpRegistries',
  'registriesConf',
  'caFile',
  'cacheDir',
] satisfies (keyof Settings)[];

type Parsed = SettingsOf<typeof workerFlags>;

export type Settings = Omit<Parsed, 'lifecycles'> & { lifecycles: Lifecycle[] };

export function flagName(key: string): string {
  return `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

export function variableName(key: string): string {
  return `SLIPWAY_${key.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}

/** A flag wins over its variable, and that over the default. */
export function settingsFrom(given: Record<string, string | boolean | undefined>, env: NodeJS.ProcessEnv): Settings {
  const entries = Object.entries<Flag<unknown>>(workerFlags).map(([key, flag]) => {
    const text = String(given[key] ?? (env[variableName(key)] || flag.default) ?? '').trim();
    try {
      return [key, flag.parse(text)];
    } catch (error) {
      throw blocked('InvalidInput', `${flagName(key)} (or ${variableName(key)}) ${messageOf(error)}`, {
        fix: 'See `slipway worker --help`.',
      });
    }
  });
  const parsed = Object.fromEntries(entries) as Parsed;
  // So an upgrade never sets a worker against a running catalogd.
  const isInAll = (each: Lifecycle): boolean => each !== 'clustercatalog' || parsed.catalogUrl !== undefined;
  const isChosen = (each: Lifecycle): boolean =>
    parsed.lifecycles.includes(each) || (parsed.lifecycles.includes('all') && isInAll(each));
  return { ...parsed, lifecycles: lifecycles.filter(isChosen) };
}
