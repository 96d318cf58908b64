import { Readable, type Duplex } from 'node:stream';
import type { Client } from 'ssh2';
import { formatDuration } from '../../api/duration.js';
import { blocked, fault, type Problem } from '../../api/problem.js';
import { logIn, nameOfAddress, type SshLogin } from './connect.js';
import { sh } from './shell.js';

export type Input = string | Buffer | Readable;

export interface Outcome {
  code: number;
  stdout: Buffer;
  stderr: string;
}

/**
 * Runs POSIX shell scripts as root under `set -e`. A script shows in the host's process list and in sudo's log, so
 * secrets belong in `stdin`. Build scripts with `sh`.
 */
export interface Session {
  /** `host:port`, for messages. */
  readonly where: string;
  /** Throws only if the script's end was not seen. */
  attempt(script: string, stdin?: Input): Promise<Outcome>;
  /** Returns what the script printed, or throws a Problem that begins "Could not `purpose`". */
  run(purpose: string, script: string, stdin?: Input): Promise<string>;
  /** The same connection, on which a script is ended after this long instead of `QUICK_SEC`. */
  within(limitSec: number): Session;
  /** A connection to a port of the host's own loopback. */
  forward(port: number): Promise<Duplex>;
}

/** For a script that reads or writes a few small files. */
export const QUICK_SEC = 120;
/** For one that waits for a disk or a service. Anything longer is a job. */
export const SLOW_SEC = 600;
/** The exit code of `timeout`. */
export const TIMED_OUT = 124;

export const ENVIRONMENT = ['LC_ALL=C', 'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'];
/** Sets a script's output apart from whatever the login shell's start-up files print. */
const OUTPUT_BEGINS = 'slipway-output:';
const MAX_OUTPUT_BYTES = 8 * 1024 * 1024;

export async function withSession<T>(
  login: SshLogin,
  signal: AbortSignal,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const where = nameOfAddress(login);
  const client = await logIn(login, signal);
  try {
    const { prefix, firstLine, isPosix } = await findWayToRoot(client, login);
    const within = (limitSec: number): Session => {
      const attempt = async (script: string, stdin?: Input, purpose = 'run a command'): Promise<Outcome> => {
        const text = `printf ${OUTPUT_BEGINS}\n${script}`;
        const command =
          prefix + sh`env ${ENVIRONMENT} timeout -k 10 ${limitSec} sh -ec ${isPosix ? text : encoded(text)}`;
        const { stdout, ...rest } = await execute(client, where, { command, firstLine, stdin, limitSec });
        if (rest.code === TIMED_OUT) {
          throw fault('CommandTimedOut', `Could not ${purpose} on ${where} within ${formatDuration(limitSec * 1000)}`, {
            fix: 'Look for what hangs on the host, such as a dead mount or a login script.',
          });
        }
        return { ...rest, stdout: stdout.subarray(stdout.indexOf(OUTPUT_BEGINS) + OUTPUT_BEGINS.length) };
      };
      const run = async (purpose: string, script: string, stdin?: Input): Promise<string> => {
        const { code, stdout, stderr } = await attempt(script, stdin, purpose);
        if (code !== 0) throw commandFailed(purpose, where, code, stderr);
        return stdout.toString().trim();
      };
      return { where, attempt, run, within, forward: (port) => forward(client, where, port) };
    };
    return await work(within(QUICK_SEC));
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    client.end();
  }
}

/** `output` must come from a command of ours: it goes into the message. */
export function commandFailed(purpose: string, where: string, code: number, output: string): Problem {
  if (/No space left on device|quota exceeded|enough free space/i.test(output)) {
    return blocked('DiskFull', `Could not ${purpose} on ${where}: the disk is full`, {
      fix: 'Free some space on the host.',
    });
  }
  const lastLines = output.trim().split('\n').slice(-4).join('; ').slice(-500);
  return fault('CommandFailed', `Could not ${purpose} on ${where}: ${lastLines || `exit code ${code}`}`);
}

/** csh and fish read line breaks, `!` and `\\` even between single quotes. This has none. */
function encoded(script: string): string {
  return `eval "$(echo ${Buffer.from(script).toString('base64')} | base64 -d)"`;
}

/** The password is sent only if sudo will read it. Otherwise it would land in the command's own input. */
async function findWayToRoot(
  client: Client,
  login: SshLogin,
): Promise<{ prefix: string; firstLine: string; isPosix: boolean }> {
  const where = nameOfAddress(login);
  const ask = async (prefix: string, firstLine: string): Promise<{ uid?: string; shell?: string }> => {
    const command = prefix + sh`sh -c ${`echo ${OUTPUT_BEGINS}$(id -u) $SHELL`}`;
    const { code, stdout } = await execute(client, where, { command, firstLine, limitSec: 30 });
    const [, uid, shell] = new RegExp(`${OUTPUT_BEGINS}(\\d+) ?(.*)`).exec(stdout.toString()) ?? [];
    if (code !== TIMED_OUT) return { uid, shell };
    throw fault('CommandTimedOut', `The login shell or sudo of user ${login.user} hangs on ${where}`);
  };

  const { uid, shell = '' } = await ask('', '');
  if (uid === undefined) {
    throw blocked('NoShell', `User ${login.user} can log in to ${where}, but cannot run commands there`, {
      fix: 'Give the user a login shell ("chsh -s /bin/sh"), no forced command, and a password that has not expired.',
    });
  }
  const isPosix = /\/(ba|da|a|k|z)?sh$/.test(shell);
  if (uid === '0' || login.withoutRoot) return { prefix: '', firstLine: '', isPosix };

  const ways = [
    { prefix: 'sudo -k -n ', firstLine: '' },
    ...(login.password ? [{ prefix: "sudo -k -S -p '' ", firstLine: `${login.password}\n` }] : []),
  ];
  for (const way of ways) if ((await ask(way.prefix, way.firstLine)).uid === '0') return { ...way, isPosix };

  const cause = login.password ? 'with or without the password' : 'without a password, and none was given';
  throw blocked('SudoRefused', `User ${login.user} cannot become root on ${where}: sudo fails ${cause}`, {
    fix: "Log in as root, or let the user run any command with sudo (without requiretty) and give the user's password.",
  });
}

function forward(client: Client, where: string, port: number): Promise<Duplex> {
  return new Promise<Duplex>((resolve, reject) => {
    client.forwardOut('127.0.0.1', 0, '127.0.0.1', port, (error, channel) =>
      error ? reject(error) : resolve(channel),
    );
  }).catch((error: unknown) => {
    // The reason that SSH gives for what is "administratively prohibited".
    if ((error as { reason?: number }).reason !== 1)
      throw fault('NoAnswer', `Port ${port} on ${where} does not answer`);
    throw blocked('ForwardingRefused', `sshd on ${where} does not forward connections to the host's own ports`, {
      fix: 'Set "AllowTcpForwarding local" for that user.',
    });
  });
}

interface Command {
  command: string;
  firstLine: string;
  stdin?: Input;
  limitSec: number;
}

function execute(client: Client, where: string, { command, firstLine, stdin, limitSec }: Command): Promise<Outcome> {
  let timer: NodeJS.Timeout;
  const source = stdin instanceof Readable ? stdin : Readable.from(stdin?.length ? [stdin] : []);
  return new Promise<Outcome>((resolve, reject) => {
    const lost = (): void => reject(fault('ConnectionLost', `The SSH connection to ${where} was lost`));
    const flooded = (): void => reject(fault('CommandFailed', `A command on ${where} printed more than 8 MiB`));
    // The host's own limit comes first. It cannot end a process that is stuck in the kernel, or a hanging login shell.
    timer = setTimeout(resolve, (limitSec + 15) * 1000, { code: TIMED_OUT, stdout: Buffer.alloc(0), stderr: '' });
    source.on('error', reject);
    try {
      client.exec(command, (error, channel) => {
        if (error) return lost();
        const [stdout, stderr] = [collect(channel, flooded), collect(channel.stderr, flooded)];
        channel.on('error', lost).on('close', (code?: number | null) => {
          // No code means that the connection was lost, or that a signal ended the command.
          if (typeof code !== 'number') return lost();
          resolve({ code, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr).toString() });
        });
        if (firstLine) channel.write(firstLine);
        source.pipe(channel);
      });
    } catch {
      lost();
    }
  }).finally(() => {
    clearTimeout(timer);
    source.destroy();
  });
}

function collect(stream: Readable, onFlood: () => void): Buffer[] {
  const chunks: Buffer[] = [];
  let bytes = 0;
  stream.on('data', (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= MAX_OUTPUT_BYTES) chunks.push(chunk);
    else onFlood();
  });
  return chunks;
}
