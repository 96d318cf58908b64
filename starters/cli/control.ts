import { formatDuration } from '../../api/duration.js';
import { isPaused } from '../../api/outcome.js';
import { blocked, pauseOf } from '../../api/problem.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import type { Slipway } from '../client.js';
import { objectBehind } from '../status.js';
import { follow, type FollowOptions } from './follow.js';
import { everything } from './status.js';
import { print, printJson, say } from './terminal.js';

export async function sync(slipway: Slipway, id: string, options: FollowOptions & { dryRun?: boolean }): Promise<void> {
  if (options.dryRun) {
    const plan = await slipway.planSync(id);
    if (options.json) return printJson(plan);
    return plan.length > 0 ? print(plan.join('\n')) : say('A run would write nothing.');
  }
  const object = await slipway.object(id);
  if (object && isPaused(object)) throw pauseOf(id);
  return follow(slipway, [await slipway.requestToSync(id)], options);
}

export async function pauseOrResume(
  slipway: Slipway,
  verb: 'pause' | 'resume',
  id: string | undefined,
  all = false,
): Promise<void> {
  if (all === (id !== undefined)) throw blocked('InvalidInput', `Give \`slipway ${verb}\` either an ID or --all`);
  const rows = all ? await everything(slipway) : [];
  const isOver = (state: string): boolean => ['Ready', 'Destroyed', 'Failed'].includes(state);
  const chosen = rows.filter((row) =>
    verb === 'resume' ? row.state === 'Paused' : objectBehind(row.id) || !isOver(row.state),
  );
  await forEachAtOnce(id === undefined ? chosen.map((row) => row.id) : [id], 8, async (each) => {
    await slipway[verb](each);
    print(`${each} ${verb}d`);
  });
}

export interface ScheduleOptions {
  every?: number;
  cron?: string;
  delete?: boolean;
}

export async function schedule(
  slipway: Slipway,
  id: string,
  { every, cron, delete: remove }: ScheduleOptions,
): Promise<void> {
  if ([every, cron, remove].filter((given) => given !== undefined).length !== 1) {
    throw blocked('InvalidInput', 'Give `slipway schedule` one of --every, --cron and --delete');
  }
  const timing = every === undefined ? cron !== undefined && { cron } : { everyMs: every };
  if (!timing)
    return print((await slipway.unschedule(id)) ? `${id}: the Schedule is deleted` : `${id} has no Schedule`);
  await slipway.schedule(id, timing);
  return print(`${id} runs ${every === undefined ? `at "${cron}"` : `every ${formatDuration(every)}`}`);
}
