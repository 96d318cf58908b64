/** What a host has logged of slipway's work. Nothing here is masked, so it must not reach a workflow. */
import { JOBS_FOLDER } from '../../clients/ssh/jobs.js';
import type { Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';

const MOST_JOBS = 12;

/** By source, such as `job join-1` or `journal kubelet`: the last lines of each. The latest jobs come oldest first. */
export async function readHostLogs(session: Session, lines: number): Promise<Map<string, string>> {
  const logs = new Map<string, string>();
  const end = sh` 2>&1 | tail -n ${lines} | tail -c 4194304`;
  const paths = await session.run('list the logs', sh`ls -t ${JOBS_FOLDER}/*/log 2>/dev/null | head -n ${MOST_JOBS}`);
  for (const [, key = ''] of [...paths.matchAll(/\/([\w.-]+)\/log$/gm)].toReversed())
    logs.set(`job ${key}`, await session.run(`read the log of ${key}`, sh`cat ${`${JOBS_FOLDER}/${key}/log`}` + end));
  for (const unit of ['containerd', 'kubelet']) {
    const script = sh`journalctl --no-pager --output short-iso --lines ${lines} --unit ${unit}` + end;
    logs.set(`journal ${unit}`, await session.run(`read the journal of ${unit}`, script));
  }
  return logs;
}
