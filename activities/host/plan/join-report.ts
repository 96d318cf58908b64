/** Says how an attempt to join ended. The output of the user's commands may hold secrets, so it stays on the host. */
import { blocked, type Problem } from '../../../api/problem.js';
import { shorten } from '../../../api/runs.js';
import { TIMED_OUT } from '../../../clients/ssh/session.js';
import { JOIN_BEGINS, JOIN_LABEL, type LedgerEntry } from './join-script.js';

export interface EndedAttempt {
  /** The entries of this attempt. */
  steps: LedgerEntry[];
  /** The script's exit code. */
  code: number;
  log: string;
  logPath: string;
  where: string;
}

const KNOWN_CAUSES = [
  {
    sign: /could not find a JWS signature|token id "\w+" is invalid for this cluster|: Unauthorized/,
    reason: 'TokenRejected',
    cause: 'the cluster does not know the bootstrap token, which has probably expired',
    fix: 'Put a fresh token in the bootstrap data.',
  },
  {
    sign: /a Node with name .* already exists/,
    reason: 'NodeNameTaken',
    cause: 'the cluster has a Ready Node of this name',
    fix: 'Delete that Node, or give the host another name.',
  },
  {
    sign: /none of the public keys .* are pinned/,
    reason: 'JoinFailed',
    cause: "the cluster's certificate authority is not the one that the bootstrap data names",
    fix: 'Correct the endpoint or caCertHashes.',
  },
  {
    sign: /failed to request the cluster-info ConfigMap/,
    reason: 'JoinFailed',
    cause: 'the host cannot read cluster-info from the API server',
    fix: "Check that the host reaches the cluster's endpoint.",
  },
  {
    sign: /kubelet is not healthy|kubelet to (start|be healthy)/,
    reason: 'JoinFailed',
    cause: 'the kubelet did not become healthy',
    fix: 'See "journalctl -u kubelet" on the host.',
  },
];

export function hasJoined(steps: LedgerEntry[]): boolean {
  return steps.some(({ label, code }) => label === JOIN_LABEL && code === 0);
}

/** Such as `runcmd[1] exited with code 7`. */
export function failedSteps(steps: LedgerEntry[], scriptCode: number): string[] {
  const ending = scriptCode === TIMED_OUT ? 'ran out of time' : `ended the script with code ${scriptCode}`;
  return steps
    .filter(({ label, code }) => label !== JOIN_LABEL && code !== 0)
    .map(({ label, code }) => `${label} ${code === undefined ? ending : `exited with code ${code}`}`);
}

export function joinFailure({ steps, code, log, logPath, where }: EndedAttempt): Problem {
  const failed = failedSteps(steps, code).join(', ');
  const seeLog = `The output is in ${logPath} on the host.`;
  if (log.includes('No space left on device')) {
    return blocked('DiskFull', `Could not join ${where}: the disk is full`, { fix: 'Free some space on the host.' });
  }
  if (!steps.some(({ label }) => label === JOIN_LABEL)) {
    const cause = failed || `the shell refused a command (exit code ${code})`;
    return blocked('BootstrapCommandFailed', `The bootstrap data stopped before kubeadm on ${where}: ${cause}`, {
      fix: `Correct the bootstrap data. ${seeLog}`,
    });
  }

  const output = log.slice(Math.max(0, log.lastIndexOf(JOIN_BEGINS)));
  const known = KNOWN_CAUSES.find(({ sign }) => sign.test(output));
  const ending = code === TIMED_OUT ? 'it ran out of time' : `exit code ${code}`;
  const cause = known?.cause ?? kubeadmsCause(output) ?? ending;
  const message = `kubeadm failed on ${where}: ${cause}${failed && `. Before it, ${failed}`}`;
  return blocked(known?.reason ?? 'JoinFailed', message, { fix: `${known?.fix ?? 'Mend the cause.'} ${seeLog}` });
}

/** What kubeadm itself gives as the cause of its failure, with all that may be a secret masked. */
export function kubeadmsCause(output: string): string | undefined {
  return preflightErrors(output) ?? lastError(output);
}

function preflightErrors(output: string): string | undefined {
  const errors = [...output.matchAll(/^\s*\[ERROR ([^\]\n]+)\]: (.{0,160})/gm)].slice(0, 5);
  const text = errors.map(([, check, detail]) => `${check}: ${detail}`).join('; ');
  return text ? `preflight checks failed (${text.replace(/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g, '…')})` : undefined;
}

/** Only a line that is kubeadm's for certain: it names a phase, or stands before kubeadm's closing words. */
function lastError(output: string): string | undefined {
  const lines = output
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  const closing = lines.findLastIndex((line) => line.startsWith('To see the stack trace of this error'));
  const line = lines.findLast((each) => /^(error: )?error execution phase /.test(each)) ?? lines[closing - 1];
  return line && shorten(masked(line.replace(/^error: /, '')), 400);
}

/** kubeadm quotes a value that it refuses, and a mistyped token or key has no shape to know it by. */
function masked(text: string): string {
  const harmless = /^"(sha256:\w*|\/(etc|run|var)\/[\w./-]*|)"$/;
  return text
    .replace(/"(?:\\.|[^"\\])*"|`[^`]*`/g, (quoted) => (harmless.test(quoted) ? quoted : '"…"'))
    .replace(/\b[a-z0-9]{6}\.[a-z0-9]{16}\b|[A-Za-z0-9+/=]{32,}/g, '…');
}
