/** Waiting that adds no history: Temporal repeats one step for as long as it fails in the same way. */
import { ActivityFailure, type ActivityOptions } from '@temporalio/workflow';
import { delayMs, type Backoff } from '../../api/backoff.js';
import { explain, type ProblemFacts } from '../../api/problem.js';
import { shorten } from '../../api/runs.js';

/** Why a step failed last time, and how its next attempts are spaced. */
export interface Wait {
  problem: ProblemFacts;
  backoff: Backoff;
  /** Those in a row so far. */
  failures: number;
  /** How many more Temporal makes before the workflow looks again. */
  attempts: number;
}

const mostAttempts = 10;

/**
 * An earlier step may find the way out, so the pass does begin again: each time the failures have doubled. Undefined
 * if the deadline leaves no room.
 */
export function waitFor(problem: ProblemFacts, backoff: Backoff, failures: number, leftMs: number): Wait | undefined {
  let attempts = 1;
  for (let ms = 0; attempts < Math.min(Math.max(2, failures), mostAttempts); attempts++) {
    ms += delayMs(backoff, failures + attempts, 0);
    if (ms > leftMs) break;
  }
  return attempts > 1 ? { problem, backoff, failures, attempts } : undefined;
}

/** The summary is the step's line in the Temporal UI. */
export function optionsOf({ problem, backoff, failures, attempts }: Wait): ActivityOptions {
  const initialInterval = delayMs(backoff, failures + 1);
  return {
    summary: shorten(`${problem.kind === 'waiting' ? 'Waiting' : 'Retrying'}: ${explain(problem)}`, 120),
    retry: {
      initialInterval,
      backoffCoefficient: backoff.factor,
      maximumInterval: Math.max(initialInterval, delayMs(backoff, Infinity)),
      maximumAttempts: attempts,
    },
  };
}

/** The step has used all its attempts, and so has done the waiting. */
export function isExhausted(error: unknown): boolean {
  return error instanceof ActivityFailure && error.retryState === 'MAXIMUM_ATTEMPTS_REACHED';
}
