import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { connect, type ConnectionOptions } from 'node:tls';
import { fault, messageOf } from '../../api/problem.js';
import type { Session } from './session.js';

const MAX_ANSWER_BYTES = 2 ** 20;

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
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > MAX_ANSWER_BYTES) throw new Error('what it sends is past the limit of 1 MiB');
      chunks.push(chunk);
    }
  } catch (error) {
    throw silence(session, given, error);
  }
  return { status: response.statusCode ?? 0, text: Buffer.concat(chunks).toString() };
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
