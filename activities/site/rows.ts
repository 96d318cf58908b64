import type { Summary } from '../../api/outcome.js';
import { blocked, fault, waiting, type ProblemFacts } from '../../api/problem.js';
import { shorten } from '../../api/runs.js';
import type { PartRow } from '../../api/site/index.js';

/** A thousand rows must fit into one object, so their texts are cut. The part's own run has them whole. */
export function rowOf(name: string, { state, reason, message, fix, since }: Summary): PartRow {
  return {
    name,
    state,
    ...(reason && { reason }),
    message: shorten(message, 300),
    ...(fix && { fix: shorten(fix, 200) }),
    ...(since && { since }),
  };
}

export function listOf(names: string[]): string {
  return `${names.slice(0, 5).join(', ')}${names.length > 5 ? ` and ${names.length - 5} more` : ''}`;
}

/** The problem of the first of some rows, as the Site's own. */
export function problemOfRows([first, ...others]: PartRow[]): ProblemFacts | undefined {
  if (!first) return undefined;
  const make = first.state === 'Failed' ? blocked : first.state === 'Retrying' ? fault : waiting;
  const also = others.length === 0 ? '' : ` (also ${listOf(others.map(({ name }) => name))})`;
  return make(first.reason ?? first.state, `${first.name}: ${first.message}${also}`, { fix: first.fix }).facts;
}
