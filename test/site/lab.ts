/** A Site of real test hosts: a bare API server to join, a mirror, and a registry with a catalog and a tiny image. */
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { pack } from 'tar-stream';
import type { Kind, KubeObject } from '../../api/kubernetes.js';
import { pushCatalog, pushImage, startRegistry } from '../../sandbox/index.js';
import { BRIDGE_NETWORK, ENDPOINT, GUEST_KUBELET, startLab, type Guest } from '../support/hosts/index.js';
import { GATEWAY_ADDRESS } from '../support/hosts/network.js';
import { whichProgram } from '../support/hosts/root.js';
import { startStack, type StackOptions } from '../support/stack.js';
import { fileOf, ref, secret, siteManifest } from './sites.js';

export const pods: Kind<KubeObject & { status?: { phase?: string } }> = {
  apiVersion: 'v1',
  kind: 'Pod',
  plural: 'pods',
  namespaced: true,
};

export const GUEST_REGISTRY = `${GATEWAY_ADDRESS}:5000`;
const IMAGE = `${GUEST_REGISTRY}/busybox:1`;

export type SiteLab = Awaited<ReturnType<typeof startSiteLab>>;

/** How often kubeadm has joined the host since it was last blank or cleaned. */
export const joinsOf = async (guest: Pick<Guest, 'sh'>) =>
  Number(await guest.sh('grep -c " join kubeadm -" /var/lib/slipway/ledger'));

/** No scheduler runs, so a pod names its Node. */
export function podOn(nodeName: string, metadata: object, container: object = {}, spec: object = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: 'default', ...metadata },
    spec: {
      nodeName,
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 1,
      containers: [{ name: 'main', image: IMAGE, ...container }],
      ...spec,
    },
  };
}

/** The pod that a network plugin's DaemonSet would put on a Node. Until it has run, the Node is not Ready. */
export function networkPod(node: string) {
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'network', uid: 'network', controller: true },
  ];
  const script = 'echo "$1" >/net.d/10-test.conflist; exec /busybox sleep 86400';
  return podOn(
    node,
    { name: `network-${node}`, ownerReferences },
    {
      command: ['/busybox', 'sh', '-c', script, 'sh', BRIDGE_NETWORK],
      volumeMounts: [{ name: 'cni', mountPath: '/net.d' }],
    },
    {
      hostNetwork: true,
      tolerations: [{ operator: 'Exists' }],
      volumes: [{ name: 'cni', hostPath: { path: '/etc/cni/net.d', type: 'DirectoryOrCreate' } }],
    },
  );
}

async function pushBusybox(host: string) {
  const archive = pack();
  archive.entry({ name: 'busybox', mode: 0o755 }, await readFile(whichProgram('busybox')!));
  archive.finalize();
  const data = await buffer(archive);
  const rootfs = { type: 'layers', diff_ids: [`sha256:${createHash('sha256').update(data).digest('hex')}`] };
  await pushImage({
    host,
    repository: 'busybox',
    tag: '1',
    layers: [{ mediaType: 'application/vnd.oci.image.layer.v1.tar', data }],
    config: { architecture: 'amd64', os: 'linux', config: { Cmd: ['/busybox', 'sleep', '86400'] }, rootfs },
  });
}

export async function startSiteLab(hosts: number, options: StackOptions = { crds: ['site'] }) {
  const [stack, lab] = await Promise.all([startStack(options), startLab()]);
  const [registry, ...guests] = await Promise.all([
    startRegistry({ dir: join(lab.dir, 'registry') }),
    ...Array.from({ length: hosts }, () => lab.addHost()),
  ]);
  const folder = fileURLToPath(new URL('../../examples/catalog/operators', import.meta.url));
  await Promise.all([
    pushCatalog({ host: registry.host, repository: 'harbour', tag: 'latest', folder }),
    pushBusybox(registry.host),
    lab.network.expose(5000, Number(registry.host.split(':')[1])),
  ]);
  const machines = guests.map(({ address, port, internalAddress }, index) => ({
    name: `worker-${index + 1}`,
    ssh: { address, port, secret: 'ssh' },
    internalAddress,
  }));
  const manifests = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: ref('workloads'),
    data: {
      'network.yaml': fileOf(...machines.map(({ name }) => networkPod(name))),
      'hello.yaml': fileOf(podOn('worker-1', { name: 'hello' })),
    },
  };
  const spec = {
    controlPlane: {
      kubeconfigSecret: { name: 'admin' },
      endpoint: ENDPOINT,
      kubeletPatches: Object.entries({ ...GUEST_KUBELET, resolvConf: '/etc/resolv.conf' }).map(([key, value]) => ({
        op: 'add',
        path: `/${key}`,
        value,
      })),
    },
    hosts: {
      component: { host: lab.downloads.url },
      registry: { insecureRegistries: [GUEST_REGISTRY] },
      sandboxImage: IMAGE,
    },
    machines,
    manifests: [{ configMap: 'workloads' }],
    catalogs: [{ name: 'harbour', image: `${registry.host}/harbour:latest` }],
  };

  return {
    stack,
    lab,
    guests,
    machines,
    registry,
    spec,
    /** The cluster that the hosts join. */
    cluster: lab.controlPlane.kube,
    /** The one file that says it all. */
    file: (name: string, changes: object = {}) =>
      fileOf(
        secret('admin', { value: lab.controlPlane.kubeconfig }),
        secret('ssh', { privateKey: lab.credentials.privateKey }),
        manifests,
        siteManifest(name, { ...spec, ...changes }),
      ),
    async stop() {
      await Promise.all([stack.stop(), registry.stop()]);
      await lab.stop();
    },
  };
}
