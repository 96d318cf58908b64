/** All hosts behind a bastion share one connection to it, so its sshd sees one login however many there are. */
import type { Duplex } from 'node:stream';
import type { Client } from 'ssh2';

const IDLE_MS = 30_000;

interface Shared {
  client: Promise<Client>;
  users: number;
  idle?: NodeJS.Timeout;
}

const connections = new Map<string, Shared>();

/** `id` must differ with anything in the bastion's login. No single host's signal may end `logIn`. */
export async function tunnel(id: string, logIn: () => Promise<Client>, host: string, port: number): Promise<Duplex> {
  const shared = connections.get(id) ?? { client: logIn(), users: 0 };
  const forget = (): boolean => connections.get(id) === shared && connections.delete(id);
  if (!connections.has(id)) {
    connections.set(id, shared);
    shared.client.then((client) => client.on('error', forget).on('end', forget).on('close', forget), forget);
  }
  clearTimeout(shared.idle);
  shared.users++;
  const client = await shared.client;
  const release = (): void => {
    if (--shared.users === 0) shared.idle = setTimeout(() => (forget(), client.end()), IDLE_MS).unref();
  };
  try {
    const channel = await new Promise<Duplex>((resolve, reject) => {
      client.forwardOut('127.0.0.1', 0, host, port, (error, opened) => (error ? reject(error) : resolve(opened)));
    });
    return channel.once('close', release);
  } catch (error) {
    release();
    throw error;
  }
}
