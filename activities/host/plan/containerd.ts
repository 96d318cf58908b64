import type { HostSpec } from '../../../api/node/host.js';
import { hostOf, loginsOf, REGISTRY_FOLDER, routesOf, type RegistrySecret } from './registries.js';

export const CONTAINERD_CONFIG = '/etc/containerd/config.toml';
export const CONTAINERD_SOCKET = 'unix:///var/run/containerd/containerd.sock';

export const CONTAINERD_UNIT = `[Unit]
Description=containerd container runtime
After=network.target local-fs.target

[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Delegate=yes
KillMode=process
Restart=always
RestartSec=5
LimitNOFILE=1048576
TasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`;

export const CRICTL_CONFIG = `runtime-endpoint: ${CONTAINERD_SOCKET}\nimage-endpoint: ${CONTAINERD_SOCKET}\n`;

export function criSocketOf({ containerManager }: Pick<HostSpec, 'containerManager'>): string {
  return containerManager.criSocket?.replace(/^\//, 'unix:///') ?? CONTAINERD_SOCKET;
}

/** KubeKey's webhook fills in containerd's socket together with a version, so a socket alone names another's runtime. */
export function bringsOwnRuntime(spec: HostSpec): boolean {
  const { criSocket, version } = spec.containerManager;
  return criSocket !== undefined && (version === undefined || !criSocket.endsWith('/run/containerd/containerd.sock'));
}

/** `kubeadmsChoice` is the pause image that the host's kubeadm names. */
export function sandboxImageOf({ sandboxImage, registry }: HostSpec, kubeadmsChoice: string): string {
  const { privateRegistry, namespaceOverride } = registry;
  const mirrored = [privateRegistry, namespaceOverride, kubeadmsChoice.split('/').at(-1)].filter(Boolean).join('/');
  return sandboxImage ?? (privateRegistry === undefined ? kubeadmsChoice : mirrored);
}

type Table = [path: string[], values: Record<string, string | boolean | string[] | undefined>];

export interface Containerd {
  /** Of its version. */
  major: number;
  sandboxImage: string;
  inUserNamespace: boolean;
}

/** containerd 1 takes KubeKey's `registry` in its one file, as KubeKey writes it. The two forms cannot be mixed. */
export function usesHostsFiles({ registries, registry }: HostSpec, major: number): boolean {
  return major >= 2 || registries.length > 0 || registry.registryMirrors.some((url) => url.includes('@'));
}

/** containerd 2 has split the plugin of version 1 in two. CNI's folders are its defaults. */
export function containerdConfig(
  spec: HostSpec,
  { major, sandboxImage, inUserNamespace }: Containerd,
  secrets: Map<string, RegistrySecret>,
): string {
  // What Kubernetes documents for a node in a user namespace, such as an unprivileged LXC container.
  const unprivileged = inUserNamespace && {
    disable_cgroup: major < 2 || undefined,
    disable_apparmor: true,
    restrict_oom_score_adj: true,
  };
  const runc: Table[] = [
    [['containerd', 'runtimes', 'runc'], { runtime_type: 'io.containerd.runc.v2' }],
    [['containerd', 'runtimes', 'runc', 'options'], { SystemdCgroup: !inUserNamespace }],
  ];
  // hosts.toml has no field for a login.
  const logins = [...loginsOf(routesOf(spec, secrets))].map(([host, login]): Table => [
    ['registry', 'configs', host, 'auth'],
    { ...login },
  ]);
  const registries: Table[] = usesHostsFiles(spec, major)
    ? [[['registry'], { config_path: REGISTRY_FOLDER }], ...logins]
    : registryTables(spec.registry);
  if (major >= 2) {
    return [
      'version = 3\n',
      ...formatPlugin('io.containerd.cri.v1.images', [[['pinned_images'], { sandbox: sandboxImage }], ...registries]),
      ...formatPlugin('io.containerd.cri.v1.runtime', [[[], { ...unprivileged }], ...runc]),
    ].join('\n');
  }
  const tables: Table[] = [
    [[], { sandbox_image: sandboxImage, ...unprivileged }],
    ...runc,
    [['cni'], { bin_dir: '/opt/cni/bin', conf_dir: '/etc/cni/net.d' }],
    ...registries,
  ];
  return ['version = 2\n', ...formatPlugin('io.containerd.grpc.v1.cri', tables)].join('\n');
}

function registryTables({ registryMirrors, insecureRegistries, privateRegistry, auth }: HostSpec['registry']): Table[] {
  const endpoints = new Map([['docker.io', [...registryMirrors, 'https://registry-1.docker.io']]]);
  const plain = [...insecureRegistries, ...(auth?.plainHTTP && privateRegistry ? [privateRegistry] : [])];
  for (const host of plain.map(hostOf)) endpoints.set(host, [`http://${host}`]);
  const mirrors = [...endpoints].map(([host, endpoint]): Table => [['registry', 'mirrors', host], { endpoint }]);
  if (privateRegistry === undefined || auth === undefined) return mirrors;

  const config = ['registry', 'configs', hostOf(privateRegistry)];
  const { username, password, caFile, certFile, keyFile, insecureSkipVerify } = auth;
  const tls = { ca_file: caFile, cert_file: certFile, key_file: keyFile, insecure_skip_verify: insecureSkipVerify };
  const login: Table[] = username === undefined ? [] : [[[...config, 'auth'], { username, password }]];
  return [...mirrors, ...login, [[...config, 'tls'], tls]];
}

function formatPlugin(plugin: string, tables: Table[]): string[] {
  return tables.map(([path, values]) => {
    const name = ['plugins', plugin, ...path].map((key) => (/^[a-z]+$/.test(key) ? key : toml(key)));
    const lines = Object.entries(values).flatMap(([key, value]) =>
      value === undefined ? [] : `${key} = ${toml(value)}\n`,
    );
    return `[${name.join('.')}]\n${lines.join('')}`;
  });
}

/** JSON's strings and lists are TOML's too, but for the one control character that JSON leaves bare. */
function toml(value: string | boolean | string[]): string {
  return JSON.stringify(value).replaceAll('\x7f', '\\u007f');
}
