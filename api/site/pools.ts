/** What a machine takes from its pool and its Site. A machine wins over its pool, and a pool over the Site. */
import type { Taint } from '../node/objects.js';
import type { HostSettings, Machine, SiteSpec } from './index.js';

/** The planner asks many times for each of a thousand machines. */
const resolved = new WeakMap<SiteSpec, Machine[]>();

/** The Site's machines, each with its whole login, labels and taints. */
export function machinesOf(spec: SiteSpec): Machine[] {
  const machines =
    resolved.get(spec) ??
    (spec.machines ?? []).map((entry) => {
      const { labels, taints } = poolOf(spec, entry) ?? {};
      return {
        ...entry,
        ssh: { ...spec.ssh, ...entry.ssh },
        ...(labels && { labels: { ...labels, ...entry.labels } }),
        ...(taints && { taints: joined(taints, entry.taints, idOfTaint) }),
      };
    });
  resolved.set(spec, machines);
  return machines;
}

export function poolOf(
  { pools = {} }: SiteSpec,
  { pool }: Pick<Machine, 'pool'>,
): NonNullable<SiteSpec['pools']>[string] | undefined {
  return pool !== undefined && Object.hasOwn(pools, pool) ? pools[pool] : undefined;
}

/** Maps are merged, files and registries by their path and host, and a pool's hooks follow the Site's. */
export function hostsOf(spec: SiteSpec, entry: Pick<Machine, 'pool'>): HostSettings | undefined {
  const [site, pool] = [spec.hosts, poolOf(spec, entry)?.hosts];
  if (!site || !pool) return pool ?? site;
  const hooks = Object.entries(pool.hooks ?? {}).map(([name, commands]): [string, string[]] => [
    name,
    [...(site.hooks?.[name as keyof typeof site.hooks] ?? []), ...commands],
  ]);
  return {
    ...merged(site, pool),
    ...(pool.files && { files: joined(site.files, pool.files, ({ path }) => path) }),
    ...(pool.registries && { registries: joined(site.registries, pool.registries, ({ host }) => host) }),
    ...(pool.hooks && { hooks: { ...site.hooks, ...Object.fromEntries(hooks) } }),
  };
}

/** The Site's own, and each pool's. */
export function everyHostsIn({ hosts, pools = {} }: SiteSpec): HostSettings[] {
  return [hosts, ...Object.values(pools).map((pool) => pool.hosts)].filter((each) => each !== undefined);
}

export function secretsIn({ files = [], registries = [], proxy }: HostSettings = {}): string[] {
  const names = [...files.map(({ secret }) => secret?.name), ...registries.map(({ secret }) => secret), proxy?.secret];
  return names.filter((name) => name !== undefined);
}

export function configMapsIn({ files = [] }: HostSettings = {}): string[] {
  return files.flatMap(({ configMap }) => configMap?.name ?? []);
}

export function loginSecretsOf({ ssh, bmc }: Machine): string[] {
  return [ssh.secret, ssh.bastion?.secret, bmc?.secret].filter((name) => name !== undefined);
}

/** A Node has at most one taint of each. */
export function idOfTaint({ key, effect }: Taint): string {
  return `${key}:${effect}`;
}

/** Of two with one ID, the later stands. */
export function joined<T>(first: T[] | undefined, second: T[] | undefined, idOf: (item: T) => string): T[] {
  return [...new Map([...(first ?? []), ...(second ?? [])].map((item) => [idOf(item), item])).values()];
}

function merged<T extends object>(under: T, over: T): T {
  const isMap = (value: unknown): value is object => value instanceof Object && !Array.isArray(value);
  const both = Object.entries(over).map(([key, value]: [string, unknown]): [string, unknown] => {
    const old = under[key as keyof T];
    return [key, isMap(old) && isMap(value) ? merged<object>(old, value) : value];
  });
  return { ...under, ...Object.fromEntries(both) };
}
