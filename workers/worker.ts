import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { Runs } from '../activities/runs.js';
import type { Lifecycle } from '../api/lifecycles.js';
import { blocked, fault, messageOf } from '../api/problem.js';
import { rowOf } from '../starters/status.js';
import { diagnosed } from '../starters/temporal-diagnosis.js';
import { connectTemporal, temporalSettings } from '../starters/temporal.js';
import { watched } from '../starters/watches/index.js';
import { Watcher } from '../starters/watches/watcher.js';
import { announceChanges } from './announce.js';
import { createContext, type Cluster, type LifecycleParts, type WorkerContext } from './context.js';
import type { Settings } from './flags/index.js';
import { healthRoutes, watchProblems, type Vitals } from './health.js';
import { listen, type Listener } from './http.js';
import { wirings } from './lifecycles/index.js';
import { createLog } from './log.js';
import { renderMetrics, type Readings } from './metrics.js';
import { identityOf, installRuntime, poll, strangers, type Patiently } from './temporal.js';

type Wired = [Lifecycle, LifecycleParts][];

/** Runs the lifecycles' steps, watches and routes until `stop` aborts. */
export async function runWorker(settings: Settings, stop: AbortSignal): Promise<void> {
  const log = createLog(settings.logLevel);
  const ended = new AbortController();
  const context = createContext(settings, log, ended.signal);
  setMaxListeners(0, ended.signal, stop);
  const temporal = temporalSettings();
  const listeners: Listener[] = [];
  const wired = await wire(context);
  const cluster = await context.cluster().catch(() => undefined);
  let client: Client | undefined;
  let polling = false;

  try {
    const sdkMetrics = await installRuntime(log);
    const vitals = vitalsOf(wired, cluster, () => (polling ? client : undefined), sdkMetrics);
    const health = await listen(settings.healthListen, '--health-listen', healthRoutes(vitals), log);
    listeners.push(health);
    const routes = wired.find(([, parts]) => parts.routes)?.[1].routes;
    if (routes) for (const address of settings.listen) listeners.push(await listen(address, '--listen', routes, log));
    const boot = listeners.slice(1).map(({ address }) => address);
    const catalogs = await wired.find(([, parts]) => parts.listen)?.[1].listen?.();
    if (catalogs) listeners.push(catalogs);
    log.info({ health: health.address, listen: boot, catalogs: catalogs?.address }, 'Listening');

    // Machines must boot and catalogs be served while Temporal is down, so such a worker waits for it. Any other ends.
    const served = routes ? 'boot routes' : catalogs && 'catalogs';
    const patiently: Patiently = (call) => (served ? untilAnswered(call, served, context, stop) : call());
    client = await patiently(() =>
      connectTemporal(temporal).catch(async (error: unknown) => {
        throw await diagnosed(error, temporal);
      }),
    );
    const runs = new Runs(client);
    if (!(await patiently(() => runs.searchable())))
      log.warn("Running without search attributes: Temporal refuses to register slipway's");
    const identity = await identityOf(cluster?.context);
    for (const other of await strangers(client, identity).catch(() => [])) {
      log.warn(
        `The worker ${other} serves another Kubernetes cluster. Give each cluster a Temporal namespace of its own.`,
      );
    }

    for (const [lifecycle, { watch }] of wired) {
      const warn = (message: string, workflowId?: string): void => log.warn({ lifecycle, workflowId }, message);
      if (watch)
        void new Watcher(watch, { lifecycle, runs, signal: stop, sweepMs: settings.sweepInterval, warn }).run();
      if (cluster && watched[lifecycle]) announceChanges(watched[lifecycle], cluster, log);
    }
    const onStarted = (): void => {
      polling = true;
      log.info({ identity, lifecycles: wired.map(([lifecycle]) => lifecycle) }, 'Working');
    };
    await poll({
      settings: temporal,
      identity,
      runs,
      activities: wired.map(([name, parts]) => [name, parts.activities]),
      signal: stop,
      onStarted,
      patiently,
    });
  } catch (error) {
    if (!stop.aborted || error !== stop.reason) throw error;
  } finally {
    polling = false;
    await Promise.all(listeners.map((listener) => listener.close()));
    ended.abort();
    await Promise.allSettled([
      ...wired.map(async ([, parts]) => parts.close?.()),
      client?.connection.close(),
      context.oci.close(),
      cluster?.kube.close(),
    ]);
  }
  log.info('Stopped');
}

/** The writes that a worker with these settings would make now. Temporal is not needed. */
export async function plannedWrites(settings: Settings): Promise<string[]> {
  const ended = new AbortController();
  const context = createContext(settings, createLog('error'), ended.signal);
  try {
    const wired = await wire(context);
    const plans = wired.flatMap(([, parts]) => parts.plannedWrites ?? []);
    if (plans.length < wired.length) throw blocked('InvalidInput', '--dry-run works with --lifecycles pxe alone');
    const { stores } = await context.cluster();
    while (!stores.health.every(({ synced }) => synced)) {
      if (stores.health.some(({ error }) => error))
        throw fault('WatchFailed', watchProblems(stores.health.filter(({ error }) => error)).join('\n'));
      await sleep(50);
    }
    return (await Promise.all(plans.map((plan) => plan()))).flat();
  } finally {
    ended.abort();
  }
}

async function wire(context: WorkerContext): Promise<Wired> {
  const wired: Wired = [];
  for (const lifecycle of context.settings.lifecycles) {
    const wiring = await wirings[lifecycle]();
    wired.push([lifecycle, await wiring(context)]);
  }
  return wired;
}

/** Throws the signal's reason if the worker is stopped first. */
async function untilAnswered<T>(
  call: () => Promise<T>,
  served: string,
  { log }: WorkerContext,
  stop: AbortSignal,
): Promise<T> {
  for (;;) {
    stop.throwIfAborted();
    try {
      return await call();
    } catch (error) {
      log.warn(`${messageOf(error)} The ${served} are served meanwhile.`);
      await sleep(3000, undefined, { signal: stop }).catch(() => undefined);
    }
  }
}

function vitalsOf(
  wired: Wired,
  cluster: Cluster | undefined,
  clientOf: () => Client | undefined,
  sdkMetrics: () => Promise<string>,
): Vitals {
  const watches = (): Readings['watches'] => cluster?.stores.health ?? [];
  const temporalProblem = async (): Promise<string | undefined> => {
    const client = clientOf();
    if (!client) return 'The worker is not polling Temporal';
    const { namespace } = client.options;
    const answer = client.withDeadline(Date.now() + 2000, () =>
      client.workflowService.describeNamespace({ namespace }),
    );
    return answer.then(
      () => undefined,
      () => `Temporal does not answer for the namespace ${namespace}`,
    );
  };
  const metrics = async (): Promise<string> => {
    const rows = wired.flatMap(([name]): Readings['rows'] => {
      const lifecycle = watched[name];
      return lifecycle && cluster
        ? [
            [
              name,
              cluster.stores
                .of(lifecycle.kind)
                .list()
                .map((object) => rowOf(lifecycle, object)),
            ],
          ]
        : [];
    });
    return (
      (await renderMetrics({ rows, watches: watches(), temporalUp: !(await temporalProblem()) })) +
      (await sdkMetrics().catch(() => ''))
    );
  };
  const routeWatches = (): Readings['watches'] => wired.flatMap(([, parts]) => parts.routeWatches?.() ?? []);
  return { watches, routeWatches, temporalProblem, metrics };
}
