import { connect, type Socket } from 'node:net';
import ssh2, { type Client, type ConnectConfig } from 'ssh2';
import { blocked, fault, type Problem, waiting } from '../../api/problem.js';
import { algorithmsFor, fingerprint, type HostKey, hostKeyOf } from './host-keys.js';
import { usablePrivateKey } from './private-key.js';

export interface SshAddress {
  host: string;
  port: number;
  /** For the handshake and the login. Default: 30 s. */
  timeoutMs?: number | undefined;
}

export interface SshLogin extends SshAddress {
  user: string;
  /** Tried first. */
  privateKey?: string | undefined;
  passphrase?: string | undefined;
  /** For the login, and for sudo. */
  password?: string | undefined;
  /** The host must show one of these before any credential is sent. */
  hostKeys: readonly HostKey[];
}

export function nameOfAddress({ host, port }: SshAddress): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** The key that a host shows, preferring the types of `like`. Ends before the login, so it needs no credential. */
export async function scanHostKey(
  address: SshAddress,
  signal: AbortSignal,
  like: readonly HostKey[] = [],
): Promise<HostKey> {
  let shown: HostKey | undefined;
  const hostVerifier = (wire: Buffer): boolean => {
    shown = hostKeyOf(wire);
    return false;
  };
  const config = { username: 'none', hostVerifier, algorithms: { serverHostKey: algorithmsFor(like) } };
  const failure: unknown = await open(address, config, signal).catch((error: unknown) => error);
  signal.throwIfAborted();
  if (shown === undefined) throw unreachable(address, failure);
  return shown;
}

/** Logs in. The connection ends when `signal` aborts. */
export async function logIn(login: SshLogin, signal: AbortSignal): Promise<Client> {
  const where = nameOfAddress(login);
  const { user, password, passphrase, hostKeys } = login;
  const privateKey = login.privateKey ? usablePrivateKey(login.privateKey, passphrase, where) : undefined;

  let stranger: HostKey | undefined;
  // Never make this async: ssh2 takes a promise for a yes.
  const hostVerifier = (wire: Buffer): boolean => {
    if (!hostKeys.includes(hostKeyOf(wire))) stranger = hostKeyOf(wire);
    return stranger === undefined;
  };

  try {
    const algorithms = { serverHostKey: algorithmsFor(hostKeys) };
    const credentials = { username: user, privateKey, passphrase, password, tryKeyboard: Boolean(password) };
    return await open(login, { ...credentials, hostVerifier, algorithms }, signal);
  } catch (error) {
    signal.throwIfAborted();
    if (stranger !== undefined) throw hostKeyChanged(where, stranger, hostKeys);
    if ((error as { level?: string }).level !== 'client-authentication') throw unreachable(login, error);
    const tried = [privateKey && 'private key', password && 'password'].filter(Boolean).join(' and the ');
    throw blocked('LoginRefused', `${where} refused the ${tried || 'login'} of user ${user}`, {
      fix: 'Correct the user or the credentials, or allow them on the host.',
    });
  }
}

function open(address: SshAddress, config: ConnectConfig, signal: AbortSignal): Promise<Client> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const client = new ssh2.Client();
    const sock = batchingSocket(address);
    const destroy = (): void => void sock.destroy();
    signal.addEventListener('abort', destroy, { once: true });
    client
      .on('ready', () => resolve(client))
      .on('keyboard-interactive', (_name, _text, _language, prompts, answer) =>
        answer(prompts.map(({ echo }) => (echo ? '' : (config.password ?? '')))),
      )
      .on('error', (error) => {
        reject(error);
        destroy();
      })
      .on('close', () => {
        signal.removeEventListener('abort', destroy);
        reject(new Error('the connection was closed'));
      })
      .connect({
        ...config,
        sock,
        readyTimeout: address.timeoutMs ?? 30_000,
        // A host that loses power sends no reset.
        keepaliveInterval: 10_000,
        keepaliveCountMax: 5,
      });
  });
}

/** ssh2 writes each packet in three pieces. Sending all the writes of one tick together saves most system calls. */
function batchingSocket({ host, port }: SshAddress): Socket {
  const socket = connect({ host, port, noDelay: true });
  const write = socket.write.bind(socket);
  socket.write = (chunk: Uint8Array | string): boolean => {
    if (socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    return write(chunk);
  };
  return socket;
}

function hostKeyChanged(where: string, shown: HostKey, trusted: readonly HostKey[]): Problem {
  const expected = trusted.map(fingerprint).join(' or ') || 'a trusted key';
  return blocked(
    'HostKeyChanged',
    `${where} showed the host key ${fingerprint(shown)} instead of ${expected}, so no credential was sent`,
    { fix: 'If the host was reinstalled, check its new key and put it under knownHosts in the SSH Secret.' },
  );
}

function unreachable(address: SshAddress, error: unknown): Problem {
  const { code, message } = error as NodeJS.ErrnoException;
  const text = `${nameOfAddress(address)} does not answer on SSH (${code ?? message})`;
  // Both sides speak SSH, but share no algorithm.
  if (/no matching/i.test(message)) return fault('HandshakeFailed', text, { fix: "Check the host's sshd settings." });
  return waiting('HostUnreachable', text, { fix: 'Check that the host is on, and that the worker can reach it.' });
}
