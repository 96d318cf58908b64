/** What a person says about a host, in KubeKey's field names. A KKInstance and a Site both come down to this. */
import { z } from 'zod';
import { isObjectName } from '../kubernetes.js';

/** Go clients write an absent field as an empty string. */
function optional<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined, string>> {
  const given = z.string().transform((text): unknown => text || undefined);
  return given.pipe(schema.optional()).optional();
}

const ip = z.union([z.ipv4(), z.ipv6()]);
const isIp = (text: string): boolean => ip.safeParse(text).success;
const isHttpUrl = (text: string): boolean => /^https?:\/\/[^\s/]+\S*$/.test(text);

const hostName = z
  .string()
  .toLowerCase()
  .refine(
    (name) => name.length <= 64 && isObjectName(name),
    'must be a host name: at most 64 letters, digits, - and .',
  );
const address = z
  .string()
  .refine(
    (text) => isIp(text) || isObjectName(text.toLowerCase()),
    'must be an IP address or a DNS name, with no port',
  );
const version = z.string().regex(/^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/, 'must be a whole version, such as v1.34.3');
const httpUrl = z.string().refine(isHttpUrl, 'must begin with https:// or http://');
const registryName = z.string().regex(/^[\w.:[\]/-]+$/, 'must be a registry, such as registry.example.com:5000');
const text = optional(z.string());

export const architectures = ['amd64', 'arm64', 'arm', 'ppc64le', 's390x'] as const;

export const componentSchema = z.object({
  zone: text,
  host: optional(httpUrl),
  overrides: z
    .array(
      z.object({
        id: text,
        arch: text,
        version: optional(z.string().regex(/^[\w.+-]+$/, 'must be a version')),
        url: optional(httpUrl),
        path: text,
        checksum: z
          .object({
            value: optional(z.string().regex(/^(sha256:)?[0-9a-f]{64}$/i, 'must be a SHA-256: 64 hex digits')),
            path: text,
          })
          .optional(),
      }),
    )
    .default([]),
});

export const registrySchema = z.object({
  registryMirrors: z.array(z.union([httpUrl, registryName])).default([]),
  insecureRegistries: z.array(registryName).default([]),
  privateRegistry: optional(registryName),
  namespaceOverride: optional(registryName),
  auth: z
    .object({
      username: text,
      password: text,
      caFile: text,
      certFile: text,
      keyFile: text,
      insecureSkipVerify: z.boolean().optional(),
      plainHTTP: z.boolean().optional(),
    })
    .optional(),
});

export const repositorySchema = z.object({
  /** Empty: install nothing. `none`: from the host's own sources. `auto` or a file name: from an ISO. */
  iso: optional(z.string().regex(/^\w[\w.+-]*$/, 'must be none, auto or the name of an ISO file')),
  update: z.boolean().default(false),
  packages: z.array(z.string().regex(/^\w[\w.+:=~*-]*$/, 'must be the name of a package')).default([]),
});

export const containerManagerSchema = z.object({
  /** Without `version`, this runtime is already on the host. */
  criSocket: optional(z.string().regex(/^(unix:\/\/)?\/[\w./-]+$/, 'must be the path of a socket')),
  version: optional(version),
  crictlVersion: optional(version),
});

/** slipway writes or edits these itself. */
const OWN_PATHS = [
  /^\/(var\/lib|etc)\/slipway(\/|$)|^\/etc\/.*slipway\.(conf|xml)$/,
  /^\/etc\/(hosts|fstab|crictl\.yaml|containerd\/config\.toml)$/,
  /^\/etc\/systemd\/system\/((kubelet|containerd)\.service|kubelet\.service\.d\/kubelet\.conf)$/,
];

/** A node or a member of etcd lives by these, and a file takes effect on every host without a drain. */
const VITAL_PATHS = [
  /^\/etc\/kubernetes\/((super-)?admin|(bootstrap-)?kubelet|controller-manager|scheduler)\.conf$/,
  /^\/etc\/kubernetes\/manifests\/(etcd|kube-(apiserver|controller-manager|scheduler))\.yaml$/,
  /^\/etc\/kubernetes\/pki\/(etcd\/|(ca|sa|apiserver(-\w+-client)?|front-proxy-(ca|client))\.(crt|key|pub)$)/,
  /^\/var\/lib\/(etcd\/|kubelet\/(pki\/|(config\.yaml|kubeadm-flags\.env)$))/,
  /^\/usr\/local\/s?bin\/(kubeadm|kubelet|kubectl|containerd|containerd-shim-runc-v2|ctr|crictl|runc)$/,
];

const objectName = z.string().refine(isObjectName, 'must be a Kubernetes name');
const keyRef = z.object({ name: objectName, key: z.string().min(1) });
const plainUrl = z
  .string()
  .refine(
    (url) => /^https?:\/\/[^\s'"\\]+$/.test(url) && z.url().safeParse(url).success,
    'must be a URL that begins with https:// or http://',
  );

const fileSchema = z
  .object({
    path: z
      .string()
      .regex(/^(\/(?!\.\.?(\/|$))[^\s/\\\p{Cc}]+)+$/u, "must be a file's whole path, without spaces or ..")
      .refine(
        (path) => !OWN_PATHS.some((own) => own.test(path)),
        'is a file that slipway writes itself; use a drop-in file',
      )
      .refine(
        (path) => !VITAL_PATHS.some((vital) => vital.test(path)),
        'is a file that Kubernetes needs as it was installed; use clusterConfiguration, kubeletPatches or component',
      ),
    mode: z
      .string()
      .regex(/^[0-7]?[0-7]{3}$/, 'must be octal, such as "0644"')
      .optional(),
    content: z.string().optional(),
    configMap: keyRef.optional(),
    secret: keyRef.optional(),
  })
  .refine(
    ({ content, configMap, secret }) => [content, configMap, secret].filter((each) => each !== undefined).length === 1,
    'must have one of content, configMap and secret',
  );

const commands = z.array(z.string().refine((command) => !command.includes('\0'), 'must be text')).default([]);

const hooksSchema = z.object({
  beforeJoin: commands,
  afterJoin: commands,
  beforeUpgrade: commands,
  afterUpgrade: commands,
  beforeClean: commands,
});

const kubeletArgsSchema = z
  .record(z.string(), z.string().regex(/^\P{Cc}*$/u, 'must be one line'))
  .superRefine((args, context) => {
    for (const name of Object.keys(args)) {
      const refuse = (message: string): void => context.addIssue({ code: 'custom', path: [name], message });
      if (!/^[a-z][a-z\d-]*$/.test(name)) refuse('must be the name of a flag without its dashes, such as max-pods');
      if (['hostname-override', 'kubeconfig', 'bootstrap-kubeconfig', 'config'].includes(name))
        refuse('is set by slipway');
    }
  });

const proxySchema = z.object({
  http: plainUrl.optional(),
  https: plainUrl.optional(),
  noProxy: z.array(z.string().regex(/^[\w.*:/[\]-]+$/, 'must be one name, address or range')).default([]),
  secret: objectName.optional(),
});

const registryEntrySchema = z.object({
  host: z
    .string()
    .regex(/^(\w[\w.-]*|\[[\da-f:]+\])(:\d+)?$/, "must be a registry's HOST[:PORT] alone, such as docker.io"),
  mirrors: z.array(plainUrl).default([]),
  secret: objectName.optional(),
});

/** What the check before a join can be told to pass over. */
export const hostChecks = ['disk', 'clock', 'ports', 'programs', 'runtime', 'apiServer', 'machineId'] as const;

export type HostCheck = (typeof hostChecks)[number];
export type HostFile = z.output<typeof fileSchema>;
export type HookName = keyof z.output<typeof hooksSchema>;

export const hostSpecSchema = z.object({
  /** The host's and the Node's name. */
  name: hostName,
  address,
  /** The Node's IP address, or one of each family with a comma between. Default: `address`, if that is an IP. */
  internalAddress: optional(
    z.string().refine((list) => list.split(',').every((item) => isIp(item.trim())), 'must be IP addresses'),
  ),
  /** Default: what the host has. */
  arch: optional(z.enum(architectures)),
  kubernetesVersion: version.transform((given) => given.replace(/^v?/, 'v')),
  controlPlane: z.boolean().default(false),
  clusterName: z.string().refine(isObjectName, 'must be a Kubernetes name'),
  /** The cluster's hosts, for `/etc/hosts`. One without an IP address is left out. */
  peers: z.array(z.object({ name: optional(hostName), address: text })).default([]),
  repository: repositorySchema.prefault({}),
  containerManager: containerManagerSchema.prefault({}),
  component: componentSchema.prefault({}),
  registry: registrySchema.prefault({}),
  /** Default: the pause image that kubeadm names, in `registry.privateRegistry` if there is one. */
  sandboxImage: optional(z.string().regex(/^[\w.:@/-]+$/, 'must be an image reference')),
  files: z.array(fileSchema).default([]),
  hooks: hooksSchema.prefault({}),
  kubeletArgs: kubeletArgsSchema.default({}),
  proxy: proxySchema.optional(),
  registries: z.array(registryEntrySchema).default([]),
  selinux: z.enum(['Permissive']).optional(),
  firewalld: z.enum(['Open']).optional(),
  ignoreChecks: z.array(z.enum(hostChecks)).default([]),
  /** Whose versions are installed where none is named. */
  defaults: z.enum(['kubekey', 'current']).default('kubekey'),
  /** Of a Site's machine: changes with all that an upgrade carries to the host, but for Kubernetes' version. */
  revision: z.string().optional(),
});

export type GivenHostSpec = z.input<typeof hostSpecSchema>;
export type HostSpec = z.output<typeof hostSpecSchema>;

export function nodeAddresses(host: Pick<HostSpec, 'address' | 'internalAddress'>): string[] {
  return ipAddressesIn(host.internalAddress ?? host.address);
}

export function minorOf({ kubernetesVersion }: Pick<HostSpec, 'kubernetesVersion'>): number {
  return Number(kubernetesVersion.split('.')[1]);
}

export function ipAddressesIn(list: string): string[] {
  return list
    .split(',')
    .map((item) => item.trim())
    .filter(isIp);
}

/** The phases before the join, in order. */
export const installPhases = ['os', 'packages', 'binaries', 'runtime'] as const;

export type InstallPhase = (typeof installPhases)[number];
export type Phase = InstallPhase | 'join';
