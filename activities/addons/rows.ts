/** What became of an entry, as its row. Pure. */
import { blocked, waiting, type ProblemFacts } from '../../api/problem.js';
import type { PartRow } from '../../api/site/index.js';
import { labelOfObject, type ObjectResult } from './objects.js';
import type { Applied } from './pass.js';
import { hasFailed, whyNotReady } from './readiness.js';

const states = { blocked: 'Failed', fault: 'Retrying', waiting: 'Waiting' } as const;

export function rowOfProblem(name: string, { kind, reason, message, fix }: ProblemFacts): PartRow {
  return { name, state: states[kind], reason, message, fix };
}

export function rowOfEntry(name: string, { objects, problem }: Applied, wait = false): PartRow {
  const found = problem ?? firstOf(objects) ?? (wait ? firstOf(objects.map(withReadiness)) : undefined);
  if (found) return rowOfProblem(name, found);
  const count = objects.length === 1 ? '1 object is' : `${objects.length} objects are`;
  return { name, state: 'Ready', reason: 'Applied', message: `${count} ${wait ? 'ready' : 'applied'}` };
}

function withReadiness(result: ObjectResult): ObjectResult {
  const { live } = result;
  const why = live && whyNotReady(live);
  if (!why) return result;
  const problem = hasFailed(live)
    ? blocked('WorkloadFailed', why, { fix: 'See its logs. Delete it and change its manifest to run it again.' })
    : waiting('NotReady', why);
  return { ...result, problem: problem.facts };
}

/** The names come first, since a row is cut short. What only a person can mend comes before what waits. */
function firstOf(objects: ObjectResult[]): ProblemFacts | undefined {
  const troubled = objects.filter(({ problem }) => problem);
  const first = troubled.find(({ problem }) => problem?.kind === 'blocked') ?? troubled[0];
  if (!first?.problem) return undefined;
  const label = labelOfObject(first.manifest);
  const others = troubled.filter((each) => each !== first).map(({ manifest }) => labelOfObject(manifest));
  const more = others.length > 2 ? ` and ${others.length - 2} more` : '';
  const also = others.length > 0 ? ` (also ${others.slice(0, 2).join(', ')}${more})` : '';
  const place = first.problem.kind === 'blocked' ? ` at ${first.origin}` : '';
  return {
    ...first.problem,
    message: `${label}${also}${place}: ${first.problem.message.replace(`Cannot apply ${label}: `, '')}`,
  };
}
