/** One request on one connection. Nothing is sent until the certificate has been checked. */
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { request, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls, TLSSocket } from 'node:tls';
import pLimit, { type LimitFunction } from 'p-limit';
import { blocked, fault, isProblem, waiting } from '../../api/problem.js';
import { networkErrorCode } from '../http.js';

/** PEM certificates, or the SHA-256 fingerprint of the BMC's own. Only a plain HTTP address goes with `none`. */
export type Trust = { ca: string } | { fingerprint: string } | 'none';

export interface Link {
  origin: string;
  signal?: AbortSignal;
  /** For each request, from connecting to the reply's last byte. Default: 60 s. */
  timeoutMs?: number;
}

export interface Request {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  headers?: Record<string, string>;
  body?: object;
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  /** Undefined unless it is JSON. */
  body: unknown;
}

const maxReplyBytes = 2 * 2 ** 20;
const turns = new Map<string, LimitFunction>();

/** The fingerprint of the certificate that the BMC shows. Sends no request. */
export function readFingerprint(link: Link): Promise<string> {
  return connected(link, undefined, (socket) => Promise.resolve(fingerprintOf(socket)));
}

export function exchange(link: Link, trust: Trust, { method, path, headers, body }: Request): Promise<Reply> {
  const ca = typeof trust === 'object' && 'ca' in trust ? checkedCa(trust.ca, link.origin) : undefined;
  return connected(link, ca, async (socket) => {
    checkPeer(socket, trust, link.origin);
    const outgoing = request({
      createConnection: () => socket,
      method,
      path,
      headers: { host: new URL(link.origin).host, ...(body && { 'content-type': 'application/json' }), ...headers },
    });
    outgoing.on('error', () => undefined).end(body && JSON.stringify(body));
    const [incoming] = (await once(outgoing, 'response')) as [IncomingMessage];
    return { status: incoming.statusCode ?? 0, headers: incoming.headers, body: await jsonOf(incoming, link.origin) };
  });
}

/** BMCs are small computers: this process has one connection at a time to each. */
function connected<T>(link: Link, ca: string | undefined, use: (socket: Socket) => Promise<T>): Promise<T> {
  const { origin, signal, timeoutMs = 60_000 } = link;
  const turn = turns.get(origin) ?? pLimit(1);
  turns.set(origin, turn);
  return turn(async () => {
    signal?.throwIfAborted();
    const socket = open(new URL(origin), ca).on('error', () => undefined);
    const end = (): void => void socket.destroy(Object.assign(new Error('no reply in time'), { code: 'ETIMEDOUT' }));
    const deadline = setTimeout(end, timeoutMs);
    signal?.addEventListener('abort', end);
    try {
      await once(socket, socket instanceof TLSSocket ? 'secureConnect' : 'connect');
      return await use(socket);
    } catch (error) {
      signal?.throwIfAborted();
      if (isProblem(error)) throw error;
      throw fault('BmcUnreachable', `The BMC ${origin} did not answer (${networkErrorCode(socket.errored ?? error)})`, {
        fix: 'If it lasts, check the address and the route from the worker to it.',
      });
    } finally {
      clearTimeout(deadline);
      signal?.removeEventListener('abort', end);
      socket.destroy();
    }
  });
}

function open({ protocol, hostname, port }: URL, ca: string | undefined): Socket {
  const host = hostname.replace(/^\[|\]$/g, '');
  if (protocol === 'http:') return connect({ host, port: Number(port || 80) });
  // `checkPeer` decides, because Node has no way to accept a self-signed certificate by its fingerprint.
  const tls = { ca: ca ?? [], rejectUnauthorized: false, servername: isIP(host) ? undefined : host };
  return connectTls({ host, port: Number(port || 443), ...tls });
}

function checkPeer(socket: Socket, trust: Trust, origin: string): void {
  if (!(socket instanceof TLSSocket) || trust === 'none') {
    if (!(socket instanceof TLSSocket) && trust === 'none') return;
    throw blocked('BmcCertificateUntrusted', `The certificate of the BMC ${origin} cannot be checked`, {
      fix: 'Use an https address, with a CA or a fingerprint.',
    });
  }
  if ('ca' in trust) {
    if (socket.authorized) return;
    const cause = String(socket.authorizationError);
    throw waiting('BmcCertificateUntrusted', `The CA does not vouch for the BMC ${origin} (${cause})`, {
      fix: 'Correct ca.crt, or use the name or address that the certificate is for.',
    });
  }
  const digits = (text: string): string => text.toLowerCase().replace(/^sha256|[:\s]/g, '');
  const shown = fingerprintOf(socket);
  if (digits(shown) === digits(trust.fingerprint)) return;
  throw waiting('BmcCertificateChanged', `The BMC ${origin} shows another certificate than the pinned one: ${shown}`, {
    fix: 'If the BMC has a new certificate, compare its SHA-256 fingerprint and put it in bmc.fingerprint, or give its CA as ca.crt.',
  });
}

function fingerprintOf(socket: Socket): string {
  if (socket instanceof TLSSocket) return socket.getPeerCertificate().fingerprint256;
  throw blocked('InvalidBmcAddress', 'A BMC on plain HTTP has no certificate', { fix: 'Use an https address.' });
}

/** TLS would take any other text for an empty list. */
function checkedCa(ca: string, origin: string): string {
  try {
    const certificates = ca.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [''];
    return certificates.map((pem) => new X509Certificate(pem).toString()).join('');
  } catch {
    throw waiting('InvalidCaFile', `The CA for the BMC ${origin} holds no certificate`, { fix: 'Give it as PEM.' });
  }
}

async function jsonOf(incoming: AsyncIterable<Buffer>, origin: string): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of incoming) {
    chunks.push(chunk);
    if ((bytes += chunk.length) > maxReplyBytes)
      throw waiting('BmcAnswerInvalid', `The BMC ${origin} sent more than 2 MiB`, { fix: 'Check the address.' });
  }
  try {
    return JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)));
  } catch {
    return undefined;
  }
}
