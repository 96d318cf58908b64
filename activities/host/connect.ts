import { scanHostKey, type SshLogin } from '../../clients/ssh/connect.js';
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
  /** Records the key of a host for which none is trusted yet, before any credential is sent. */
  trust(this: void, key: HostKey): Promise<unknown>;
}

export async function withHost<T>(
  { ssh, login, signal, trust }: Visit,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  if (login.hostKeys.length > 0) return ssh.withSession(login, signal, work);
  const key = await ssh.scan(login, signal);
  await trust(key);
  return ssh.withSession({ ...login, hostKeys: [key] }, signal, work);
}
