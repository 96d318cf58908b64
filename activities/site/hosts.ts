/** `hosts` as a SiteMachine holds it. Pure. */
import type { HostSettings } from '../../api/site/index.js';
import { configMapsIn, secretsIn } from '../../api/site/pools.js';
import { hashOf } from '../../clients/hash.js';

/** By name, the versions of the objects that a Site refers to. */
export interface References {
  secrets: Map<string, string>;
  configMaps?: Map<string, string>;
}

export function versionsIn(hosts: HostSettings | undefined, { secrets, configMaps }: References): unknown[] {
  return [
    ...secretsIn(hosts).map((name) => secrets.get(name)),
    ...configMapsIn(hosts).map((name) => configMaps?.get(name)),
  ];
}

/** Changes with all that shows on a host. Hooks, checks and where files are downloaded from do not. */
export function revisionOfHosts(hosts: HostSettings | undefined, references: References): string {
  const { hooks: _hooks, ignoreChecks: _checks, component, ...shown } = hosts ?? {};
  const versions = (component?.overrides ?? [])
    .filter(({ id }) => ['containerd', 'runc', 'crictl', 'kubecni'].includes(id ?? ''))
    .map(({ id, version, arch }) => [id, version, arch]);
  return hashOf([shown, versions, versionsIn(hosts, references)], 8);
}

/** A URL can hold a login, and a signed one has its credential in the query. Those stay in the Site alone. */
export function withoutLogins(hosts: HostSettings | undefined): HostSettings | undefined {
  return hosts && mapUrls(hosts, hide);
}

export function lacksLogins(hosts: HostSettings | undefined): boolean {
  return /\/\/hidden@|\?hidden"/.test(JSON.stringify(hosts ?? {}));
}

/** Takes them from the Site's own settings. */
export function withLogins(hosts: HostSettings, original: HostSettings = {}): HostSettings {
  const urls = new Map<string, string>();
  mapUrls(original, (url) => (urls.set(hide(url), url), url));
  return mapUrls(hosts, (url) => urls.get(url) ?? url);
}

function hide(url: string): string {
  return url.replace(/\/\/.*@/, '//hidden@').replace(/\?.*/, '?hidden');
}

function mapUrls(hosts: HostSettings, change: (url: string) => string): HostSettings {
  const { component, registry, registries, proxy } = hosts;
  const text = JSON.stringify({ component, registry, registries, proxy }, (_key, value: unknown) =>
    typeof value === 'string' ? change(value) : value,
  );
  return { ...hosts, ...(JSON.parse(text) as HostSettings) };
}
