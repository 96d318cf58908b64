import { fault } from '../../api/problem.js';
import { ENVIRONMENT, type Session } from './session.js';
import { sh } from './shell.js';
import { uploadBytes } from './upload.js';

/**
 * A job is a script that runs at most once under its key, as a systemd unit, so it outlives the connection. Its record
 * is a folder on the host: `started` is made before it runs, `lock` is held while it runs, and `rc` is its exit code.
 */
export type JobState = { state: 'new' } | { state: 'running' } | JobEnd;
export type JobEnd = { state: 'done'; code: number } | { state: 'interrupted' };

export interface Job {
  /** Letters, digits and dashes. */
  key: string;
  /** The job is ended after this long, with exit code 124. */
  timeoutSec: number;
  /** Returns the script. Called only if the job has not started; it may put files under `input/` in the job's folder. */
  prepare(): Promise<string> | string;
}

export const JOBS_FOLDER = '/var/lib/slipway/jobs';

export function jobFolder(key: string): string {
  return `${JOBS_FOLDER}/${key}`;
}

const RUNNER = `
cd "$1" || exit
exec 9>>lock
flock 9
mkdir started 2>/dev/null || exit 0
sync . ..
timeout -k 10 "$2" sh "$1/input/script" >log 2>&1 </dev/null 9>&-
echo $? >rc.partial
rm -rf input
sync
mv rc.partial rc
sync .`;

/** Starts the job unless it has been started before, by anyone, and waits for its end. */
export async function runJob(session: Session, job: Job): Promise<JobEnd> {
  let current = await jobState(session, job.key);
  if (current.state === 'new') await startJob(session, job);

  for (let silentPolls = 0; current.state === 'new' || current.state === 'running';) {
    current = await jobState(session, job.key, 5);
    if (current.state === 'new' && ++silentPolls > 12) {
      throw fault('JobNotStarted', `systemd on ${session.where} has not started the unit slipway-${job.key}`, {
        fix: `Look at "journalctl -u slipway-${job.key}" on the host.`,
      });
    }
  }
  return current;
}

/** For a script that is safe to run again, but not twice at once: waits for a run that is under way, then runs it. */
export async function runRepeatableJob(
  session: Session,
  name: string,
  timeoutSec: number,
  script: string,
): Promise<{ key: string; code: number }> {
  const last = await lastJobNumber(session, name);
  if (last > 0) await runJob(session, { key: `${name}-${last}`, timeoutSec, prepare: () => script });

  const key = `${name}-${last + 1}`;
  const end = await runJob(session, { key, timeoutSec, prepare: () => script });
  if (end.state === 'interrupted') throw fault('JobInterrupted', `Job ${key} was interrupted on ${session.where}`);
  // Otherwise a script that keeps failing would fill the disk with its logs.
  if (last > 2) await session.run('remove an old job', sh`rm -rf ${jobFolder(`${name}-${last - 2}`)}`);
  return { key, code: end.code };
}

/** For `prepare`: a script that holds the job back while it runs, and does nothing if a racing caller has started it. */
export function beforeJob(key: string, script: string): string {
  const folder = jobFolder(key);
  return sh`exec 9>>${folder}/lock; flock 9; [ ! -d ${folder}/started ] || exit 0\n` + script;
}

/** Waits up to `waitSec` for a job to end. */
export async function jobState(session: Session, key: string, waitSec = 0): Promise<JobState> {
  const script = sh`
    cd ${jobFolder(key)} 2>/dev/null || { echo new; exit; }
    for tick in $(seq ${waitSec * 20}); do [ -d started ] && break; sleep 0.05; done
    [ -d started ] || { echo new; exit; }
    exec 9<lock
    flock -s -w ${waitSec} 9 || { echo running; exit; }
    [ ! -s rc ] || { cat rc; exit; }
    # The script outlives a runner that alone was killed.
    grep -qsa ${`/${key}/inpu[t]/script`} /proc/[0-9]*/cmdline || { echo interrupted; exit; }
    sleep 1
    echo running`;
  const answer = await session.run(`look at job ${key}`, script);
  if (answer === 'new' || answer === 'running' || answer === 'interrupted') return { state: answer };
  return { state: 'done', code: Number(answer) };
}

/** The highest N for which the job `<name>-N` has started, or 0. */
export async function lastJobNumber(session: Session, name: string): Promise<number> {
  const list = await session.run('list the jobs', sh`ls -d ${jobFolder(name)}-*/started 2>/dev/null || true`);
  return Math.max(0, ...[...list.matchAll(/-(\d+)\/started$/gm)].map((match) => Number(match[1])));
}

/** A file of the job's folder, or its end if it is long. Empty if there is none. */
export function readJobFile(session: Session, key: string, name: string): Promise<string> {
  const path = `${jobFolder(key)}/${name}`;
  return session.run(`read ${path}`, sh`[ ! -e ${path} ] || tail -c 262144 ${path}`);
}

/** Ends every process of the jobs whose keys match a systemd pattern. They then count as interrupted. */
export async function stopJobs(session: Session, pattern: string): Promise<void> {
  const units = `slipway-${pattern}.service`;
  const script = sh`
    systemctl kill --signal=KILL ${units} 2>/dev/null || true
    systemctl stop ${units}`;
  await session.run('stop the running jobs', script);
}

async function startJob(session: Session, job: Job): Promise<void> {
  const [folder, unit] = [jobFolder(job.key), `slipway-${job.key}`];
  await session.run(`prepare job ${job.key}`, sh`mkdir -p ${folder} && chmod 700 ${folder}`);
  await uploadBytes(session, await job.prepare(), { path: `${folder}/input/script`, mode: '0600' });
  // In a file, because systemd expands the variables of a command line.
  await uploadBytes(session, RUNNER, { path: `${folder}/runner`, mode: '0600' });

  const environment = [...ENVIRONMENT, 'HOME=/root'].map((setting) => `--setenv=${setting}`);
  // KillMode=process spares the daemons that the script starts. The start fails if a racing caller was first.
  const script = sh`
    systemd-run --quiet --collect --unit ${unit} -p KillMode=process ${environment} \\
      /bin/sh ${`${folder}/runner`} ${folder} ${job.timeoutSec} ||
      systemctl is-active --quiet ${unit} || [ -d ${folder}/started ]`;
  await session.run(`start job ${job.key}`, script);
}
