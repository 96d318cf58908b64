import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { fault, isProblem, type Problem } from '../api/problem.js';
import { networkErrorCode } from '../clients/http.js';
import type { TemporalSettings } from './temporal.js';

const timeoutMs = 4000;
const untrusted = /CERT_|_CERT|UNABLE_TO_VERIFY/;

/** The error of a failed connection, with its cause if that can be found. Looking takes up to 8 s. */
export async function diagnosed(error: unknown, settings: TemporalSettings): Promise<unknown> {
  return (isProblem(error, 'TemporalUnreachable') && (await whyUnreachable(settings))) || error;
}

/** gRPC says only that it could not connect. This goes the same way by hand, to find the step that fails. */
async function whyUnreachable({ options }: TemporalSettings): Promise<Problem | undefined> {
  const url = URL.parse(`tcp://${options.address}`);
  if (!url) return undefined;
  const target = { host: url.hostname.replace(/^\[|]$/g, ''), port: Number(url.port || 7233) };
  const because = (cause: string, fix: string): Problem =>
    fault('TemporalUnreachable', `Cannot reach Temporal at ${options.address}: ${cause}`, { fix });

  const closed = await failureOf(connect(target), 'connect');
  if (closed) {
    return because(
      `no connection (${closed})`,
      'Set TEMPORAL_ADDRESS, and check that Temporal runs and that the network lets you through.',
    );
  }

  const tls = typeof options.tls === 'object' && options.tls ? options.tls : {};
  const name = tls.serverNameOverride ?? target.host;
  const bytes = (given?: Uint8Array): Buffer | undefined => given && Buffer.from(given);
  const socket = connectTls({
    ...target,
    servername: isIP(name) ? undefined : name,
    ALPNProtocols: ['h2'],
    ca: bytes(tls.serverRootCACertificate),
    cert: bytes(tls.clientCertPair?.crt),
    key: bytes(tls.clientCertPair?.key),
  });
  // In TLS 1.3 a client certificate is refused after the handshake, so wait for the server's first HTTP/2 frame.
  const failure = await failureOf(socket, 'data');
  const refusesUs = /ALERT_(CERTIFICATE_|BAD_CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)/.test(failure ?? '');

  if (!options.tls && !options.apiKey) {
    const speaksTls = !failure || refusesUs || untrusted.test(failure);
    return speaksTls ? because('it speaks TLS', 'Set TEMPORAL_TLS=true.') : undefined;
  }
  if (!failure) return undefined;
  if (refusesUs) {
    return because(
      `it wants a client certificate that it trusts (${failure})`,
      'Set TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH.',
    );
  }
  if (failure === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return because(`its certificate is not for ${name}`, 'Set TEMPORAL_TLS_SERVER_NAME to a name that it has.');
  if (untrusted.test(failure)) {
    return because(
      `its certificate is not trusted (${failure})`,
      'Set TEMPORAL_TLS_SERVER_CA_CERT_PATH to its CA, or renew it if it has expired.',
    );
  }
  return because(
    `the port is open, but TLS fails (${failure})`,
    'If it speaks no TLS, unset TEMPORAL_API_KEY and the TEMPORAL_TLS variables, which turn TLS on. Else check the client certificate.',
  );
}

/** The code of the error that comes in place of the event, if one does. */
async function failureOf(socket: Socket, event: string): Promise<string | undefined> {
  const signal = AbortSignal.timeout(timeoutMs);
  socket.on('end', () => socket.destroy(Object.assign(new Error('closed'), { code: 'ECONNRESET' })));
  try {
    await once(socket, event, { signal });
    return undefined;
  } catch (error) {
    return signal.aborted ? 'ETIMEDOUT' : networkErrorCode(error);
  } finally {
    socket.on('error', () => undefined).destroy();
  }
}
