import { nodeAddresses, type HostSpec } from '../../../api/node/host.js';
import type { ClusterNetwork } from '../network.js';
import type { Login } from './registries.js';

/** Both systemd and a shell read it. A unit's own `Environment=` would show the password to every user of the host. */
export const PROXY_FILE = '/etc/slipway/proxy.env';

export const PROXY_DROP_IN = `[Service]\nEnvironmentFile=-${PROXY_FILE}\n`;

/** For a script that reaches beyond the host. kubeadm's must not: it would copy the variables into static pods. */
export const USE_PROXY = `[ ! -e ${PROXY_FILE} ] || { set -a; . ${PROXY_FILE}; set +a; }`;

export function proxyEnvironment(spec: HostSpec, network: ClusterNetwork, login?: Login): string {
  const { http, https, noProxy = [] } = spec.proxy ?? {};
  const own = ['localhost', '127.0.0.1', '::1', spec.name, ...nodeAddresses(spec)];
  const cluster = [network.endpoint?.host ?? [], '.svc', `.${network.domain}`, network.ranges].flat();
  const escaped = (text = ''): string => encodeURIComponent(text).replaceAll("'", '%27');
  const withLogin = (url?: string): string | undefined =>
    login ? url?.replace(/\/\/(.*@)?/, `//${escaped(login.username)}:${escaped(login.password)}@`) : url;
  const variables = {
    http_proxy: withLogin(http),
    https_proxy: withLogin(https),
    no_proxy: [...new Set([...own, ...cluster, ...noProxy])].join(','),
  };
  return Object.entries(variables)
    .flatMap(([name, value]) => (value ? [name, name.toUpperCase()].map((each) => `${each}='${value}'\n`) : []))
    .join('');
}
