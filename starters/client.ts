import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowFailedError, WorkflowNotFoundError, type Client } from '@temporalio/client';
import { factsOfFailedRun, Runs } from '../activities/runs.js';
import { retryMachine } from '../activities/site/machine/record.js';
import { workflowSpecs } from '../api/index.js';
import { parseInput } from '../api/input.js';
import { keyOf, type KubeObject } from '../api/kubernetes.js';
import { activityQueue } from '../api/lifecycles.js';
import { isPaused, pausedAnnotation } from '../api/outcome.js';
import { dryRunSuffix } from '../api/powervs/index.js';
import { blocked, isProblem, pauseOf, Problem, type ProblemFacts } from '../api/problem.js';
import { requestFor, type RunRequest, type WorkflowSpec } from '../api/runs.js';
import { isSitePart, parseId, siteAbove, workerLifecycleOf } from '../api/targets.js';
import { Kube } from '../clients/kubernetes/index.js';
import { describeSchedule, scheduleByHand, type Timing } from './schedules.js';
import { describeRun, listObjects, objectBehind, rowOf, rowOfRun, type RunStatus, type StatusRow } from './status.js';
import { connectTemporal, pollersOf, temporalSettings } from './temporal.js';

type Specs = typeof workflowSpecs;
export type WorkflowType = keyof Specs;
export type InputOf<T extends WorkflowType> = Specs[T]['input']['_zod']['input'];
export type ResultOf<T extends WorkflowType> = NonNullable<Specs[T]['result']>;

export interface SlipwayOptions {
  /** Where `TEMPORAL_ADDRESS`, `KUBECONFIG`, `SLIPWAY_UI_URL` and the like are read. Default: `process.env`. */
  env?: NodeJS.ProcessEnv;
  /** A Temporal client of your own. `close` leaves it open. */
  temporal?: Client;
}

export interface Status extends StatusRow {
  run?: RunStatus;
  /** Why `run` could not be read. */
  runProblem?: ProblemFacts;
  /** The object's Schedule, in words. */
  schedule?: string;
  parts?: Status[];
}

/** A run that holds an object's ID. */
export interface RunHandle<Result = unknown> {
  id: string;
  runId: string;
  /** Rejects with a Problem if the run fails. Aborting stops the waiting, not the work. */
  result(signal?: AbortSignal): Promise<Result>;
}

/** The client library. It connects to Temporal and to Kubernetes when it first needs each. */
export class Slipway {
  readonly #options: SlipwayOptions;
  readonly #env: NodeJS.ProcessEnv;
  #runs?: Promise<Runs>;
  #kube?: Promise<Kube>;

  constructor(options: SlipwayOptions = {}) {
    this.#options = options;
    this.#env = options.env ?? process.env;
  }

  /** Starts the workflow or joins the run that holds its object, and resolves to its result. */
  async execute<T extends WorkflowType>(type: T, input: InputOf<T>, signal?: AbortSignal): Promise<ResultOf<T>> {
    return (await this.start(type, input, signal)).result(signal);
  }

  /** Like `execute`, but resolves once the run is under way. */
  async start<T extends WorkflowType>(
    type: T,
    input: InputOf<T>,
    signal?: AbortSignal,
  ): Promise<RunHandle<ResultOf<T>>> {
    return this.join(requestOf(type, input), signal);
  }

  /** Runs an object now, also out of a backoff or after a failure. */
  async sync(id: string, signal?: AbortSignal): Promise<RunHandle> {
    return this.join(await this.requestToSync(id), signal);
  }

  /** Every object's state, from Kubernetes alone. `onPartial` hears what was left out for lack of rights. */
  async list(onPartial?: (message: string) => void): Promise<StatusRow[]> {
    const namespaces = this.#env.SLIPWAY_NAMESPACES?.match(/[^\s,]+/g) ?? [];
    const found = await listObjects(await this.kube(), { namespaces, onPartial });
    return found.map(({ lifecycle, object }) => rowOf(lifecycle, object));
  }

  /** The latest runs of the lifecycle that has no objects, PowerVS, from Temporal alone. */
  async listWithoutObjects(): Promise<StatusRow[]> {
    const { client } = await this.runs();
    const ids = new Set<string>();
    for await (const { workflowId } of client.workflow.list({ query: "WorkflowId STARTS_WITH 'powervs/'" })) {
      // A Schedule's runs end in a time, and only hand over.
      if (!workflowId.endsWith('Z') && !workflowId.endsWith(dryRunSuffix)) ids.add(workflowId);
    }
    const rows = [...ids].map(async (id) => {
      const run = await describeRun(client, id);
      return run ? [rowOfRun(id, run)] : [];
    });
    return (await Promise.all(rows)).flat();
  }

  /** One object's state, and its latest run. */
  async status(id: string): Promise<Status> {
    const behind = objectBehind(id);
    const object = behind && (await (await this.kube()).get(behind.lifecycle.kind, behind.ref));
    if (behind && object) {
      const row = rowOf(behind.lifecycle, object);
      try {
        const [run, parts, schedule] = await Promise.all([
          this.latestRun(id),
          this.#withRuns(row.parts),
          this.runs().then((runs) => describeSchedule(runs, id)),
        ]);
        return { ...row, run, parts, schedule };
      } catch (error) {
        if (!isProblem(error)) throw error;
        return { ...row, runProblem: error.facts };
      }
    }
    const run = await this.latestRun(id);
    if (!run || (behind && run.status !== 'RUNNING')) throw notFound(id);
    return { ...rowOfRun(id, run), ...(behind && { state: 'Deleting' }), run };
  }

  async latestRun(id: string): Promise<RunStatus | undefined> {
    return describeRun((await this.runs()).client, id, { uiUrl: this.#env.SLIPWAY_UI_URL });
  }

  /** What to do, if no worker is there to do the work behind an ID. */
  async missingWorker(id: string): Promise<string | undefined> {
    const lifecycle = workerLifecycleOf(id);
    const pollers = await pollersOf((await this.runs()).client, activityQueue(lifecycle), 'activity').catch(
      () => undefined,
    );
    return pollers?.length === 0
      ? `No worker runs the ${lifecycle} lifecycle. Start one: slipway worker --lifecycles ${lifecycle}`
      : undefined;
  }

  /** The step in flight ends, and no other starts until `resume`. It is kept on the object, where there is one. */
  pause(id: string): Promise<void> {
    return this.#setPaused(id, true);
  }

  resume(id: string): Promise<void> {
    return this.#setPaused(id, false);
  }

  /** Creates or updates the object's Schedule. It overrides an interval that the object itself asks for. */
  async schedule(id: string, timing: Timing): Promise<void> {
    if ('everyMs' in timing && !(timing.everyMs >= 1000))
      throw blocked('InvalidInput', 'An interval must be at least 1s');
    await this.object(id);
    const request = await this.requestBehind(id);
    if (request.lifecycle === 'powervs' && request.type !== 'provisionPowerVS') {
      throw blocked('InvalidInput', `A Schedule repeats the latest run of ${id}, which is ${request.type}`, {
        fix: 'Only a provision can be scheduled: run `slipway powervs provision --repair` first.',
      });
    }
    await scheduleByHand(await this.runs(), request, timing);
  }

  /** False if the object had no Schedule. */
  async unschedule(id: string): Promise<boolean> {
    parseId(id);
    return (await this.runs()).deleteSchedule(id);
  }

  async close(): Promise<void> {
    await (await this.#kube?.catch(() => undefined))?.close();
    if (!this.#options.temporal) await (await this.#runs?.catch(() => undefined))?.client.connection.close();
  }

  runs(): Promise<Runs> {
    const connect = async (): Promise<Runs> =>
      new Runs(this.#options.temporal ?? (await connectTemporal(temporalSettings(this.#env))));
    return (this.#runs ??= connect().catch((error: unknown) => {
      this.#runs = undefined;
      throw error;
    }));
  }

  kube(): Promise<Kube> {
    return (this.#kube ??= Kube.fromEnvironment(this.#env));
  }

  /** The object behind an ID, which must exist. Undefined for IDs that have none by nature. */
  async object(id: string): Promise<KubeObject | undefined> {
    const behind = objectBehind(id);
    if (!behind) return undefined;
    const object = await (await this.kube()).get(behind.lifecycle.kind, behind.ref);
    if (!object) throw notFound(id);
    return object;
  }

  /** What `sync` starts. An object that tells a sync from a scheduled run is marked first. */
  async requestToSync(id: string): Promise<RunRequest> {
    const beforeSync = objectBehind(id)?.lifecycle.beforeSync;
    const object = beforeSync && (await this.object(id));
    if (object) await beforeSync(object, await this.kube());
    const { lifecycle, target } = parseId(id);
    if (lifecycle === 'node' && isSitePart(target)) await retryMachine(await this.kube(), target);
    return this.requestBehind(id);
  }

  /** The workflow and input that an ID stands for. Where the ID alone does not say, those of its latest run. */
  async requestBehind(id: string): Promise<RunRequest> {
    const behind = objectBehind(id);
    if (behind) return behind.lifecycle.request(behind.ref);
    const { lifecycle, target } = parseId(id);
    const spec = Object.values(workflowSpecs).find((each) => each.lifecycle === lifecycle);
    if (spec && isSitePart(target)) return requestOf(spec.type, target);
    const holder = await (await this.runs()).holder(id);
    if (!holder) throw notFound(id);
    return requestOf(holder.type, holder.input);
  }

  /** Starts or joins a run, waiting its turn while one of another type or input holds the ID. */
  async join<Result>(request: RunRequest, signal?: AbortSignal, onHeld?: () => void): Promise<RunHandle<Result>> {
    const runs = await this.runs();
    for (let turn = 0; ; turn++) {
      const runId = await runs.join(request);
      if (runId) return { id: request.id, runId, result: (stop) => this.#result(request, runId, stop) };
      if (turn === 0 && !request.preempts) onHeld?.();
      await sleep(500, undefined, { signal });
    }
  }

  /** Adds their live runs to the first few parts that are at work. */
  async #withRuns(parts: StatusRow[] | undefined): Promise<Status[] | undefined> {
    const busy = new Set(
      parts?.filter(({ state }) => ['Working', 'Waiting', 'Retrying', 'Deleting'].includes(state)).slice(0, 20),
    );
    const withRun = async (part: StatusRow): Promise<Status> => {
      const run = await this.latestRun(part.id);
      const isHeld = run?.status === 'RUNNING' && run.progress?.state === 'paused';
      return { ...part, ...(isHeld && { state: 'Paused', fix: rowOfRun(part.id, run).fix }), run };
    };
    return parts && Promise.all(parts.map(async (part) => (busy.has(part) ? withRun(part) : part)));
  }

  async #result<Result>(request: RunRequest, firstRunId: string, signal?: AbortSignal): Promise<Result> {
    const { client } = await this.runs();
    for (let runId: string | undefined = firstRunId; ;) {
      try {
        runId ??= (await this.join(request, signal)).runId;
        const handle = client.workflow.getHandle(request.id, runId);
        return (await (signal ? client.withAbortSignal(signal, () => handle.result()) : handle.result())) as Result;
      } catch (error) {
        if (error instanceof WorkflowFailedError) throw new Problem(factsOfFailedRun(error, request.id));
        // Temporal is away, or has come back without the run.
        if (error instanceof WorkflowNotFoundError) runId = undefined;
        await sleep(500, undefined, { signal });
      }
    }
  }

  async #setPaused(id: string, paused: boolean): Promise<void> {
    const behind = objectBehind(id);
    if (!behind) {
      const site = paused ? undefined : siteAbove(id);
      const above = site && (await this.object(site));
      if (above && isPaused(above)) throw pauseOf(site);
      if (await (await this.runs()).signalIfOpen(id, paused ? 'pause' : 'resume')) return;
      throw blocked('NotFound', `${id} has no open run`, { fix: 'Only a run in flight can be paused or resumed.' });
    }
    // The workers' watches tell an open run of the annotation, so a pause works while Temporal is away.
    const annotate = (live: KubeObject): { metadata: object } | undefined =>
      isPaused(live) === paused
        ? undefined
        : { metadata: { annotations: { [pausedAnnotation]: paused ? 'true' : null } } };
    if (!(await (await this.kube()).update(behind.lifecycle.kind, behind.ref, annotate))) throw notFound(id);
    if (!paused) await (await this.runs()).signalIfOpen(id, 'resume');
  }
}

function requestOf(type: string, input: unknown): RunRequest {
  const spec = (Object.values(workflowSpecs) as WorkflowSpec[]).find((each) => each.type === type);
  if (!spec)
    throw blocked('InvalidInput', `There is no workflow type "${type}"`, {
      fix: `Use one of ${Object.keys(workflowSpecs).join(', ')}.`,
    });
  return requestFor(spec, parseInput(spec.input, input, `The input of ${type}`, 'Correct that field.'));
}

function notFound(id: string): Problem {
  const behind = objectBehind(id);
  const message = behind
    ? `There is no ${behind.lifecycle.kind.kind} ${keyOf(behind.ref)}`
    : `Temporal knows no run of ${id}`;
  return blocked('NotFound', message, { fix: '`slipway status` lists the IDs.' });
}
