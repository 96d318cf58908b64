import { connect, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { LRUCache } from 'lru-cache';
import ssh2, { type AuthenticationType, type Client, type ConnectConfig } from 'ssh2';
import { blocked, fault, isProblem, Problem, waiting } from '../../api/problem.js';
import { hashOf } from '../hash.js';
import { tunnel } from './bastion.js';
import { askForCertificate, flawOf, offerCertificate, userCertificate, type Certificate } from './certificates.js';
import { algorithmsFor, AUTHORITY, fingerprint, type HostKey, hostKeyOf, REVOKED } from './host-keys.js';
import { readPrivateKey } from './private-key.js';

export interface SshAddress {
  host: string;
  port: number;
  /** For the handshake and the login. Default: 30 s. */
  timeoutMs?: number | undefined;
  /** The host is reached through this one, which resolves its name and sees none of its credentials. */
  bastion?: SshLogin | undefined;
}

export interface SshLogin extends SshAddress {
  user: string;
  /** Tried first. */
  privateKey?: string | undefined;
  passphrase?: string | undefined;
  /** For the private key: the text of its `-cert.pub` file. */
  certificate?: string | undefined;
  /** For the login, and for sudo. */
  password?: string | undefined;
  /** Scripts run as the user. For a look at a host where sudo fails. */
  withoutRoot?: boolean;
  /** The host must show one of these, or a certificate of an authority among them, before any credential is sent. */
  hostKeys: readonly HostKey[];
}

const TIMEOUT_MS = 30_000;

/** sshd holds connections that end before the login against their source, so a host is not asked each time. */
const hostCertificates = new LRUCache<string, Certificate>({ max: 5000, ttl: 10 * 60_000 });

export function nameOfAddress({ host, port }: SshAddress): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/**
 * The key that a host shows, preferring the types of `like`; or the authority in `like` that vouches for it. Ends
 * before the login, so the host gets no credential.
 */
export async function scanHostKey(
  address: SshAddress,
  signal: AbortSignal,
  like: readonly HostKey[] = [],
): Promise<HostKey> {
  const certificate = await certificateOf(address, like, signal);
  if (certificate && !distrustOf(certificate, address, like)) return AUTHORITY + certificate.authority;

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
  const known = hostCertificates.get(routeOf(login));
  try {
    return await logInWith(login, known ?? (await certificateOf(login, login.hostKeys, signal)), signal);
  } catch (error) {
    if (!known || !isProblem(error, 'HostKeyChanged')) throw error;
    hostCertificates.delete(routeOf(login));
    return logInWith(login, await certificateOf(login, login.hostKeys, signal), signal);
  }
}

async function logInWith(login: SshLogin, ofHost: Certificate | undefined, signal: AbortSignal): Promise<Client> {
  const where = nameOfAddress(login);
  const { user: username, password } = login;
  const key = login.privateKey ? readPrivateKey(login.privateKey, login.passphrase, where) : undefined;
  const ofUser = key && login.certificate ? userCertificate(login.certificate, key, where) : undefined;
  const distrust = ofHost && distrustOf(ofHost, login, login.hostKeys);
  const hostKeys = [...(ofHost && !distrust ? [ofHost.key] : []), ...login.hostKeys];

  let stranger: HostKey | undefined;
  // Never make this async: ssh2 takes a promise for a yes.
  const hostVerifier = (wire: Buffer): boolean => {
    if (!hostKeys.includes(hostKeyOf(wire))) stranger = hostKeyOf(wire);
    return stranger === undefined;
  };
  const byKey = { type: 'publickey', username, key };
  const ways = ['none', ofUser && byKey, key && byKey, ...(password ? ['password', 'keyboard-interactive'] : [])];
  const authHandler = ways.filter(Boolean) as AuthenticationType[];

  try {
    const algorithms = { serverHostKey: algorithmsFor(hostKeys) };
    const credentials = { username, password, authHandler, tryKeyboard: Boolean(password) };
    return await open(login, { ...credentials, hostVerifier, algorithms }, signal, ofUser);
  } catch (error) {
    signal.throwIfAborted();
    if (stranger !== undefined) throw hostKeyChanged(where, stranger, login.hostKeys, distrust);
    if ((error as { level?: string }).level !== 'client-authentication') throw unreachable(login, error);
    const tried = [ofUser && 'certificate', key && 'private key', password && 'password']
      .filter(Boolean)
      .join(' and the ');
    throw blocked('LoginRefused', `${where} refused the ${tried || 'login'} of user ${username}`, {
      fix: 'Correct the user or the credentials, or allow them on the host.',
    });
  }
}

function routeOf(address: SshAddress): string {
  return [address, address.bastion ?? []].flat().map(nameOfAddress).join(' ');
}

/** Asked for only where an authority is trusted. A host that has none, or does not answer, is judged by its key. */
async function certificateOf(
  address: SshAddress,
  trusted: readonly HostKey[],
  signal: AbortSignal,
): Promise<Certificate | undefined> {
  if (!trusted.some((key) => key.startsWith(AUTHORITY))) return undefined;
  const socket = socketTo(address);
  const end = AbortSignal.any([signal, AbortSignal.timeout(address.timeoutMs ?? TIMEOUT_MS)]);
  end.addEventListener('abort', () => socket.destroy());
  const certificate = await askForCertificate(socket).catch((error: unknown) => {
    signal.throwIfAborted();
    if (isProblem(error) || end.aborted) throw unreachable(address, error);
    return undefined;
  });
  if (certificate) hostCertificates.set(routeOf(address), certificate);
  return certificate;
}

function distrustOf(certificate: Certificate, { host }: SshAddress, trusted: readonly HostKey[]): string | undefined {
  if (!trusted.includes(AUTHORITY + certificate.authority)) return 'is of an authority that is not trusted';
  return trusted.includes(REVOKED + certificate.key) ? 'is revoked' : flawOf(certificate, host);
}

function open(
  address: SshAddress,
  config: ConnectConfig,
  signal: AbortSignal,
  certificate?: Certificate,
): Promise<Client> {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const client = new ssh2.Client();
    const sock = socketTo(address);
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
        readyTimeout: address.timeoutMs ?? TIMEOUT_MS,
        // A host that loses power sends no reset.
        keepaliveInterval: 10_000,
        keepaliveCountMax: 5,
      });
    if (certificate) offerCertificate(client, certificate);
  });
}

/** ssh2 writes each packet in three pieces. Sending all the writes of one tick together saves most system calls. */
function socketTo(address: SshAddress): Duplex {
  const { host, port, bastion } = address;
  const socket: Duplex | Socket = bastion ? socketThrough(bastion, address) : connect({ host, port, noDelay: true });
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

/** Like a socket, it can be written to and destroyed while it connects. */
function socketThrough(bastion: SshLogin, to: SshAddress): Duplex {
  const logInToBastion = (): Promise<Client> => logIn(bastion, new AbortController().signal);
  const opening = tunnel(hashOf(bastion, 64), logInToBastion, to.host, to.port);
  const socket = new Duplex({
    allowHalfOpen: false,
    read: () => undefined,
    writev(chunks, done) {
      const data = Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer));
      opening.then(
        (channel) => channel.write(data, () => done()),
        () => undefined,
      );
    },
    final: (done) => (done(), socket.destroy()),
    destroy(error, done) {
      opening.then(
        (channel) => channel.destroy(),
        () => undefined,
      );
      done(error);
    },
  });
  const lost = (): void => void socket.destroy();
  opening.then(
    (channel) =>
      channel
        .on('data', (data) => socket.push(data))
        .on('end', () => socket.push(null))
        .on('error', lost)
        .on('close', lost),
    (error: unknown) => socket.destroy(bastionFailure(bastion, to, error)),
  );
  return socket;
}

/** What is wrong with a bastion must not pass for the host's own trouble, such as a key to approve. */
export function bastionFailure(bastion: SshAddress, to: SshAddress, error: unknown): Problem {
  if (isProblem(error)) {
    const reason = error.facts.reason.replace(/^Host/, 'Bastion');
    return new Problem({ ...error.facts, reason, message: `At the bastion: ${error.facts.message}` });
  }
  // The reason that SSH gives for what is "administratively prohibited".
  if ((error as { reason?: number }).reason !== 1) return unreachable(to, error);
  return blocked(
    'ForwardingRefused',
    `The bastion ${nameOfAddress(bastion)} does not forward to ${nameOfAddress(to)}`,
    {
      fix: 'Allow it there, in AllowTcpForwarding and PermitOpen.',
    },
  );
}

function hostKeyChanged(where: string, shown: HostKey, trusted: readonly HostKey[], distrust?: string): Problem {
  const names = trusted.flatMap((key) => {
    if (key.startsWith(REVOKED)) return [];
    return key.startsWith(AUTHORITY) ? `a certificate by ${fingerprint(key)}` : fingerprint(key);
  });
  const why = distrust ? ` (its certificate ${distrust})` : '';
  return blocked(
    'HostKeyChanged',
    `${where} showed the host key ${fingerprint(shown)} instead of ${names.join(' or ') || 'a trusted key'}${why}, so no credential was sent`,
    { fix: 'If the host was reinstalled, check its new key and put it under knownHosts in the SSH Secret.' },
  );
}

function unreachable(address: SshAddress, error: unknown): Problem {
  if (isProblem(error)) return error;
  const { code, message } = error as NodeJS.ErrnoException;
  const text = `${nameOfAddress(address)} does not answer on SSH (${code ?? message})`;
  // Both sides speak SSH, but share no algorithm.
  if (/no matching/i.test(message)) return fault('HandshakeFailed', text, { fix: "Check the host's sshd settings." });
  const from = address.bastion ? 'the bastion' : 'the worker';
  return waiting('HostUnreachable', text, { fix: `Check that the host is on, and that ${from} can reach it.` });
}
