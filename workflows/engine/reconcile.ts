import { continueAsNew, workflowInfo } from '@temporalio/workflow';
import type { Backoff } from '../../api/backoff.js';
import { parseInput } from '../../api/input.js';
import { requestFor, type Seen, type WorkflowSpec } from '../../api/runs.js';
import { factsOf, failureOf } from './failures.js';
import { becomeSearchable, handOver } from './hand-over.js';
import { Run, type Report } from './run.js';

export interface Runbook<Input, Result, S extends Seen> {
  /** Reads the object, calls `run.observe`, and takes every step that is still needed. It may run many times. */
  pass(run: Run<S>, input: Input): Promise<Result>;
  report?: Report<S>;
  /** Between passes that fail. Default: from 1 s, doubling, up to a minute. */
  backoff?: Backoff;
}

/** The loop that every lifecycle shares: make passes until one ends with nothing changed behind its back. */
export async function reconcile<Input, Result, Given, S extends Seen = Seen>(
  spec: WorkflowSpec<Input, Result, Given>,
  given: Given,
  runbook: Runbook<Input, Result, S>,
): Promise<Result> {
  const input = validated(spec, given);
  const request = requestFor(spec, input);
  if (workflowInfo().workflowId !== request.id) return handOver<Result>(request);

  const run = new Run(request, runbook.report);
  await becomeSearchable(request);
  for (let failures = 0; ;) {
    await run.unpaused();
    if (workflowInfo().continueAsNewSuggested) await continueAsNew(given);
    // There is no await between a look at `run.dirty` and `return` or `throw`: a change in that gap would be lost.
    try {
      const result = await run.pass(() => runbook.pass(run, input));
      failures = 0;
      run.show({ problem: undefined, attempt: 1, ...(!run.dirty && { state: 'done' }) });
      if (!run.dirty) return result;
    } catch (error) {
      const problem = factsOf(error);
      if (problem.reason === 'Superseded') {
        await run.startOver();
        continue;
      }
      const recorded = await run.report(problem);
      if (run.dirty) continue;
      if (problem.kind === 'blocked' && recorded) {
        run.show({ state: 'failed', problem, nextRetryAt: undefined });
        throw failureOf(problem);
      }
      failures = await run.backOff(error, failures, { backoff: runbook.backoff });
    }
  }
}

function validated<Input, Given>(spec: WorkflowSpec<Input, unknown, Given>, given: Given): Input {
  try {
    return parseInput(spec.input, given, `The input of ${spec.type}`, 'Start it again with that corrected.');
  } catch (error) {
    throw failureOf(factsOf(error));
  }
}
