/** Blank test hosts, a mirror and a registry: all that `slipway up` is given. */
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { embeddedContext, Kube } from '../../clients/kubernetes/index.js';
import { fileOf, ref, siteManifest } from '../site/sites.js';
import { makeCredentials } from '../support/hosts/accounts.js';
import { GUEST_KUBELET, kubernetesVersion } from '../support/hosts/control-plane.js';
import { startDownloadServer } from '../support/hosts/downloads.js';
import { startGuest } from '../support/hosts/guest.js';
import { startImageServer } from '../support/hosts/images.js';
import { BRIDGE_NETWORK } from '../support/hosts/index.js';
import { GATEWAY_ADDRESS, startNetwork } from '../support/hosts/network.js';
import { spawnCli } from '../support/stack.js';

export const VIRTUAL_IP = '10.0.2.200';
export const ID = 'site/default/edge';
const REGISTRY = `${GATEWAY_ADDRESS}:5000`;

export type UpLab = Awaited<ReturnType<typeof startUpLab>>;

interface Onlookers {
  onOutput?: (text: string) => void;
  onKill?: (pid: number) => void;
}

export async function startUpLab(names: string[]) {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-up-'));
  const [network, credentials, downloads, images] = await Promise.all([
    startNetwork(),
    makeCredentials(dir),
    startDownloadServer(),
    startImageServer(),
  ]);
  const guests = Object.fromEntries(
    await Promise.all(names.map(async (name) => [name, await startGuest(network, credentials)] as const)),
  );
  await network.expose(5000, images.port);
  const dialAddress = `127.0.0.1:${await network.reach(VIRTUAL_IP, 6443)}`;
  const [state, key] = [join(dir, 'state'), join(dir, 'key')];
  await writeFile(key, credentials.privateKey);
  const env = { ...process.env, SLIPWAY_CACHE_DIR: join(dir, 'cache') };

  /** A network plugin, as small as one can be: it leaves its configuration on every Node. */
  const plugin = {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: ref('network'),
    spec: {
      selector: { matchLabels: { app: 'network' } },
      template: {
        metadata: { labels: { app: 'network' } },
        spec: {
          hostNetwork: true,
          tolerations: [{ operator: 'Exists' }],
          volumes: [{ name: 'cni', hostPath: { path: '/etc/cni/net.d', type: 'DirectoryOrCreate' } }],
          containers: [
            {
              name: 'main',
              image: `${REGISTRY}/pause:1`,
              command: [
                '/opt/busybox',
                'sh',
                '-c',
                'echo "$1" >/net.d/10-test.conflist; exec /pause',
                'sh',
                BRIDGE_NETWORK,
              ],
              volumeMounts: [{ name: 'cni', mountPath: '/net.d' }],
            },
          ],
        },
      },
    },
  };
  const hello = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: ref('hello'),
    spec: { containers: [{ name: 'main', image: `${REGISTRY}/pause:1` }] },
  };
  const kubelet = { ...GUEST_KUBELET, resolvConf: '/etc/resolv.conf' };
  const spec = {
    kubernetesVersion: await kubernetesVersion(),
    controlPlane: {
      kubeadm: { imageRepository: REGISTRY, certSANs: ['127.0.0.1'], virtualIP: true },
      endpoint: VIRTUAL_IP,
      dialAddress,
      addons: {},
      kubeletPatches: Object.entries(kubelet).map(([field, value]) => ({ op: 'add', path: `/${field}`, value })),
    },
    hosts: {
      component: { host: downloads.url },
      registry: { insecureRegistries: [REGISTRY], privateRegistry: REGISTRY },
    },
    manifests: [{ configMap: 'workloads' }],
  };
  const file = (listed = names, changes: object = {}) => {
    const machines = listed.map((name) => {
      const { address, port, internalAddress } = guests[name]!;
      return {
        name,
        role: name.startsWith('cp') ? 'control-plane' : 'worker',
        ssh: { address, port },
        internalAddress,
      };
    });
    const workloads = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: ref('workloads'),
      data: { 'all.yaml': fileOf(plugin, hello) },
    };
    return fileOf(workloads, siteManifest('edge', { ...spec, machines, ...changes }));
  };
  const startUp = (input = file(), ...args: string[]) =>
    spawnCli(['up', '-f', '-', '--state', state, '--ssh-key', key, '--timeout', '15m', ...args], env, input);
  const opened: Kube[] = [];

  return {
    state,
    guests,
    file,
    startUp,
    cli: (...args: string[]) => spawnCli([...args, '--state', state], env).ended,

    /** Kills `slipway up`, and all that it has started, at a seeded moment after each of these words, and runs it again. */
    async upUnderFire(stages: string[], { onOutput, onKill }: Onlookers = {}) {
      const waits = fc.sample(fc.noBias(fc.nat(4000)), { seed: 13, numRuns: stages.length });
      for (let kills = 0, output = ''; ; kills++) {
        const up = startUp();
        if (onOutput) for (const stream of [up.child.stdout, up.child.stderr]) stream.on('data', onOutput);
        const runs = () => up.child.exitCode === null;
        const isDue = () => stages.slice(kills).some((stage) => up.output().includes(stage));
        while (runs() && !isDue()) await sleep(100);
        if (runs()) await sleep(waits[kills]);
        if (!runs()) return { ...(await up.ended), kills, output: output + up.output() };
        up.child.kill('SIGKILL');
        await up.ended;
        output += up.output();
        onKill?.(up.child.pid!);
      }
    },

    /** The new cluster, by the kubeconfig that `up` has written. */
    async cluster(kubeconfig?: string) {
      const context = embeddedContext(
        Buffer.from(kubeconfig ?? (await readFile(join(state, 'kubeconfig')))),
        'of the test',
      );
      opened.push(Kube.of({ ...context, cluster: { ...context.cluster, server: `https://${dialAddress}` } }));
      return opened.at(-1)!;
    },

    /** What etcd itself says on that host. */
    async voters(name: string) {
      const pki = '/etc/kubernetes/pki/etcd';
      const curl = `curl -sS --cacert ${pki}/ca.crt --cert ${pki}/peer.crt --key ${pki}/peer.key -d {} https://127.0.0.1:2379/v3/cluster/member/list`;
      const { members } = JSON.parse(await guests[name]!.sh(curl));
      return members.map((member: any) => `${member.name}${member.isLearner ? ' (learner)' : ''}`).toSorted();
    },

    async stop() {
      await Promise.all([...opened.map((kube) => kube.close()), ...Object.values(guests).map((guest) => guest.stop())]);
      for (const service of [downloads, images, network]) await service.stop();
      await rm(dir, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
