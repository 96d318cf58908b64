import { ApplicationFailure, Context } from '@temporalio/activity';
import { explain, isProblem, messageOf, type ProblemFacts } from '../api/problem.js';
import { shorten } from '../api/runs.js';

/** What a step gets beside its input. */
export interface StepContext {
  /** Aborts when the step is cancelled, has timed out, or its worker stops. Hand it to all I/O. */
  signal: AbortSignal;
  /** Says how far the step has come. `slipway status` and the UI show the text. */
  note(this: void, text: string): void;
}

type Step = (input: never, context: StepContext) => Promise<unknown>;

export type Activities<Steps extends Record<string, Step>> = {
  [Name in keyof Steps]: (input: Parameters<Steps[Name]>[0]) => ReturnType<Steps[Name]>;
};

/** Makes activities of plain functions: each heartbeats, and fails with a failure of the right class. */
export function asActivities<Steps extends Record<string, Step>>(steps: Steps): Activities<Steps> {
  const entries = Object.entries(steps).map(([name, step]) => [
    name,
    (input: never, awaited?: ProblemFacts) => runStep(step, input, awaited),
  ]);
  return Object.fromEntries(entries) as Activities<Steps>;
}

/** `awaited` is the problem for as long as which the workflow wants Temporal to repeat the step, with its backoff. */
async function runStep(step: Step, input: never, awaited?: ProblemFacts): Promise<unknown> {
  const context = Context.current();
  const signal = context.cancellationSignal;
  let note: string | undefined;
  const heartbeat = setInterval(() => context.heartbeat(note), 1000);
  try {
    return await step(input, { signal, note: (text) => void (note = text) });
  } catch (error) {
    signal.throwIfAborted();
    const given = isProblem(error) ? error.facts : unexpected(error);
    const facts = { ...given, message: shorten(given.message, 4000) };
    throw activityFailure(facts, retryOf(facts, awaited, context.info.attempt));
  } finally {
    clearInterval(heartbeat);
  }
}

interface Retry {
  nonRetryable: boolean;
  nextRetryDelay?: number;
}

/** Only a fault gets quick attempts, three in a row. Any other new problem is the workflow's, which reports it. */
function retryOf(facts: ProblemFacts, awaited: ProblemFacts | undefined, attempt: number): Retry {
  const { kind, reason, retryAfterMs } = facts;
  const isFinal = kind === 'blocked' || reason === 'Superseded' || (retryAfterMs ?? 0) > 3000;
  if (isFinal || !awaited) return { nonRetryable: isFinal || kind !== 'fault', nextRetryDelay: retryAfterMs };
  if (explain(facts) === explain(awaited)) return { nonRetryable: false };
  return { nonRetryable: kind !== 'fault' || attempt % 3 === 0, nextRetryDelay: retryAfterMs ?? 300 };
}

function activityFailure(facts: ProblemFacts, retry: Retry): ApplicationFailure {
  const { kind, reason } = facts;
  const failure = ApplicationFailure.create({
    message: explain(facts),
    type: reason,
    details: [facts],
    ...retry,
    category: kind === 'waiting' || reason === 'Superseded' ? 'BENIGN' : undefined,
  });
  failure.stack = '';
  return failure;
}

function unexpected(error: unknown): ProblemFacts {
  // A parser's message quotes its input, which may be a secret.
  const message = error instanceof SyntaxError ? 'Some data could not be parsed' : messageOf(error);
  const frames = error instanceof Error ? error.stack?.split('\n').filter((line) => line.startsWith('    at ')) : [];
  Context.current().log.error('Unexpected error in a step', { error: message, frames });
  return { kind: 'fault', reason: 'UnexpectedError', message, fix: "If this repeats, see the worker's log." };
}
