/** The user's commands around an operation. Each is a job, so the host itself knows which have run. */
import type { HookName } from '../../api/node/host.js';
import { blocked } from '../../api/problem.js';
import { hashOf } from '../../clients/hash.js';
import { jobFolder, runJob, type JobEnd } from '../../clients/ssh/jobs.js';
import { TIMED_OUT, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { USE_PROXY } from './plan/proxy.js';

export interface Hook {
  name: HookName;
  commands: string[];
  /** A command that has succeeded is not run again under the same one. */
  operation: string;
  /** A command that has failed is run again only under another. */
  attempt: string;
  environment: Record<string, string>;
}

const TIMEOUT_SEC = 30 * 60;

export async function runCommands(session: Session, hook: Hook): Promise<void> {
  const { name, commands, operation, attempt, environment } = hook;
  const variables = Object.entries(environment).map(([key, value]) => `${key}=${value}`);
  for (const [index, command] of commands.entries()) {
    const repeat = commands.slice(0, index).filter((earlier) => earlier === command).length;
    const stem = `hook-${name}-${hashOf([operation, command, repeat], 12)}`;
    const script = ['set -e', 'cd /', 'umask 022', USE_PROXY, sh`export ${variables}`, command, ''].join('\n');
    const follow = (key: string): Promise<JobEnd> =>
      runJob(session, { key, timeoutSec: TIMEOUT_SEC, prepare: () => script });

    const key = `${stem}-${hashOf(attempt, 8)}`;
    const listed = await session.run('list the hooks', sh`ls -d ${jobFolder(stem)}-*/started 2>/dev/null || true`);
    const earlier = [...listed.matchAll(/([\w-]+)\/started$/gm)].flatMap(([, each = key]) =>
      each === key ? [] : each,
    );
    let end: JobEnd = { state: 'interrupted' };
    for (const each of [...earlier, key]) if (!hasSucceeded(end)) end = await follow(each);
    if (hasSucceeded(end)) continue;

    const how = end.state === 'interrupted' ? 'was interrupted' : `exited with code ${end.code}`;
    const isLate = end.state === 'done' && end.code === TIMED_OUT;
    throw blocked('HookFailed', `hooks.${name}[${index}] ${isLate ? 'timed out' : how} on ${session.where}`, {
      fix: `Its output is in ${jobFolder(key)}/log on the host. Edit the hook, or run \`slipway sync\` to run it again.`,
    });
  }
}

function hasSucceeded(end: JobEnd): boolean {
  return end.state === 'done' && end.code === 0;
}
