import type { IncomingMessage } from 'node:http';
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

/** Asks a server that listens on the host's own loopback, through the SSH connection. For short answers. */
export async function askLoopback(session: Session, given: LoopbackRequest): Promise<{ status: number; text: string }> {
  const response = await openLoopback(session, given, 10_000);
  const answer = await text(response).catch((error: unknown) => Promise.reject(silence(session, given, error)));
  return { status: response.statusCode ?? 0, text: answer };
}

/** The same, for an answer that the caller reads to its end. The deadline holds for all of it. */
export async function openLoopback(
  session: Session,
  given: LoopbackRequest,
  deadlineMs: number,
): Promise<IncomingMessage> {
  const { port, path, tls, body } = given;
  const socket = await session.forward(port);
  return new Promise((resolve, reject) => {
    const options = { path, method: body ? 'POST' : 'GET', createConnection: () => connect({ ...tls, socket }) };
    const sent = request(options, resolve);
    const timer = setTimeout(() => sent.destroy(new Error('timed out')), deadlineMs).unref();
    sent
      .on('error', (error) => reject(silence(session, given, error)))
      .on('close', () => {
        clearTimeout(timer);
        socket.destroy();
      })
      .end(body && JSON.stringify(body));
  });
}

function silence({ where }: Session, { port }: LoopbackRequest, error: unknown): Error {
  return fault('NoAnswer', `Port ${port} on ${where} does not answer (${messageOf(error)})`);
}
