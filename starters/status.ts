import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { WorkflowFailedError } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { factsOfFailedRun, orElse } from '../activities/runs.js';
import { refOf, type Kind, type KubeObject } from '../api/kubernetes.js';
import { isPaused, outcomeOf, type Summary } from '../api/outcome.js';
import type { PowerVSResult } from '../api/powervs/index.js';
import { explain, isProblem, pauseOf, type ProblemFacts } from '../api/problem.js';
import type { Progress } from '../api/runs.js';
import { isSitePart, parseId } from '../api/targets.js';
import type { Kube } from '../clients/kubernetes/index.js';
import { watched } from './watches/index.js';
import type { Watched } from './watches/watched.js';

/** `Destroyed` is a PowerVS cluster's last state. */
export type StatusRow = Omit<Summary, 'state' | 'parts'> & {
  id: string;
  state: Summary['state'] | 'Destroyed';
  parts?: StatusRow[];
};

/** The latest run under an ID. */
export interface RunStatus {
  runId: string;
  type: string;
  /** As Temporal names it: `RUNNING`, `COMPLETED`, `FAILED` and so on. */
  status: string;
  startedAt: number;
  endedAt?: number;
  /** Absent when no worker answered the query. */
  progress?: Progress;
  /** What the steps in flight say of themselves, and their failed attempts. */
  notes: string[];
  problem?: ProblemFacts;
  result?: unknown;
  /** The run's page in the Temporal UI, if `SLIPWAY_UI_URL` is set. */
  url?: string;
}

export function rowOf({ request, summarize }: Watched, object: KubeObject): Summary & { id: string } {
  const { id } = request(refOf(object));
  const summary = summarize(object);
  if (isPaused(object)) {
    const message = object.metadata.deletionTimestamp ? 'Its deletion waits, because it is paused' : summary.message;
    return { id, ...summary, state: 'Paused', message, fix: `Run \`slipway resume ${id}\`.` };
  }
  return {
    id,
    ...summary,
    ...(object.metadata.deletionTimestamp && summary.state === 'Ready' && { state: 'Deleting' }),
  };
}

export interface Listing {
  /** Where to look for a kind that may not be listed in all namespaces. */
  namespaces?: string[];
  /** Leaves out all that is not in it. */
  namespace?: string;
  /** Hears what was left out for lack of rights. */
  onPartial?(this: void, message: string): void;
}

/** Every object of every kind that the cluster serves and we may list. */
export async function listObjects(
  kube: Kube,
  { namespaces = [], namespace: only, onPartial }: Listing = {},
): Promise<{ lifecycle: Watched; object: KubeObject }[]> {
  const refusals: unknown[] = [];
  const leftOut: string[] = [];
  const list = (kind: Kind, namespace?: string): Promise<KubeObject[] | undefined> =>
    kube.list(kind, { namespace }).catch((error: unknown) => {
      if (isProblem(error, 'KindNotServed')) return [];
      if (!isProblem(error, 'Forbidden')) throw error;
      return void refusals.push(error);
    });
  const lists = await Promise.all(
    Object.values(watched)
      .filter(({ kind }) => !only || kind.namespaced)
      .map(async (lifecycle) => {
        const { kind } = lifecycle;
        let objects = await list(kind, only);
        if (!objects) {
          const scoped = await Promise.all(
            (kind.namespaced && !only ? namespaces : []).map((namespace) => list(kind, namespace)),
          );
          const allowed = namespaces.filter((_, index) => scoped[index]);
          if (allowed.length > 0) objects = scoped.flatMap((each) => each ?? []);
          leftOut.push(objects ? `${kind.plural} outside ${allowed.join(' and ')}` : kind.plural);
        }
        return objects?.map((object) => ({ lifecycle, object }));
      }),
  );
  if (lists.every((each) => !each)) throw refusals[0];
  if (leftOut.length > 0) onPartial?.(`Left out for lack of rights: ${leftOut.toSorted().join(', ')}`);
  return lists.flatMap((each) => each ?? []);
}

/** The object behind an ID. Undefined for an ID that has none by nature: PowerVS, and a Site's parts. */
export function objectBehind(
  id: string,
): { lifecycle: Watched; ref: { namespace?: string; name: string } } | undefined {
  const { lifecycle, target } = parseId(id);
  const found = watched[lifecycle];
  return found && !isSitePart(target) ? { lifecycle: found, ref: target } : undefined;
}

export async function describeRun(
  client: Client,
  id: string,
  options: { runId?: string; uiUrl?: string } = {},
): Promise<RunStatus | undefined> {
  const run = await orElse(client.workflow.getHandle(id, options.runId).describe(), undefined);
  if (!run) return undefined;
  const handle = client.workflow.getHandle(id, run.runId);
  const status: RunStatus = {
    runId: run.runId,
    type: run.type,
    status: run.status.name,
    startedAt: run.startTime.getTime(),
    endedAt: run.closeTime?.getTime(),
    notes: [],
    url:
      options.uiUrl &&
      `${options.uiUrl.replace(/\/$/, '')}/namespaces/${encodeURIComponent(client.options.namespace)}/workflows/${encodeURIComponent(id)}/${run.runId}`,
  };
  // A query needs a live worker. Without one the rest is still worth showing.
  status.progress = await client
    .withDeadline(Date.now() + 3000, () => handle.query<Progress>('progress'))
    .then((progress) => withAttempts(progress, run))
    .catch(() => undefined);
  status.notes = notesOf(run, status.progress);
  if (status.status === 'RUNNING' || status.status === 'CONTINUED_AS_NEW')
    return { ...status, problem: status.progress?.problem };
  try {
    return { ...status, result: await handle.result() };
  } catch (error) {
    if (!(error instanceof WorkflowFailedError)) throw error;
    return { ...status, problem: factsOfFailedRun(error, id) };
  }
}

/** The row of something that has no object, from its latest run. */
export function rowOfRun(id: string, run: RunStatus): StatusRow {
  const since = new Date(run.endedAt ?? run.startedAt).toISOString();
  if (run.progress?.state === 'paused' && run.status === 'RUNNING') {
    const { fix } = run.problem?.reason === 'Paused' ? run.problem : pauseOf(id).facts;
    return { id, state: 'Paused', message: run.progress.step, fix, since };
  }
  if (run.problem) {
    const { inputs: _, ...outcome } = outcomeOf(run.problem, '');
    return { id, ...outcome, since };
  }
  if ((run.result as Partial<PowerVSResult> | undefined)?.state === 'Destroyed')
    return { id, state: 'Destroyed', message: 'The cluster is destroyed', since };
  if (run.status === 'COMPLETED') return { id, state: 'Ready', message: `${run.type} has completed`, since };
  return { id, state: 'Working', message: run.progress?.step ?? `${run.type} waits for a worker`, since };
}

/** Failed, or not settled after `afterMs`. */
export function isStuck({ state, since }: StatusRow, afterMs: number): boolean {
  if (['Ready', 'Destroyed', 'Paused'].includes(state)) return false;
  return state === 'Failed' || (since !== undefined && Date.now() - Date.parse(since) >= afterMs);
}

/** While Temporal repeats a step in place, only Temporal knows of the attempts. */
function withAttempts(progress: Progress, { raw }: WorkflowExecutionDescription): Progress {
  const repeated = raw.pendingActivities?.find(({ lastFailure }) => isAwaited(lastFailure?.message, progress));
  if (!repeated) return progress;
  const nextRetryAt = Math.max(Number(repeated.nextAttemptScheduleTime?.seconds ?? 0) * 1000, Date.now());
  return { ...progress, attempt: progress.attempt + (repeated.attempt ?? 1) - 1, nextRetryAt };
}

function isAwaited(failure: string | null | undefined, progress: Progress | undefined): boolean {
  return progress?.state !== 'running' && progress?.problem !== undefined && failure === explain(progress.problem);
}

function notesOf({ raw }: WorkflowExecutionDescription, progress?: Progress): string[] {
  return (raw.pendingActivities ?? []).flatMap(({ activityType, heartbeatDetails, lastFailure, attempt }) => {
    const [payload] = heartbeatDetails?.payloads ?? [];
    const note = payload && defaultPayloadConverter.fromPayload<unknown>(payload);
    return [
      ...(typeof note === 'string' ? [note] : []),
      ...(lastFailure && !isAwaited(lastFailure.message, progress) && activityType?.name !== 'awaitSiteChange'
        ? [`attempt ${attempt}, after: ${lastFailure.message}`]
        : []),
    ];
  });
}
