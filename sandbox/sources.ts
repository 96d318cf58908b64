/** Where each program comes from, and in which version. */

export interface Platform {
  os: 'linux' | 'darwin';
  arch: 'amd64' | 'arm64';
}

export interface Release {
  url: string;
  checksumUrl: string;
  algorithm: 'sha256' | 'sha512';
  /** The programs in a `.tar.gz`. Without it, the download is the program itself. */
  archiveOf?: string[];
}

interface Source {
  /** A conda-forge package, with its version if that matters. */
  conda: string;
  release: (platform: Platform) => Release | undefined;
}

const KUBERNETES = '1.34';
const KUBERNETES_RELEASE = `v${KUBERNETES}.1`;
const TEMPORAL_CLI = '1.7.0';
const CRANE = 'v0.20.6';
const HELM = 'v4.2.0';

function temporal({ os, arch }: Platform): Release {
  const folder = `https://github.com/temporalio/cli/releases/download/v${TEMPORAL_CLI}`;
  return {
    url: `${folder}/temporal_cli_${TEMPORAL_CLI}_${os}_${arch}.tar.gz`,
    checksumUrl: `${folder}/checksums.txt`,
    algorithm: 'sha256',
    archiveOf: ['temporal'],
  };
}

function crane({ os, arch }: Platform): Release {
  const folder = `https://github.com/google/go-containerregistry/releases/download/${CRANE}`;
  const system = `${os === 'linux' ? 'Linux' : 'Darwin'}_${arch === 'amd64' ? 'x86_64' : 'arm64'}`;
  return {
    url: `${folder}/go-containerregistry_${system}.tar.gz`,
    checksumUrl: `${folder}/checksums.txt`,
    algorithm: 'sha256',
    archiveOf: ['crane'],
  };
}

function helm({ os, arch }: Platform): Release {
  const url = `https://get.helm.sh/helm-${HELM}-${os}-${arch}.tar.gz`;
  return { url, checksumUrl: `${url}.sha256sum`, algorithm: 'sha256', archiveOf: ['helm'] };
}

// The Kubernetes project builds an API server for macOS only in these archives.
function envtest({ os, arch }: Platform): Release {
  const tag = `envtest-${KUBERNETES_RELEASE}`;
  const url = `https://github.com/kubernetes-sigs/controller-tools/releases/download/${tag}/${tag}-${os}-${arch}.tar.gz`;
  return { url, checksumUrl: `${url}.sha512`, algorithm: 'sha512', archiveOf: ['etcd', 'kube-apiserver', 'kubectl'] };
}

function linuxOnly(name: string): Source['release'] {
  return ({ os, arch }) => {
    const url = `https://dl.k8s.io/release/${KUBERNETES_RELEASE}/bin/linux/${arch}/${name}`;
    return os === 'linux' ? { url, checksumUrl: `${url}.sha256`, algorithm: 'sha256' } : undefined;
  };
}

export const SOURCES = {
  temporal: { conda: `temporalio-cli>=${TEMPORAL_CLI}`, release: temporal },
  crane: { conda: 'crane', release: crane },
  helm: { conda: 'kubernetes-helm>=4', release: helm },
  etcd: { conda: 'etcd>=3.4', release: envtest },
  kubectl: { conda: `kubernetes-client=${KUBERNETES}`, release: envtest },
  'kube-apiserver': { conda: `kubernetes-server=${KUBERNETES}`, release: envtest },
  'kube-controller-manager': {
    conda: `kubernetes-server=${KUBERNETES}`,
    release: linuxOnly('kube-controller-manager'),
  },
  'kube-scheduler': { conda: `kubernetes-server=${KUBERNETES}`, release: linuxOnly('kube-scheduler') },
  kubeadm: { conda: `kubernetes-node=${KUBERNETES}`, release: linuxOnly('kubeadm') },
  kubelet: { conda: `kubernetes-node=${KUBERNETES}`, release: linuxOnly('kubelet') },
} satisfies Record<string, Source>;

export type ProgramName = keyof typeof SOURCES;

/** The makers' release for this machine, if they build one. */
export function releaseOf(name: ProgramName): Release | undefined {
  const { platform: os, arch } = process;
  if ((os !== 'linux' && os !== 'darwin') || (arch !== 'x64' && arch !== 'arm64')) return undefined;
  return SOURCES[name].release({ os, arch: arch === 'x64' ? 'amd64' : 'arm64' });
}
