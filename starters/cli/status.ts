import { formatDuration } from '../../api/duration.js';
import { blocked, explain, isProblem } from '../../api/problem.js';
import type { Slipway, Status } from '../client.js';
import { isStuck, type StatusRow } from '../status.js';
import { age, indent, liveProblem, nextAttempt, tree } from './render.js';
import { print, printJson, say, table } from './terminal.js';

export interface StatusOptions {
  stuck?: boolean;
  after: number;
  json?: boolean;
}

export async function status(
  slipway: Slipway,
  id: string | undefined,
  { stuck, after, json }: StatusOptions,
): Promise<void> {
  if (id !== undefined) {
    if (stuck) throw blocked('InvalidInput', '--stuck lists objects, so it takes no ID');
    const one = await slipway.status(id);
    const absent =
      ['Ready', 'Destroyed'].includes(one.state) || one.runProblem ? undefined : await slipway.missingWorker(id);
    return json ? printJson(one) : print(page(one, absent));
  }
  const rows = (await everything(slipway)).filter((row) => !stuck || isStuck(row, after));
  if (json) return printJson(rows);
  if (rows.length === 0)
    return say(stuck ? 'Nothing is stuck.' : 'There are no objects yet. `slipway apply -f FILE` makes some.');
  return print(
    table([['ID', 'STATE', 'FOR', 'MESSAGE'], ...rows.map((row) => [row.id, row.state, age(row.since), explain(row)])]),
  );
}

/** Objects come from Kubernetes and PowerVS runs from Temporal. With one of them away, the other's are still listed. */
export async function everything(slipway: Slipway): Promise<StatusRow[]> {
  const lists = await Promise.allSettled([
    slipway.list((message) => say(`slipway: ${message}`)),
    slipway.listWithoutObjects(),
  ]);
  const rows = lists.flatMap((list) => (list.status === 'fulfilled' ? list.value : []));
  const errors = lists.flatMap((list) => (list.status === 'rejected' ? [list.reason as unknown] : []));
  for (const [index, error] of errors.entries()) {
    if (!isProblem(error) || (rows.length === 0 && index === errors.length - 1)) throw error;
    say(`slipway: ${error.message}`);
  }
  return rows.toSorted((a, b) => a.id.localeCompare(b.id));
}

function page(one: Status, missingWorker: string | undefined): string {
  const { run } = one;
  const live = liveProblem(one);
  const fix = missingWorker ?? (live?.message === one.message ? one.fix : live?.fix) ?? one.fix;
  const fields = [
    [
      'State',
      `${one.state}${one.reason && one.state !== 'Paused' ? ` (${one.reason})` : ''}${one.since ? ` for ${age(one.since)}` : ''}`,
    ],
    ['Message', one.message],
    ['Last error', live?.message === one.message ? undefined : live?.message],
    ['What to do', fix],
    ['Next', nextAttempt(run)],
    ['Schedule', one.schedule],
    ...(one.warnings ?? []).map((warning) => ['Warning', warning]),
    [
      'Run',
      run
        ? `${run.type}, ${run.status.toLowerCase()}, ${formatDuration((run.endedAt ?? Date.now()) - run.startedAt)}`
        : one.runProblem && explain(one.runProblem),
    ],
    ['Temporal UI', run?.url],
  ];
  const shown = fields.flatMap(([label, text]) => (text ? [[`${label}:`, text]] : []));
  return [one.id, indent([table(shown), ...tree(one)].join('\n'))].join('\n');
}
