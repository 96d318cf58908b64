/**
 * Sites whose host steps are SIMULATED: no host exists, and a "join" creates a Node object. Temporal, the API server,
 * the workflows, the watch, the commands and the Site's, tenant's and catalog's steps are the real ones.
 */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { createCatalogActivities } from '../../activities/catalog/index.js';
import { createNodeActivities, type Downloader, type NodeSource } from '../../activities/node/index.js';
import {
  createSiteActivities,
  inClusterOfSite,
  siteMachineSource,
  siteTenantSource,
} from '../../activities/site/index.js';
import { asActivities, type StepContext } from '../../activities/steps.js';
import { createTenantActivities } from '../../activities/tenant/index.js';
import { activityQueue } from '../../api/lifecycles.js';
import { nodes } from '../../api/node/objects.js';
import type { SeenHost } from '../../api/node/index.js';
import { isPaused } from '../../api/outcome.js';
import { blocked, waiting } from '../../api/problem.js';
import { sites } from '../../api/site/index.js';
import { ContentCache } from '../../clients/cache.js';
import { Kube, parseManifests, Stores } from '../../clients/kubernetes/index.js';
import { OciClient } from '../../clients/oci/index.js';
import type { SshLogin } from '../../clients/ssh/connect.js';
import { startRegistry } from '../../sandbox/index.js';
import { writeKubeconfig } from '../../sandbox/kubeconfig.js';
import { crdsText } from '../../starters/crds.js';
import { watchSites } from '../../starters/watches/site.js';
import { Watcher } from '../../starters/watches/watcher.js';
import { chartToken, hasHelm } from '../support/chart.js';
import { startStack } from '../support/stack.js';
import { fileOf, secret, siteIn, siteManifest } from './sites.js';

export interface SimulatedHost {
  on: boolean;
  key: string;
  joins: number;
  cleans: number;
  owner?: string;
  joined?: boolean;
  /** Its join fails for good. */
  broken?: boolean;
  /** Its join lasts until this is unset. */
  held?: boolean;
  joining?: boolean;
}

/** A Schedule fires by the wall clock, so any shorter interval would now and then put a check into the middle of a test. */
const checkMs = 10 * 365 * 86_400_000;

export const keyOf = (text: string) => `ssh-ed25519 ${Buffer.from(text).toString('base64')}`;

function simulatedSteps(source: NodeSource, cluster: Kube, hostAt: (address: string) => SimulatedHost) {
  async function reach(seen: SeenHost, login: SshLogin, signal: AbortSignal) {
    const host = hostAt(login.host);
    if (!host.on) throw waiting('HostUnreachable', `${login.host} does not answer`);
    if (login.hostKeys.length === 0) await source.record(seen, { type: 'hostKey', key: host.key }, signal);
    else if (!login.hostKeys.includes(host.key)) throw blocked('HostKeyChanged', `${login.host} shows another key`);
    return host;
  }
  const install = async (seen: SeenHost, { signal }: StepContext) => {
    await source.describe(seen, signal);
    await source.record(seen, { type: 'progress', finished: [] }, signal);
    return [];
  };

  return asActivities({
    async claimHost(seen: SeenHost, { signal }: StepContext) {
      const { login, owner } = await source.describe(seen, signal);
      const host = await reach(seen, login, signal);
      await source.record(seen, { type: 'claiming' }, signal);
      host.owner = owner.id;
      await source.record(seen, { type: 'progress', finished: host.joined ? ['join'] : [] }, signal);
      return { phases: host.joined ? [] : ['os', 'binaries', 'runtime'], joinAttempt: 1 };
    },
    prepareOperatingSystem: install,
    installKubernetes: install,
    installContainerRuntime: install,

    async joinCluster({ host: seen }: { host: SeenHost }, { signal }: StepContext) {
      const { login, spec } = await source.describe(seen, signal);
      const host = await reach(seen, login, signal);
      if (!host.joined) {
        host.joining = true;
        while (host.held && !signal.aborted) await new Promise((resolve) => setTimeout(resolve, 50));
        host.joining = false;
        signal.throwIfAborted();
        host.joins++;
        if (host.broken) throw blocked('JoinFailed', 'kubeadm join failed (simulated)');
        const status = {
          conditions: [{ type: 'Ready', status: 'True' }],
          nodeInfo: { kubeletVersion: spec.kubernetesVersion },
        };
        await cluster.delete(nodes, { name: spec.name });
        await cluster.create(nodes, { apiVersion: 'v1', kind: 'Node', metadata: { name: spec.name }, status });
        host.joined = true;
      }
      await source.record(seen, { type: 'joined', failedCommands: [] }, signal);
      return { state: 'joined', failedCommands: [] };
    },

    async cleanHost(seen: SeenHost, { signal }: StepContext) {
      await source.record(seen, { type: 'cleaning' }, signal);
      const access = await source.access(seen, signal);
      const host = access && (await reach(seen, access.login, signal));
      if (host?.owner) Object.assign(host, { owner: undefined, joined: false, cleans: host.cleans + 1 });
      await source.record(seen, { type: 'released' }, signal);
    },
  });
}

export type Simulation = Awaited<ReturnType<typeof startSimulation>>;

/** One API server is both the management cluster and every Site's own, so machines' names must differ between Sites. */
export async function startSimulation() {
  const stack = await startStack({ crds: ['site', 'pxe', 'tenant'] });
  const registry = await startRegistry({ dir: join(stack.dir, 'registry') });
  // It runs the workflows, and the parts that are objects of their own.
  const workflowWorker = await stack.startWorker('pxe,tenant', {
    args: ['--service-url', 'http://127.0.0.1:8082', '--allowed-registries', registry.host],
  });
  await stack.apply(
    secret('admin', { value: await readFile(stack.cluster.kubeconfig, 'utf8') }),
    secret('ssh', { password: 'simulated' }),
  );
  let KUBECONFIG = stack.cluster.kubeconfig;
  if (hasHelm) {
    const token = await chartToken(stack.kube, 'simulation', { lifecycles: ['site'] });
    KUBECONFIG = join(stack.dir, 'simulation.kubeconfig');
    const ca = await readFile(stack.cluster.caFile, 'utf8');
    await writeKubeconfig(KUBECONFIG, { url: stack.cluster.url, ca, token });
  }
  const kube = await Kube.fromEnvironment({ KUBECONFIG });

  const hosts = new Map<string, SimulatedHost>();
  const hostAt = (address: string) => {
    if (!hosts.has(address)) hosts.set(address, { on: true, key: keyOf(address), joins: 0, cleans: 0 });
    return hosts.get(address)!;
  };
  const scan = async ({ host }: { host: string }) => {
    if (!hostAt(host).on) throw waiting('HostUnreachable', `${host} does not answer`);
    return hostAt(host).key;
  };

  const ended = new AbortController();
  const stores = new Stores(kube, { signal: ended.signal, onError: console.warn });
  const source = siteMachineSource(kube, (ref) => [stores.of(sites).get(ref) ?? []].flat().some(isPaused));
  const oci = new OciClient({
    cache: new ContentCache({ dir: join(stack.dir, 'images') }),
    dockerConfigDir: stack.env.DOCKER_CONFIG,
  });
  const catalogCrds = parseManifests(Buffer.from(crdsText(['catalog'])), 'the catalog CRDs');
  Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
  const connection = await NativeConnection.connect({ address: stack.temporal.address });
  const worker = await Worker.create({
    connection,
    taskQueue: activityQueue('site'),
    maxHeartbeatThrottleInterval: '1s',
    activities: {
      ...createSiteActivities({ kube, namespaces: [], catalogCrds, scan }),
      ...createTenantActivities({ source: siteTenantSource(kube) }),
      ...createCatalogActivities({ oci, clusterOf: inClusterOfSite(kube) }),
      ...createNodeActivities({ source, downloader: {} as Downloader }),
      ...simulatedSteps(source, stack.kube, hostAt),
    },
  });
  const running = worker.run();
  const watching = { runs: await stack.slipway.runs(), signal: ended.signal, sweepMs: 5000, warn: console.warn };
  void new Watcher(watchSites(stores, checkMs), { lifecycle: 'site', ...watching }).run();

  /** A machine's address follows from its name, and is never dialled. */
  const machine = (name: string, more: object = {}) => ({
    name,
    ssh: { address: `${name}.invalid`, secret: 'ssh' },
    ...more,
  });

  return {
    stack,
    registry,
    workflowWorker,
    machine,
    host: (name: string) => hostAt(`${name}.invalid`),
    site(name: string, base: object = {}) {
      const manifest = (machines: (string | object)[], spec: object = {}) =>
        siteManifest(name, {
          controlPlane: { kubeconfigSecret: { name: 'admin' } },
          machines: machines.map((each) => (typeof each === 'string' ? machine(each) : each)),
          ...base,
          ...spec,
        });
      return {
        ...siteIn(stack, name),
        /** Writes the Site, as `kubectl apply` would. */
        write: (...given: Parameters<typeof manifest>) => stack.apply(manifest(...given)),
        apply: (machines: (string | object)[], spec?: object, ...args: string[]) =>
          stack.cli(['apply', '-f', '-', '--timeout', '2m', ...args], { input: fileOf(manifest(machines, spec)) }),
      };
    },
    async stop() {
      ended.abort();
      worker.shutdown();
      await running;
      await Promise.all([connection.close(), kube.close(), oci.close(), registry.stop()]);
      await stack.stop();
    },
  };
}
