import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from '../../api/problem.js';
import { workerLifecycleOf } from '../../api/targets.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import type { Slipway } from '../client.js';
import { lifecycleOf } from '../manifests.js';
import type { ObjectPlan } from '../plan.js';
import { readGiven } from './files.js';
import { follow, type FollowOptions } from './follow.js';
import { exitCodeOf, print, printJson, printQuoted, say } from './terminal.js';

export interface ApplyOptions extends FollowOptions {
  filename: string[];
  dryRun?: boolean;
}

export async function apply(slipway: Slipway, options: ApplyOptions): Promise<void> {
  // Every file is read before the first write, so that a broken one changes nothing.
  const manifests = await readGiven(options.filename);
  return options.dryRun ? preview(await slipway.planApply(manifests), options) : applyAll(slipway, manifests, options);
}

export async function applyAll(slipway: Slipway, manifests: LocatedManifest[], options: FollowOptions): Promise<void> {
  await slipway.kube();
  if (options.wait && manifests.some(({ manifest }) => lifecycleOf(manifest))) await slipway.runs();
  const applied = await slipway.apply(manifests, { onApplied: ({ object }) => say(`${object} applied`) });
  const rows = [...new Map(applied.flatMap(({ row }) => (row ? [[row.id, row]] : []))).values()];
  // Following says it by itself of an object that stays Pending.
  const untold = rows.filter(({ state }) => !options.wait || state !== 'Pending').map(({ id }) => id);
  await tellMissingWorkers(slipway, untold);
  if (options.wait)
    return follow(slipway, await Promise.all(rows.map(({ id }) => slipway.requestBehind(id))), options, rows);
  return options.json ? printJson(rows.map(({ id }) => ({ id }))) : rows.forEach(({ id }) => print(id));
}

/** Applying needs no Temporal, so one that does not answer is not waited for. */
async function tellMissingWorkers(slipway: Slipway, all: string[]): Promise<void> {
  const ids = new Map(all.map((id) => [workerLifecycleOf(id), id])).values();
  const asked = Promise.all([...ids].map((id) => slipway.missingWorker(id).catch(() => undefined)));
  for (const advice of await Promise.race([asked, sleep(3000, [], { ref: false })])) if (advice) say(advice);
}

/** A plan that cannot be carried out fails the command. */
function preview(plans: ObjectPlan[], { json }: ApplyOptions): void {
  const lines = plans.flatMap(({ object, plan }) => [`${object} would be applied`, ...plan.map((line) => `  ${line}`)]);
  if (json) printJson(plans);
  else print(lines.join('\n'));
  for (const { object, error } of plans) {
    if (!error) continue;
    say(`slipway: ${object}: ${explain(error)}`);
    process.exitCode = exitCodeOf(error);
  }
}

/** Only the diff goes to stdout, so that it can be piped. */
export async function diff(
  slipway: Slipway,
  { filename, json }: Pick<ApplyOptions, 'filename' | 'json'>,
): Promise<void> {
  const differences = await slipway.diff(await readGiven(filename));
  if (json) printJson(differences);
  for (const { object, diff: text, plan, error } of json ? [] : differences) {
    printQuoted(text.replace(/\n$/, ''));
    for (const line of [...plan, ...(error ? [explain(error)] : [])]) say(`${object}: ${line}`);
  }
  if (differences.length > 0) process.exitCode = 1;
}
