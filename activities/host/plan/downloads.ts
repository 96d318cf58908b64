import { minorOf, type HostSpec } from '../../../api/node/host.js';
import { blocked } from '../../../api/problem.js';

export const KUBERNETES_PROGRAMS = ['kubeadm', 'kubelet', 'kubectl'] as const;
export const RUNTIME_PROGRAMS = ['runc', 'containerd', 'crictl'] as const;

export type ComponentId = (typeof KUBERNETES_PROGRAMS)[number] | 'kubecni' | (typeof RUNTIME_PROGRAMS)[number];

export interface Download {
  /** Such as `kubelet v1.34.3 (amd64)`. */
  title: string;
  url: string;
  checksum: { sha256: string } | { url: string };
}

export interface OperatingSystem {
  id: string;
  version: string;
}

type Component = HostSpec['component'];

const GITHUB = 'https://github.com';
const CHINA = 'https://kubernetes-release.pek3b.qingstor.com';
const KUBEKEY_VERSIONS = { kubecni: 'v1.3.0', containerd: '1.7.13', runc: 'v1.1.12', crictl: 'v1.29.0' };
/** containerd's long-term release, with the runc and the plugins that it is tested with. */
const CURRENT_VERSIONS = { kubecni: 'v1.9.1', containerd: '2.3.4', runc: 'v1.4.3' };
/** crictl has a release for each minor version of Kubernetes. */
const NEWEST_CRICTL_MINOR = 36;

export function componentDownload(
  id: ComponentId,
  spec: HostSpec,
  arch: string,
  version = versionOf(id, spec, arch),
): Download {
  const checksumBeside = (given: URL): URL => {
    // KubeKey's mirror in China has no checksum files.
    const url = given.hostname.endsWith('.qingstor.com') ? new URL(publishedUrl(id, version, arch, {})) : given;
    if (id === 'runc') return new URL('runc.sha256sum', url);
    return Object.assign(new URL(url), { pathname: url.pathname + (id === 'containerd' ? '.sha256sum' : '.sha256') });
  };
  const url = publishedUrl(id, version, arch, spec.component);
  return locate({ id, version, arch, url, checksumBeside }, spec.component);
}

export function isoDownload(iso: string, os: OperatingSystem, component: Component, arch: string): Download {
  const known = new Map([
    ['ubuntu', `ubuntu-${os.version}-debs`],
    ['debian', `debian${os.version}-debs`],
    ['centos', `centos${os.version}-rpms`],
  ]);
  const name = iso === 'auto' ? `${known.get(os.id) ?? `${os.id}-${os.version}`}-${arch}.iso` : iso;
  const url = `${GITHUB}/kubesphere/kubekey/releases/download/v2.2.2/${encodeURIComponent(name)}`;
  const list = `./${encodeURIComponent(name.replace(/(-[^-]*|\.iso)$/, ''))}.iso.sha256sum.txt`;
  const download = locate({ ...os, arch, url, checksumBeside: (at) => new URL(list, at) }, component);
  return { ...download, title: name };
}

/** The SHA-256 of a file in a checksum file: a bare hash, or GNU or BSD lines. */
export function checksumIn(text: string, fileName: string): string | undefined {
  const entries = text.split(/\r?\n/).flatMap((line) => {
    const { hash, name = '' } =
      /^(?<hash>[0-9a-f]{64})(?:\s+\*?(?<name>.+))?$/i.exec(line.trim())?.groups ??
      /^SHA2?-?256 ?\((?<name>.+)\) ?= (?<hash>[0-9a-f]{64})$/i.exec(line.trim())?.groups ??
      {};
    return hash === undefined ? [] : [{ hash: hash.toLowerCase(), name: name.split('/').at(-1) }];
  });
  return (entries.length === 1 ? entries[0] : entries.find(({ name }) => name === fileName))?.hash;
}

export function versionOf(id: ComponentId, spec: HostSpec, arch: string): string {
  if (id === 'kubeadm' || id === 'kubelet' || id === 'kubectl') return spec.kubernetesVersion;
  const minor = minorOf(spec);
  // The mirror in China carries the versions that KubeKey asks for.
  const isCurrent = spec.defaults === 'current' && minor >= 30 && !isInChina(spec.component);
  const current = { ...CURRENT_VERSIONS, crictl: `v1.${Math.min(minor, NEWEST_CRICTL_MINOR)}.0` };
  return namedVersionOf(id, spec, arch) ?? (isCurrent ? current : KUBEKEY_VERSIONS)[id];
}

/** Undefined where the spec leaves it to the defaults. */
export function namedVersionOf(id: ComponentId, spec: HostSpec, arch: string): string | undefined {
  const { version, crictlVersion } = spec.containerManager;
  const asked = id === 'containerd' ? version : id === 'crictl' ? crictlVersion : undefined;
  const overridden = spec.component.overrides.find((entry) => entry.id === id && entry.arch === arch)?.version;
  return (asked ?? overridden)?.replace(/^v?/, id === 'containerd' ? '' : 'v');
}

function isInChina({ zone, host }: Partial<Component>): boolean {
  return zone === 'cn' && host === undefined;
}

/** Under `component.host` the paths are the ones that KubeKey asks a mirror for. */
function publishedUrl(id: ComponentId, version: string, arch: string, component: Partial<Component>): string {
  const [inChina, { host }] = [isInChina(component), component];
  const releases = inChina ? CHINA : GITHUB;
  switch (id) {
    case 'kubecni': {
      const project = inChina ? 'https://containernetworking.pek3b.qingstor.com' : `${GITHUB}/containernetworking`;
      return `${project}/plugins/releases/download/${version}/cni-plugins-linux-${arch}-${version}.tgz`;
    }
    case 'containerd':
      return `${releases}/containerd/containerd/releases/download/v${version}/containerd-${version}-linux-${arch}.tar.gz`;
    case 'runc':
      return `${releases}/opencontainers/runc/releases/download/${version}/runc.${arch}`;
    case 'crictl': {
      const owner = inChina ? CHINA : `${GITHUB}/kubernetes-sigs`;
      return `${owner}/cri-tools/releases/download/${version}/crictl-${version}-linux-${arch}.tar.gz`;
    }
    default: {
      const base = inChina ? CHINA : `https://dl.k8s.io${host === undefined ? '' : '/kubernetes-release'}`;
      return `${base}/release/${version}/bin/linux/${arch}/${id}`;
    }
  }
}

interface Published {
  id: string;
  version: string;
  arch: string;
  url: string;
  checksumBeside(url: URL): URL;
}

function locate(file: Published, { host, overrides }: Component): Download {
  const title = `${file.id} ${file.version} (${file.arch})`;
  const resolve = (reference: string, base?: string | URL): URL => {
    const url = URL.canParse(reference, base?.toString()) ? new URL(reference, base) : undefined;
    if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
    throw blocked('InvalidInput', `The download settings for ${title} give no HTTP URL`, {
      fix: 'Correct component.host, or the url and paths of the override.',
    });
  };
  const bare = (version = ''): string => version.replace(/^v/, '');
  const override = overrides.find(
    ({ id, version, arch }) => id === file.id && bare(version) === bare(file.version) && arch === file.arch,
  );

  const mirrored = resolve(new URL(file.url).pathname, host ?? file.url);
  const url = override?.url ? resolve(override.url) : resolve(override?.path ?? '', mirrored);
  const { value, path } = override?.checksum ?? {};
  const checksum = value
    ? { sha256: value.toLowerCase().replace('sha256:', '') }
    : { url: (path ? resolve(path, url) : file.checksumBeside(url)).href };
  return { title, url: url.href, checksum };
}
