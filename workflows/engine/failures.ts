import { ActivityFailure, ApplicationFailure, ChildWorkflowFailure, TimeoutFailure } from '@temporalio/workflow';
import { explain, isProblem, type ProblemFacts } from '../../api/problem.js';

/**
 * What went wrong in a step. Anything else is thrown on: a cancellation ends the run, and a bug in workflow code keeps
 * it open until a mended worker takes it over.
 */
export function factsOf(error: unknown): ProblemFacts {
  if (isProblem(error)) return error.facts;
  const cause = error instanceof ActivityFailure || error instanceof ChildWorkflowFailure ? error.cause : error;
  if (cause instanceof ApplicationFailure) {
    const [facts] = (cause.details ?? []) as (ProblemFacts | undefined)[];
    return facts?.kind ? facts : { kind: 'fault', reason: cause.type ?? 'Error', message: cause.message };
  }
  if (cause instanceof TimeoutFailure) {
    const message = 'The step timed out, or its worker stopped answering';
    return {
      kind: 'fault',
      reason: 'StepTimedOut',
      message,
      fix: 'If this repeats, look at the workers and their logs.',
    };
  }
  throw error;
}

/** The failure that ends a run because a person must act. */
export function failureOf(facts: ProblemFacts): ApplicationFailure {
  const failure = ApplicationFailure.create({
    message: explain(facts),
    type: facts.reason,
    nonRetryable: true,
    details: [facts],
  });
  // The UI would show it above the fix, and it tells an operator nothing.
  failure.stack = '';
  return failure;
}
