import { bastionFailure, nameOfAddress, scanHostKey, type SshLogin } from '../../clients/ssh/connect.js';
import type { HostKey } from '../../clients/ssh/host-keys.js';
import { withSession, type Session } from '../../clients/ssh/session.js';

/** The way to hosts. */
export interface Ssh {
  /** Asks a host for its key. */
  scan: typeof scanHostKey;
  withSession: typeof withSession;
}

/** Real SSH, but for what is given. */
export function sshOf(given: Partial<Ssh>): Ssh {
  return { scan: given.scan ?? scanHostKey, withSession: given.withSession ?? withSession };
}

interface Visit {
  ssh: Ssh;
  login: SshLogin;
  signal: AbortSignal;
  /** Records the key of a host or a bastion for which none is trusted yet, before any credential is sent. */
  trust(this: void, key: HostKey, where: string): Promise<unknown>;
}

export async function withHost<T>(visit: Visit, work: (session: Session) => Promise<T>): Promise<T> {
  const { ssh, signal, trust } = visit;
  const login = await withBastionKey(visit);
  if (login.hostKeys.length > 0) return ssh.withSession(login, signal, work);
  const key = await ssh.scan(login, signal);
  await trust(key, nameOfAddress(login));
  return ssh.withSession({ ...login, hostKeys: [key] }, signal, work);
}

/** Machines that start together ask their bastion once. */
const scans = new Map<string, Promise<HostKey>>();

export async function withBastionKey({ ssh, login, trust }: Visit): Promise<SshLogin> {
  const { bastion } = login;
  if (!bastion || bastion.hostKeys.length > 0) return login;
  const where = nameOfAddress(bastion);
  const scan = scans.get(where) ?? ssh.scan(bastion, new AbortController().signal).finally(() => scans.delete(where));
  scans.set(where, scan);
  const key = await scan.catch((error: unknown) => {
    throw bastionFailure(bastion, login, error);
  });
  await trust(key, where);
  return { ...login, bastion: { ...bastion, hostKeys: [key] } };
}
