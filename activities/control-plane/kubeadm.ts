/** kubeadm on a control-plane host. Each run is a job, so the host knows what has been tried. */
import { fault } from '../../api/problem.js';
import { jobFolder, lastJobNumber, readJobFile, runJob } from '../../clients/ssh/jobs.js';
import { SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { uploadBytes } from '../../clients/ssh/upload.js';
import type { KeyPair } from '../../clients/certificates.js';
import { joinFailure } from '../host/plan/join-report.js';
import { JOIN_BEGINS, JOIN_LABEL, LEDGER } from '../host/plan/join-script.js';
import { ask, RECORD } from '../host/record.js';
import { keyFiles, type KeyName } from './keys.js';

const PKI = '/etc/kubernetes/pki';
const CONFIG = `${RECORD}/kubeadm.yaml`;
const TIMEOUT_SEC = 20 * 60;

export interface Traces {
  /** How often kubeadm has been started. */
  attempts: number;
  /** The last attempt ended well. */
  succeeded: boolean;
  /** It got past its preflight checks, which would now refuse the host. */
  hasManifests: boolean;
  hasEtcdData: boolean;
}

/** Waits for an attempt that is under way. If that one fails, so does this. */
export async function readTraces(session: Session): Promise<Traces> {
  const attempts = await lastJobNumber(session, 'member');
  const key = `member-${attempts}`;
  const wasRunning = attempts > 0 && (await session.attempt(sh`[ -e ${jobFolder(key)}/rc ]`)).code !== 0;
  const end = attempts > 0 ? await runJob(session, { key, timeoutSec: TIMEOUT_SEC, prepare: () => '' }) : undefined;
  if (wasRunning && end?.state === 'done' && end.code !== 0) throw await failureOf(session, attempts, end.code);
  const script = `
    [ ! -e /etc/kubernetes/manifests/kube-apiserver.yaml ] || echo manifests=yes
    [ ! -d /var/lib/etcd/member ] || echo data=yes`;
  const found = await ask(session, 'look for what kubeadm has left', script);
  const succeeded = end?.state === 'done' && end.code === 0;
  return { attempts, succeeded, hasManifests: 'manifests' in found, hasEtcdData: 'data' in found };
}

export interface Attempt {
  traces: Traces;
  /** After `kubeadm`. */
  args: string[];
  config: string;
  keys: Map<KeyName, KeyPair>;
}

export async function runKubeadm(session: Session, { traces, args, config, keys }: Attempt): Promise<void> {
  const attempt = traces.attempts + 1;
  const prepare = async (): Promise<string> => {
    for (const [name, { cert, key }] of keys) {
      await uploadBytes(session, cert, { path: `${PKI}/${keyFiles[name].cert}`, mode: '0644' });
      await uploadBytes(session, key, { path: `${PKI}/${keyFiles[name].key}`, mode: '0600' });
    }
    await uploadBytes(session, config, { path: CONFIG, mode: '0600' });
    // A power cut can leave an empty key beside a good certificate, which kubeadm does not notice.
    return sh`umask 022
      for key in ${PKI}/*.key ${PKI}/etcd/*.key; do [ -s "$key" ] || rm -f "$key" "\${key%.key}.crt"; done
      echo ${attempt} member ${JOIN_LABEL} kubeadm - >>${LEDGER}
      sync
      echo ${JOIN_BEGINS}
      kubeadm ${args} --config ${CONFIG} || exit
      rm -f ${CONFIG} /etc/kubernetes/bootstrap-kubelet.conf`;
  };
  const end = await runJob(session, { key: `member-${attempt}`, timeoutSec: TIMEOUT_SEC, prepare });
  if (end.state === 'done' && end.code === 0) return;
  if (end.state === 'done') throw await failureOf(session, attempt, end.code);
  throw fault('JoinInterrupted', `kubeadm was interrupted on ${session.where}, so the host is looked at again`);
}

async function failureOf(session: Session, attempt: number, code: number): Promise<Error> {
  if (code === 128 + 15 || code === 128 + 9) return fault('JoinInterrupted', `kubeadm was stopped on ${session.where}`);
  const key = `member-${attempt}`;
  const steps = [{ attempt, boot: '', label: JOIN_LABEL, id: '', code }];
  const log = await readJobFile(session, key, 'log');
  return joinFailure({ steps, code, log, logPath: `${jobFolder(key)}/log`, where: session.where });
}

/** Only for a host that is no member of etcd. Without its kubeconfigs, the reset asks no cluster and changes none. */
export async function resetKubeadm(session: Session, criSocket: string): Promise<void> {
  const script = sh`rm -f /etc/kubernetes/*.conf; kubeadm reset -f --cri-socket ${criSocket}; rm -rf /var/lib/etcd/member`;
  await session.within(SLOW_SEC).run('undo the last attempt to join', script);
}
