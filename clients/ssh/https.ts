import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { connect, type ConnectionOptions } from 'node:tls';
import { fault, messageOf } from '../../api/problem.js';
import type { Session } from './session.js';

export interface LoopbackRequest {
  port: number;
  path: string;
  tls: ConnectionOptions;
  /** Makes it a POST of JSON. */
  body?: object;
}

const DEADLINE_MS = 10_000;

/** Asks a server that listens on the host's own loopback, through the SSH connection. For short answers. */
export async function askLoopback(
  session: Session,
  { port, path, tls, body }: LoopbackRequest,
): Promise<{ status: number; text: string }> {
  const socket = await session.forward(port);
  try {
    return await new Promise((resolve, reject) => {
      const options = {
        path,
        method: body ? 'POST' : 'GET',
        signal: AbortSignal.timeout(DEADLINE_MS),
        createConnection: () => connect({ ...tls, socket }),
      };
      request(options, (response) => {
        text(response).then((answer) => resolve({ status: response.statusCode ?? 0, text: answer }), reject);
      })
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
  } catch (error) {
    throw fault('NoAnswer', `Port ${port} on ${session.where} does not answer (${messageOf(error)})`);
  } finally {
    socket.destroy();
  }
}
