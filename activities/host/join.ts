/** Joins exactly once. Each attempt is a job named `join-N`, so the host itself knows what has been tried. */
import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import type { HostSpec } from '../../api/node/host.js';
import { blocked } from '../../api/problem.js';
import { beforeJob, jobFolder, jobState, lastJobNumber, readJobFile, runJob } from '../../clients/ssh/jobs.js';
import { SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { uploadBytes } from '../../clients/ssh/upload.js';
import type { CloudConfig } from './plan/cloud-config.js';
import { criSocketOf } from './plan/containerd.js';
import { failedSteps, hasJoined, joinFailure } from './plan/join-report.js';
import { BOOT_ID, JOIN_LABEL, LEDGER, parseLedger, planJoin, type LedgerEntry } from './plan/join-script.js';
import { REWRITE_KUBERNETES_FILES } from './files.js';
import { prepareOs } from './os.js';
import { KUBELET_CONF } from './record.js';

export type JoinEnd = { state: 'joined'; failedCommands: string[] } | { state: 'interrupted' };

/** Longer than kubeadm's own limits together: 5 minutes for discovery, 4 for the kubelet, 5 for its certificate. */
const JOIN_TIMEOUT_SEC = 20 * 60;
const KUBELET_GRACE_SEC = 60;
const BOOTSTRAP_CONF = '/etc/kubernetes/bootstrap-kubelet.conf';
const HAS_CERTIFICATE = sh`{ [ -s ${KUBELET_CONF} ] && [ -s /var/lib/kubelet/pki/kubelet-client-current.pem ]; }`;

/** The attempt to start or to follow. A new one is due only after the last has failed or was interrupted. */
export async function chooseAttempt(session: Session): Promise<number> {
  const last = await lastJobNumber(session, 'join');
  if (last === 0) return 1;
  const { state } = await jobState(session, `join-${last}`);
  if (state === 'running') return last;
  return state === 'done' && hasJoined(await stepsOf(session, last)) ? last : last + 1;
}

/** Starts the attempt unless it has started, and follows it. `bootstrap` is asked only for one that has not. */
export async function runAttempt(
  session: Session,
  spec: HostSpec,
  attempt: number,
  bootstrap: (hasJoined: boolean) => Promise<CloudConfig>,
): Promise<JoinEnd> {
  const key = `join-${attempt}`;
  const inputFolder = `${jobFolder(key)}/input`;
  const prepare = async (): Promise<string> => {
    const ledger = await readLedger(session);
    const joined = attempt > 1 && (await recover(session, spec, ledger, key));
    const history = { ledger, boot: await bootId(session), hasJoined: joined };
    const { script, inputs } = planJoin(await bootstrap(joined), history, attempt, inputFolder);
    for (const [index, content] of inputs.entries()) {
      await uploadBytes(session, content, { path: `${inputFolder}/${index}`, mode: '0600' });
    }
    return script;
  };

  const end = await runJob(session, { key, timeoutSec: JOIN_TIMEOUT_SEC, prepare });
  if (end.state === 'interrupted') return end;
  const steps = await stepsOf(session, attempt);
  if (!hasJoined(steps)) {
    const log = await readJobFile(session, key, 'log');
    // A host that shuts down in good order ends the script with a signal.
    if (end.code === 128 + 15 || end.code === 128 + 9) return { state: 'interrupted' };
    throw joinFailure({ steps, code: end.code, log, logPath: `${jobFolder(key)}/log`, where: session.where });
  }
  return { state: 'joined', failedCommands: await failedCommands(session, attempt, end.code) };
}

/** The user's commands whose last run failed, whichever attempt that was in. */
async function failedCommands(session: Session, attempt: number, scriptCode: number): Promise<string[]> {
  const ledger = (await readLedger(session)).filter((entry) => entry.code !== undefined || entry.attempt === attempt);
  const lastRuns = [...new Map(ledger.map((entry) => [entry.label, entry])).values()];
  return lastRuns.flatMap((run) =>
    failedSteps([run], scriptCode).map((text) => `${text} (see ${jobFolder(`join-${run.attempt}`)}/log)`),
  );
}

/** Looks at what earlier attempts left. Returns true if the host has joined after all; otherwise clears the way. */
async function recover(session: Session, spec: HostSpec, ledger: LedgerEntry[], key: string): Promise<boolean> {
  await prepareOs(session, spec);
  if (!ledger.some(({ label }) => label === JOIN_LABEL)) return false;
  const holds = async (condition: string): Promise<boolean> =>
    (await session.run('look at the last attempt to join', `if ${condition}; then echo yes; fi`)) === 'yes';

  if (hasJoined(ledger) && (await holds(HAS_CERTIFICATE))) return true;
  if (spec.controlPlane) {
    const traces = [KUBELET_CONF, BOOTSTRAP_CONF, '/etc/kubernetes/manifests/kube-apiserver.yaml'];
    if (!(await holds(traces.map((path) => sh`[ -e ${path} ]`).join(' || ')))) return false;
    throw blocked('ControlPlaneHalfJoined', `kubeadm did not finish on the control plane ${session.where}`, {
      fix: 'A reset could cost etcd its quorum, so it is left to you: check the etcd members, then run "kubeadm reset" on the host.',
    });
  }

  // A kubelet that has its files finishes the join by itself. It is stopped before the last look, so that it cannot
  // do so during the reset.
  const waitForKubelet = `
    if ! ${HAS_CERTIFICATE} && [ -s ${BOOTSTRAP_CONF} ] && [ -s /var/lib/kubelet/config.yaml ]; then
      systemctl restart kubelet
      for second in $(seq ${KUBELET_GRACE_SEC}); do ${HAS_CERTIFICATE} && break; sleep 1; done
    fi
    ${HAS_CERTIFICATE} || systemctl stop kubelet
    ! ${HAS_CERTIFICATE} || systemctl start kubelet`;
  await session.within(SLOW_SEC).run('wait for the kubelet', beforeJob(key, waitForKubelet));
  if (await holds(HAS_CERTIFICATE)) return true;

  if (await holds(sh`[ -e ${KUBELET_CONF} ] || [ -e ${BOOTSTRAP_CONF} ] || [ -e /etc/kubernetes/pki/ca.crt ]`)) {
    // Without kubelet.conf, the reset does not wait for a cluster that never let the host in.
    const reset =
      sh`rm -f ${KUBELET_CONF}; kubeadm reset -f --cri-socket ${criSocketOf(spec)}\n` + REWRITE_KUBERNETES_FILES;
    await session.within(SLOW_SEC).run('undo the last attempt to join', beforeJob(key, reset));
  }
  return false;
}

function bootId(session: Session): Promise<string> {
  const script = sh`
    mkdir -p -m 700 ${posix.dirname(BOOT_ID)}
    [ -s ${BOOT_ID} ] || echo ${randomUUID()} >>${BOOT_ID}
    head -1 ${BOOT_ID}`;
  return session.run('note the boot', script);
}

async function readLedger(session: Session): Promise<LedgerEntry[]> {
  return parseLedger(await session.run('read the ledger', sh`[ ! -e ${LEDGER} ] || cat ${LEDGER}`));
}

async function stepsOf(session: Session, attempt: number): Promise<LedgerEntry[]> {
  return (await readLedger(session)).filter((entry) => entry.attempt === attempt);
}
