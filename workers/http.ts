import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import { blocked, messageOf } from '../api/problem.js';
import type { Address } from './flags/flag.js';

export interface Listener {
  /** `HOST:PORT`, with the port that was really taken. */
  address: string;
  /** Lets answers in flight end, for a while. */
  close(): Promise<void>;
}

export type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

export async function listen(
  { host = '', port }: Address,
  flag: string,
  handle: Handler,
  log: Logger,
): Promise<Listener> {
  const server = createServer((request, response) => {
    handle(request, response).catch((error: unknown) => {
      log.warn({ error: messageOf(error) }, 'A request could not be answered');
      if (response.headersSent) response.destroy();
      else response.writeHead(500).end();
    });
  });
  try {
    await once(server.listen(port, host || undefined), 'listening');
  } catch (error) {
    throw blocked('CannotListen', `Cannot listen on ${host}:${port} (${(error as NodeJS.ErrnoException).code})`, {
      fix: `Choose another address with ${flag}.`,
    });
  }
  return {
    address: `${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const cutOff = setTimeout(() => server.closeAllConnections(), 10_000);
      await new Promise((resolve) => server.close(resolve));
      clearTimeout(cutOff);
    },
  };
}
