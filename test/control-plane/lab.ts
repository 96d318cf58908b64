/** Blank test hosts, a mirror and a registry: all that `slipway up` is given. */
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, type TestContext } from 'vitest';
import { configMaps, namespaceKind } from '../../api/kubernetes.js';
import { embeddedContext, Kube } from '../../clients/kubernetes/index.js';
import { fileOf, ref, siteManifest } from '../site/sites.js';
import { makeCredentials } from '../support/hosts/accounts.js';
import { GUEST_KUBELET, kubernetesVersion } from '../support/hosts/control-plane.js';
import { startDownloadServer } from '../support/hosts/downloads.js';
import { startGuest } from '../support/hosts/guest.js';
import { startImageServer } from '../support/hosts/images.js';
import { BRIDGE_NETWORK, whyNoHosts } from '../support/hosts/index.js';
import { GATEWAY_ADDRESS, startNetwork } from '../support/hosts/network.js';
import { spawnCli } from '../support/stack.js';

export const VIRTUAL_IP = '10.0.2.200';
export const ID = 'site/default/edge';
export const UP_STAGES = ['Install the Kubernetes programs', 'Start the control plane', 'Join the cluster'];
export const REGISTRY = `${GATEWAY_ADDRESS}:5000`;

export type UpLab = Awaited<ReturnType<typeof startUpLab>>;

interface Onlookers {
  onOutput?: (text: string) => void;
  onKill?: (pid: number) => void;
}

/** Ends the test unless the command has succeeded, and gives what it printed. */
export async function succeeds(command: ReturnType<typeof spawnCli>['ended']) {
  const { code, stdout, stderr } = await command;
  expect(code, stdout + stderr).toBe(0);
  return stdout + stderr;
}

/** The lab of one test. With `olderPrograms`, the registry has that version's images too. */
export async function labFor({ skip, onTestFinished }: TestContext, names: string[], olderPrograms?: string) {
  skip(whyNoHosts() !== undefined, whyNoHosts());
  const lab = await startUpLab(names, olderPrograms);
  onTestFinished(() => lab.stop(), 120_000);
  return lab;
}

export async function startUpLab(names: string[], olderPrograms?: string) {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-up-'));
  const [network, credentials, downloads, images] = await Promise.all([
    startNetwork(),
    makeCredentials(dir),
    startDownloadServer(),
    startImageServer(olderPrograms ? [olderPrograms] : []),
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
  const file = (listed = names, { kubeadm, ...changes }: { kubeadm?: object; kubernetesVersion?: string } = {}) => {
    const controlPlane = { ...spec.controlPlane, kubeadm: { ...spec.controlPlane.kubeadm, ...kubeadm } };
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
    return fileOf(workloads, siteManifest('edge', { ...spec, controlPlane, machines, ...changes }));
  };
  const start = (args: string[], input?: string) => {
    const command = spawnCli([...args, '--state', state], env, input);
    if (process.env.SLIPWAY_TEST_VERBOSE)
      command.child.stderr.on('data', (text) =>
        process.stdout.write(`${new Date().toISOString().slice(11, 19)} ${text}`),
      );
    return command;
  };
  const withSite = ['-f', '-', '--ssh-key', key, '--timeout', '20m'];
  const startUp = (input = file()) => start(['up', ...withSite], input);
  const opened: Kube[] = [];

  /** The new cluster, by the kubeconfig that `up` has written. */
  async function cluster(kubeconfig?: string) {
    const context = embeddedContext(
      Buffer.from(kubeconfig ?? (await readFile(join(state, 'kubeconfig')))),
      'of the test',
    );
    opened.push(Kube.of({ ...context, cluster: { ...context.cluster, server: `https://${dialAddress}` } }));
    return opened.at(-1)!;
  }

  return {
    dir,
    state,
    key,
    network,
    guests,
    downloads,
    spec,
    file,
    withSite,
    start,
    startUp,
    cluster,
    up: (input = file()) => succeeds(startUp(input).ended),
    cli: (...args: string[]) => start(args).ended,
    identity: async () => (await (await cluster()).get(namespaceKind, { name: 'kube-system' }))?.metadata.uid,

    /** Kills a command, and all that it has started, at a seeded moment after each of these words, and runs it again. */
    async underFire(begin: () => ReturnType<typeof start>, stages: string[], { onOutput, onKill }: Onlookers = {}) {
      const waits = fc.sample(fc.noBias(fc.nat(4000)), { seed: 13, numRuns: stages.length });
      for (let kills = 0, output = ''; ; kills++) {
        const command = begin();
        if (onOutput) for (const stream of [command.child.stdout, command.child.stderr]) stream.on('data', onOutput);
        const runs = () => command.child.exitCode === null;
        const isDue = () => stages.slice(kills).some((stage) => command.output().includes(stage));
        while (runs() && !isDue()) await sleep(100);
        if (runs()) await sleep(waits[kills]);
        if (!runs()) return { ...(await command.ended), kills, output: output + command.output() };
        command.child.kill('SIGKILL');
        await command.ended;
        output += command.output();
        onKill?.(command.child.pid!);
      }
    },

    /** Kills kubeadm on a host as soon as one of its jobs has printed these words. */
    killKubeadm: (name: string, words: string, then = '') =>
      guests[name]!.sh(
        `until grep -qsF "$1" /var/lib/slipway/jobs/*/log; do sleep 0.2; done
        kill -9 $(grep -lx kubeadm /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3); ${then}`,
        words,
      ),

    /** A client that writes four times a second. Its end gives what it has seen. */
    async startWriter() {
      const kube = await cluster();
      const labels = { writer: `${Date.now()}` };
      const [acknowledged, times] = [[] as string[], [Date.now()]];
      let sent = 0;
      const timer = setInterval(() => {
        const metadata = { ...ref(`write-${labels.writer}-${sent++}`), labels };
        const write = kube
          .within(AbortSignal.timeout(10_000))
          .create(configMaps, { apiVersion: 'v1', kind: 'ConfigMap', metadata });
        write.then(() => acknowledged.push(metadata.name) + times.push(Date.now())).catch(() => undefined);
      }, 250).unref();
      return async () => {
        clearInterval(timer);
        const gaps = [...times.slice(1), Date.now()].map((time, index) => time - times[index]!);
        const before = [...acknowledged];
        const stored = await kube.list(configMaps, { namespace: 'default', labelSelector: `writer=${labels.writer}` });
        const kept = new Set(stored.map(({ metadata }) => metadata.name));
        const longestGapMs = Math.max(...gaps);
        const longestFrom = new Date(times[gaps.indexOf(longestGapMs)]!).toISOString();
        return {
          sent,
          acknowledged: before.length,
          lost: before.filter((name) => !kept.has(name)),
          longestGapMs,
          longestFrom,
        };
      };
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
