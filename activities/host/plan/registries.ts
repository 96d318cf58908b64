/** How containerd reaches registries: a `hosts.toml` for each, which it reads at every pull. */
import { unescape } from 'node:querystring';
import { stringify } from 'smol-toml';
import type { HostSpec } from '../../../api/node/host.js';

export const REGISTRY_FOLDER = '/etc/containerd/certs.d';

export interface Login {
  username: string;
  password?: string;
}

export interface RegistrySecret {
  login?: Login;
  ca?: string;
}

interface Endpoint {
  url: string;
  login?: Login;
  /** In the fields of `hosts.toml`. */
  tls?: { ca?: string; client?: string[][]; skip_verify?: boolean };
}

interface Route {
  server: Endpoint;
  mirrors: Endpoint[];
  /** The text of the file `ca.crt` beside it. */
  ca?: string;
}

export function hostOf(name: string): string {
  return name.replace(/^https?:\/\//, '').split('/')[0] ?? name;
}

/** By registry. `registries` comes before what KubeKey's `registry` says of the same one. */
export function routesOf({ registry, registries }: HostSpec, secrets: Map<string, RegistrySecret>): Map<string, Route> {
  const routes = new Map<string, Route>();
  const routeTo = (host: string): Route => {
    const url = `https://${host === 'docker.io' ? 'registry-1.docker.io' : host}`;
    const route = routes.get(host) ?? { server: { url }, mirrors: [] };
    routes.set(host, route);
    return route;
  };

  const { registryMirrors, insecureRegistries, privateRegistry, auth } = registry;
  for (const url of registryMirrors) routeTo('docker.io').mirrors.push(endpointAt(url));
  const plain = [...insecureRegistries, ...(auth?.plainHTTP && privateRegistry ? [privateRegistry] : [])];
  for (const host of new Set(plain.map(hostOf))) routeTo(host).mirrors.push({ url: `http://${host}` });
  if (privateRegistry && auth) {
    const { username, password, caFile: ca, certFile, keyFile = '', insecureSkipVerify } = auth;
    Object.assign(routeTo(hostOf(privateRegistry)).server, {
      login: username && { username, password },
      tls: { ca, client: certFile && [[certFile, keyFile]], skip_verify: insecureSkipVerify },
    });
  }

  for (const { host, mirrors: urls, secret = '' } of registries) {
    const [route, mirrors] = [routeTo(host), urls.map(endpointAt)];
    const { login, ca } = secrets.get(secret) ?? {};
    // A mirror's login is not sent to the registry behind it.
    for (const endpoint of mirrors.length > 0 ? mirrors : [route.server]) {
      endpoint.login ??= login;
      if (ca) endpoint.tls = { ca: `${REGISTRY_FOLDER}/${host}/ca.crt` };
    }
    Object.assign(route, { ca, mirrors: [...mirrors, ...route.mirrors] });
  }
  return routes;
}

function endpointAt(given: string): Endpoint {
  const [, scheme = 'https://', username, password = '', rest] =
    /^(https?:\/\/)?(?:([^:]*)(?::(.*))?@)?([^@]*)$/.exec(given) ?? [];
  const login = username ? { username: unescape(username), password: unescape(password) } : undefined;
  return { url: scheme + rest, login };
}

/** By `HOST[:PORT]`. */
export function loginsOf(routes: Map<string, Route>): Map<string, Login> {
  const endpoints = [...routes.values()].flatMap(({ server, mirrors }) => [server, ...mirrors]);
  return new Map(endpoints.flatMap(({ url, login }) => (login ? [[hostOf(url), login]] : [])));
}

export function registryFiles(routes: Map<string, Route>): [path: string, content: string][] {
  return [...routes].flatMap(([name, { server, mirrors, ca }]): [string, string][] => {
    // containerd 1.6 refuses a file without a host.
    const hosts = (mirrors.length > 0 ? mirrors : [server]).map(({ url, tls }): [string, object] => [
      url,
      { capabilities: ['pull', 'resolve'], override_path: /\/v2\/./.test(url) || undefined, ...tls },
    ]);
    const text = stringify({ server: server.url, ...server.tls, host: Object.fromEntries(hosts) });
    const folder = `${REGISTRY_FOLDER}/${name}`;
    const files: [string, string][] = [[`${folder}/hosts.toml`, text]];
    return ca ? [[`${folder}/ca.crt`, ca], ...files] : files;
  });
}
