/** A real Temporal and API server, with slipway's workers and commands as child processes of the built package. */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { vi } from 'vitest';
import type { Manifest } from '../../api/kubernetes.js';
import { lifecycles as allLifecycles } from '../../api/lifecycles.js';
import { hashOf } from '../../clients/hash.js';
import { applyManifests, Kube, parseManifests } from '../../clients/kubernetes/index.js';
import { startCluster, startTemporal, type ClusterOptions } from '../../sandbox/index.js';
import { writeKubeconfig } from '../../sandbox/kubeconfig.js';
import { withoutCredentials } from '../../sandbox/stack.js';
import { Slipway } from '../../starters/client.js';
import { crdsText } from '../../starters/crds.js';
import { startApiProxy } from './api-proxy.js';
import { chartToken, hasHelm } from './chart.js';

export const CLI = fileURLToPath(new URL('../../dist/starters/cli/main.js', import.meta.url));

export type Stack = Awaited<ReturnType<typeof startStack>>;
export type TestWorker = Awaited<ReturnType<typeof spawnWorker>>;
type Env = Record<string, string | undefined>;

/** Waits until `check` stops throwing, and gives its result. */
export function eventually<T>(check: () => T | Promise<T>, timeout = 120_000) {
  return vi.waitFor(check, { timeout, interval: 150 });
}

/** Starts a command. `ended` gives its code and output; `output()` is what it has printed so far. */
export function spawnCli(args: string[], env: Env, input: string | Buffer = '') {
  const child = spawn(process.execPath, [CLI, ...args], { env });
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  const printed = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (printed.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (printed.stderr += text));
  child.stdin.on('error', () => undefined).end(input);
  const ended = once(child, 'close').then(([code]) => {
    process.off('exit', kill);
    return { code: code as number | null, ...printed };
  });
  return { child, ended, output: () => printed.stdout + printed.stderr };
}

export async function spawnWorker(args: string[], env: Env, { until = 'Working' } = {}) {
  const { child, ended, output } = spawnCli(
    ['worker', '--health-listen', '127.0.0.1:0', '--listen', '127.0.0.1:0', ...args],
    env,
  );
  const line = (message: string) =>
    output()
      .split('\n')
      .find((each) => each.includes(`"msg":"${message}"`));
  await vi.waitUntil(() => line(until) ?? child.exitCode !== null, { timeout: 120_000, interval: 50 });
  if (!line(until)) throw new Error(`The worker ended:\n${output()}`);
  const { health, listen } = JSON.parse(line('Listening')!);
  return {
    pid: child.pid!,
    healthUrl: `http://${health}`,
    /** Where the boot routes are, for a worker that has them. */
    bootUrl: `http://${listen[0]}`,
    log: output,
    hasEnded: () => (child.exitCode ?? child.signalCode) !== null,
    /** The most resident memory that it has had. */
    peakMb: () => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))![1]) / 1024,
    kill(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal);
      return ended;
    },
  };
}

export interface StackOptions {
  /** Lifecycles whose CRDs of ours are installed. */
  crds?: string[];
  /** More CRD files, such as upstream's. They may be gzipped. */
  crdFiles?: string[];
  cluster?: Omit<ClusterOptions, 'dir'>;
  ui?: boolean;
}

interface WorkerOptions {
  args?: string[];
  env?: Env;
  viaProxy?: boolean;
  /** Where it reaches the API server, such as a relay. */
  apiUrl?: string;
  /** The log message to wait for. */
  until?: string;
}

export async function startStack({ crds = [], crdFiles = [], cluster: clusterOptions, ui }: StackOptions = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  const [temporal, cluster] = await Promise.all([
    startTemporal({ dir: join(dir, 'temporal'), ui }),
    startCluster({ dir: join(dir, 'cluster'), ...clusterOptions }),
  ]);
  const proxy = await startApiProxy(cluster);
  const env: Env = {
    ...withoutCredentials(process.env),
    TEMPORAL_ADDRESS: temporal.address,
    KUBECONFIG: cluster.kubeconfig,
    SLIPWAY_UI_URL: temporal.uiUrl,
    DOCKER_CONFIG: join(dir, 'docker'),
    SLIPWAY_CACHE_DIR: join(dir, 'cache'),
  };
  const kube = await Kube.fromEnvironment(env);
  const slipway = new Slipway({ env });
  const { client } = await slipway.runs();
  const workers: TestWorker[] = [];

  /** Applies objects, or YAML text, as an administrator. */
  async function apply(...given: (object | string | Buffer)[]) {
    const manifests = given.flatMap((each) =>
      typeof each === 'string' || Buffer.isBuffer(each)
        ? parseManifests(Buffer.from(each), 'test')
        : [{ manifest: each as Manifest, origin: 'test' }],
    );
    const objects = [];
    for await (const { object } of applyManifests(kube, manifests, { manager: 'test' })) objects.push(object);
    return objects;
  }
  if (crds.length > 0) await apply(crdsText(crds));
  await apply(...crdFiles.map((file) => (file.endsWith('.gz') ? gunzipSync(readFileSync(file)) : readFileSync(file))));

  const accounts = new Map<string, Promise<string>>();

  /** Where helm is installed, as in CI, a worker has only the rights that the chart gives one with its flags. */
  async function workerToken(list: string, args: string[]) {
    if (!hasHelm) return cluster.token;
    const flag = (name: string) => args.flatMap((arg, index) => (args[index - 1] === name ? arg.split(',') : []));
    const values = {
      lifecycles: list === 'all' ? allLifecycles : list.split(','),
      namespaces: flag('--namespaces'),
      pullSecrets: flag('--pull-secret'),
      catalog: { unpack: flag('--catalog-unpack')[0] ?? 'registry' },
    };
    const release = `worker-${hashOf(values, 8)}`;
    if (!accounts.has(release)) accounts.set(release, chartToken(kube, release, values));
    return accounts.get(release)!;
  }

  async function workerKubeconfig(list: string, { args = [], viaProxy, apiUrl }: WorkerOptions) {
    const path = join(dir, `worker-${randomUUID()}.kubeconfig`);
    const url = apiUrl ?? (viaProxy ? proxy.url : cluster.url);
    await writeKubeconfig(path, {
      url,
      ca: readFileSync(cluster.caFile, 'utf8'),
      token: await workerToken(list, args),
    });
    return path;
  }

  /** The runs that Temporal lists, newest first. Lists lag a little. */
  async function runs(query?: string) {
    const found = [];
    for await (const run of client.workflow.list({ query })) found.push(run);
    return found;
  }

  /** A run's history as JSON, followed by its payloads in the clear. */
  async function historyText({ workflowId, runId }: { workflowId: string; runId: string }) {
    const json = historyToJSON(await client.workflow.getHandle(workflowId, runId).fetchHistory());
    const payloads = [...json.matchAll(/"data": ?"([^"]*)"/g)].map(([, data]) => Buffer.from(data!, 'base64'));
    return [json, ...payloads].join('\n');
  }

  return {
    dir,
    temporal,
    cluster,
    /** Stands between the API server and workers started with `viaProxy`. */
    proxy,
    env,
    kube,
    slipway,
    client,
    apply,
    runs,
    historyText,
    /** Every worker that was started, ended or not. */
    workers,
    workerToken,
    cli: (args: string[], options: { input?: string | Buffer; env?: Env } = {}) =>
      spawnCli(args, { ...env, ...options.env }, options.input).ended,
    async startWorker(lifecycles: string, options: WorkerOptions = {}) {
      const KUBECONFIG = await workerKubeconfig(lifecycles, options);
      const workerEnv = { ...env, KUBECONFIG, ...options.env };
      const worker = await spawnWorker(['--lifecycles', lifecycles, ...(options.args ?? [])], workerEnv, options);
      workers.push(worker);
      return worker;
    },
    /** Waits until the object's row has that state and, if the state ends a run, until no run is open. */
    untilState: (id: string, state: string, timeout?: number) =>
      eventually(async () => {
        const status = await slipway.status(id);
        const stillOpen = ['Ready', 'Failed'].includes(state) && status.run?.status === 'RUNNING';
        if (status.state === state && !stillOpen) return status;
        throw new Error(`${id} is not ${state} yet: ${JSON.stringify(status)}`);
      }, timeout),
    /** The proxy's log of writes without Events, which are sent on the side. */
    writes: () => proxy.writes().filter(({ path }) => !path.endsWith('/events')),
    /** Every history, with its payloads decoded, and every worker's log: the places where no secret may be. */
    async everythingRecorded() {
      const texts = workers.map((worker) => worker.log());
      for (const run of await runs()) texts.push(await historyText(run));
      return texts.join('\n');
    },
    async stop() {
      await Promise.all(workers.map((worker) => worker.kill()));
      await Promise.all([slipway.close(), kube.close(), proxy.stop()]);
      await Promise.all([temporal.stop(), cluster.stop()]);
      rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
