import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowFailedError, WorkflowNotFoundError } from '@temporalio/client';
import { factsOfFailedRun, type Runs } from '../activities/runs.js';
import { Problem } from '../api/problem.js';
import type { RunRequest } from '../api/runs.js';

/** A run that holds an object's ID. */
export interface RunHandle<Result = unknown> {
  id: string;
  runId: string;
  /** Rejects with a Problem if the run fails. Aborting stops the waiting, not the work. */
  result(signal?: AbortSignal): Promise<Result>;
}

export async function joinRun<Result>(
  runs: Runs,
  request: RunRequest,
  signal?: AbortSignal,
  onHeld?: () => void,
): Promise<RunHandle<Result>> {
  for (let turn = 0; ; turn++) {
    const runId = await runs.join(request);
    if (runId) return { id: request.id, runId, result: (stop) => resultOf(runs, request, runId, stop) };
    if (turn === 0 && !request.preempts) onHeld?.();
    await sleep(500, undefined, { signal });
  }
}

async function resultOf<Result>(
  runs: Runs,
  request: RunRequest,
  firstRunId: string,
  signal?: AbortSignal,
): Promise<Result> {
  const { client } = runs;
  for (let runId: string | undefined = firstRunId; ;) {
    try {
      runId ??= (await joinRun(runs, request, signal)).runId;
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
