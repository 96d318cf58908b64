/** HTTP to a registry, its token service and its storage: redirects, short retries and the meaning of failures. */
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request, type Dispatcher } from 'undici';
import { fault, isProblem, waiting, type Problem } from '../../api/problem.js';
import { createDispatcher, networkErrorCode, type HttpOptions } from '../http.js';

export interface TransportOptions extends HttpOptions {
  /** How long a reply's headers may take. Its body gets as long, and a second more for each 16 KiB. Default: 60 s. */
  deadlineMs?: number | undefined;
}

export interface Request {
  url: URL;
  method: 'GET' | 'HEAD' | 'POST';
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal | undefined;
}

export interface Response extends Pick<Dispatcher.ResponseData, 'statusCode' | 'headers' | 'body'> {
  /** The host that answered. Its URL may be signed, so that is not kept. */
  host: string;
  /** Whether a redirect led to another scheme, host or port. */
  foreign: boolean;
  deadlineMs: number;
}

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const MAX_REDIRECTS = 10;
const SLOWEST_BYTES_PER_MS = 16;
const RETRY_DELAYS_MS = [100, 400];
/** A longer `Retry-After` goes to the caller, who can wait without holding anything. */
const LONGEST_WAIT_MS = 2000;
const LONGEST_RETRY_AFTER_MS = 6 * 3_600_000;

export class Transport {
  readonly #dispatcher: Dispatcher;
  readonly #deadlineMs: number;

  constructor(options: TransportOptions, { anyCertificate = false } = {}) {
    this.#deadlineMs = options.deadlineMs ?? 60_000;
    this.#dispatcher = anyCertificate
      ? new Agent({ connect: { rejectUnauthorized: false }, bodyTimeout: options.stallTimeoutMs ?? 30_000 })
      : createDispatcher(options);
  }

  /** Gives any answer that is no redirect and no passing fault. The caller reads or discards its body. */
  async send(first: Request): Promise<Response> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.#follow(first);
      } catch (error) {
        const delayMs = RETRY_DELAYS_MS[attempt];
        if (!isProblem(error) || error.facts.kind !== 'fault' || delayMs === undefined) throw error;
        const waitMs = Math.max(delayMs * (1 + Math.random() / 2), error.facts.retryAfterMs ?? 0);
        if (waitMs > LONGEST_WAIT_MS || error.facts.reason === 'RegistryTimeout') throw error;
        await sleep(waitMs, undefined, { signal: first.signal }).catch(() => first.signal?.throwIfAborted());
      }
    }
  }

  async close(): Promise<void> {
    await this.#dispatcher.destroy();
  }

  async #follow(first: Request): Promise<Response> {
    let next = first;
    let foreign = false;
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const response = { ...(await this.#sendOnce(next)), host: next.url.host, foreign, deadlineMs: this.#deadlineMs };
      const { statusCode } = response;
      if (statusCode === 501 && next.method === 'HEAD') return response;
      if (statusCode === 408 || statusCode === 429 || statusCode >= 500) throw await busy(response);
      if (!REDIRECTS.has(statusCode)) return response;
      discard(response);
      const url = redirectTarget(next.url, response);
      foreign ||= url.origin !== first.url.origin;
      const { authorization: _credentials, ...anonymous } = first.headers;
      next = foreign ? { url, method: first.method, headers: anonymous, signal: first.signal } : { ...first, url };
    }
    throw badAnswer(first.url.host, `redirects more than ${MAX_REDIRECTS} times`);
  }

  async #sendOnce({ url, headers, signal, ...rest }: Request): Promise<Dispatcher.ResponseData> {
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), this.#deadlineMs);
    try {
      return await request(url, {
        ...rest,
        signal: signal ? AbortSignal.any([signal, late.signal]) : late.signal,
        headers: { 'user-agent': 'slipway', 'accept-encoding': 'identity', ...headers },
        dispatcher: this.#dispatcher,
      });
    } catch (error) {
      signal?.throwIfAborted();
      throw late.signal.aborted ? tooSlow(url.host) : networkProblem(url.host, error);
    } finally {
      clearTimeout(timer);
    }
  }
}

function redirectTarget(from: URL, response: Response): URL {
  const location = header(response, 'location');
  if (location === undefined || !URL.canParse(location, from.href)) throw badAnswer(from.host, 'redirects nowhere');
  const url = new URL(location, from);
  if (url.protocol === 'https:' || url.protocol === from.protocol) return url;
  throw badAnswer(from.host, 'redirects to an address that is not HTTPS');
}

export function header(response: Response, name: string): string | undefined {
  return [response.headers[name]].flat()[0];
}

/** Frees the connection without waiting for a body, whose announced length may be wrong. */
export function discard(response: Response): void {
  response.body.dump({ limit: 2 ** 17, signal: AbortSignal.timeout(response.deadlineMs) }).catch(() => undefined);
}

/** Only the time spent waiting for the server counts towards the deadline. */
export async function* bodyOf(response: Response, signal?: AbortSignal): AsyncGenerator<Buffer> {
  let leftMs = response.deadlineMs;
  let askedAt = performance.now();
  try {
    for await (const chunk of response.body as AsyncIterable<Buffer>) {
      leftMs += chunk.length / SLOWEST_BYTES_PER_MS - (performance.now() - askedAt);
      if (leftMs < 0) throw tooSlow(response.host);
      yield chunk;
      askedAt = performance.now();
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw isProblem(error) ? error : networkProblem(response.host, error);
  }
}

/** The body, or nothing if it is longer than `maxBytes`. */
export async function readBody(
  response: Response,
  maxBytes: number,
  signal?: AbortSignal,
): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bodyOf(response, signal)) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Such as `404 MANIFEST_UNKNOWN`. A server's free text is left out: it may repeat the request's credentials. */
export async function describeStatus(response: Response): Promise<string> {
  const body = await readBody(response, 2 ** 16).catch(() => undefined);
  const code = /"code"\s*:\s*"([A-Z_]{1,40})"/.exec(body?.toString() ?? '')?.[1];
  return code === undefined ? String(response.statusCode) : `${response.statusCode} ${code}`;
}

export function badAnswer(host: string, cause: string): Problem {
  return waiting('RegistryMisbehaves', `${host} ${cause}`, {
    fix: 'Check that the image names an OCI registry, and any proxy in front of it.',
  });
}

/** With a time to wait, a download that trickles is not resumed at once. */
function tooSlow(host: string): Problem {
  return fault('RegistryTimeout', `${host} answers too slowly`, {
    fix: 'If it lasts, check the registry, the network and any proxy.',
    retryAfterMs: 1000,
  });
}

async function busy(response: Response): Promise<Problem> {
  const limited = response.statusCode === 429;
  const message = `${response.host} answered ${await describeStatus(response)}`;
  return fault(limited ? 'RegistryRateLimit' : 'RegistryUnavailable', message, {
    fix: limited
      ? 'If it lasts, poll less often or use credentials with a higher limit.'
      : 'If it lasts, check the registry.',
    retryAfterMs: parseRetryAfter(header(response, 'retry-after')),
  });
}

function parseRetryAfter(value = ''): number | undefined {
  const waitMs = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return waitMs > 0 ? Math.min(waitMs, LONGEST_RETRY_AFTER_MS) : undefined;
}

function networkProblem(host: string, error: unknown): Problem {
  const code = networkErrorCode(error);
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    return waiting('RegistryUntrusted', `The certificate of ${host} is not trusted (${code})`, {
      fix: "Mend the certificate, or give the worker the registry's CA file, for example in NODE_EXTRA_CA_CERTS.",
    });
  }
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG|EPROTO/.test(code)) {
    return waiting('RegistryNotHttps', `${host} does not speak HTTPS (${code})`, {
      fix: 'If it is meant to use plain HTTP, list it in --plain-http-registries.',
    });
  }
  const fix = 'If it lasts, check the address, the network, HTTPS_PROXY and NO_PROXY.';
  if (/TIME_?D?OUT/.test(code)) return fault('RegistryTimeout', `${host} does not answer in time (${code})`, { fix });
  return fault('RegistryUnavailable', `The connection to ${host} failed (${code})`, { fix });
}
