/**
 * Sites whose hosts are SIMULATED at the SSH session. Temporal, the API server, the workflows, every step, the watch and
 * the commands are the real ones.
 */
import { createHash } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { createCatalogActivities } from '../../activities/catalog/index.js';
import { createNodeActivities, Downloader } from '../../activities/node/index.js';
import {
  createSiteActivities,
  inClusterOfSite,
  siteMachineSource,
  siteTenantSource,
} from '../../activities/site/index.js';
import { createTenantActivities } from '../../activities/tenant/index.js';
import { activityQueue } from '../../api/lifecycles.js';
import { isPaused } from '../../api/outcome.js';
import { sites } from '../../api/site/index.js';
import { ContentCache } from '../../clients/cache.js';
import { createDispatcher } from '../../clients/http.js';
import { Kube, parseManifests, Stores } from '../../clients/kubernetes/index.js';
import { OciClient } from '../../clients/oci/index.js';
import { findProgram, startRegistry } from '../../sandbox/index.js';
import { supervise } from '../../sandbox/process.js';
import { writeKubeconfig } from '../../sandbox/kubeconfig.js';
import { crdsText } from '../../starters/crds.js';
import { watchSites } from '../../starters/watches/site.js';
import { Watcher } from '../../starters/watches/watcher.js';
import { chartToken, hasHelm } from '../support/chart.js';
import { startStack } from '../support/stack.js';
import { fakeSsh, simulatedHost, type SimulatedHost } from './fake-ssh.js';
import { fileOf, secret, siteIn, siteManifest } from './sites.js';

/** A Schedule fires by the wall clock, so any shorter interval would now and then put a check into the middle of a test. */
const checkMs = 10 * 365 * 86_400_000;

export const MISSING_VERSION = 'v1.34.404';
/** The mirror serves another version's programs under this name. */
export const MISLABELLED_VERSION = 'v1.34.77';

/** A mirror whose every file holds its own path. */
async function startMirror() {
  const server = createServer(({ url = '' }, response) => {
    const file = url
      .replace(/\.sha256(sum)?$/, '')
      .replace(/runc\.\w+$/, 'runc')
      .replace(MISLABELLED_VERSION, 'v1.35.0');
    if (url.includes(MISSING_VERSION)) response.writeHead(404).end();
    else response.end(url.includes('.sha256') ? createHash('sha256').update(file).digest('hex') : file);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    stop: () => server.close().closeAllConnections(),
  };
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
  const hostAt = (address: string) => hosts.get(address) ?? hosts.set(address, simulatedHost(address)).get(address)!;
  const ssh = fakeSsh(stack.kube, hostAt);
  const mirror = await startMirror();
  const signer = supervise({
    program: await findProgram('kube-controller-manager'),
    args: [
      `--kubeconfig=${stack.cluster.kubeconfig}`,
      '--controllers=bootstrapsigner',
      '--leader-elect=false',
      '--secure-port=0',
      '--kube-api-qps=200',
    ],
    logFile: join(stack.dir, 'kube-controller-manager.log'),
  });

  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  const stores = new Stores(kube, { signal: ended.signal, onError: console.warn });
  const source = siteMachineSource(kube, (ref) => [stores.of(sites).get(ref) ?? []].flat().some(isPaused));
  const cache = new ContentCache({ dir: join(stack.dir, 'images') });
  const dispatcher = createDispatcher({});
  const oci = new OciClient({
    cache,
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
      ...createSiteActivities({ kube, namespaces: [], catalogCrds, checkMs, ...ssh }),
      ...createTenantActivities({ source: siteTenantSource(kube) }),
      ...createCatalogActivities({ oci, clusterOf: inClusterOfSite(kube) }),
      ...createNodeActivities({ source, downloader: new Downloader(cache, dispatcher), ...ssh }),
    },
  });
  const running = worker.run();
  const watching = { runs: await stack.slipway.runs(), signal: ended.signal, sweepMs: 5000, warn: console.warn };
  void new Watcher(watchSites({ stores, signal: ended.signal }, { kube, checkMs }), {
    lifecycle: 'site',
    ...watching,
  }).run();

  /** A machine's address follows from its name, and is never dialled. */
  const machine = (name: string, more: object = {}) => ({
    name,
    ssh: { address: `${name}.invalid`, secret: 'ssh' },
    ...more,
  });

  return {
    stack,
    registry,
    mirror,
    workflowWorker,
    machine,
    host: (name: string) => hostAt(`${name}.invalid`),
    /** Gives a machine's host a second address. */
    alias: (address: string, name: string) => hosts.set(address, hostAt(`${name}.invalid`)),
    site(name: string, base: object = {}) {
      const manifest = (machines: (string | object)[], spec: object = {}) =>
        siteManifest(name, {
          controlPlane: { kubeconfigSecret: { name: 'admin' } },
          hosts: { component: { host: mirror.url } },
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
      await Promise.all([
        connection.close(),
        kube.close(),
        oci.close(),
        dispatcher.destroy(),
        registry.stop(),
        signer.kill(),
      ]);
      mirror.stop();
      await stack.stop();
    },
  };
}
