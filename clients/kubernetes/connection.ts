import { isDeepStrictEqual } from 'node:util';
import { Agent, ProxyAgent, WebSocket, type Dispatcher } from 'undici';
import { fault, isProblem } from '../../api/problem.js';
import { credentialsOf, type Credentials } from './credentials.js';
import { kubeError } from './errors.js';
import type { KubeContext } from './kubeconfig.js';

export interface KubeRequest {
  /** For errors: the verb and the object, such as `read Secret default/login`. */
  action: string;
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  /** JSON text. */
  body?: string | Buffer;
  contentType?: string;
  accept?: string;
  /** For the whole exchange. Default: 30 s. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

const credentialsLifeMs = 10_000;

/** Keep-alive connections to one API server. */
export class Connection {
  readonly context: KubeContext;
  readonly #origin: string;
  readonly #prefix: string;
  readonly #readCredentials: () => Promise<Credentials>;
  #credentials?: { value: Promise<Credentials>; readAt: number };
  #pool?: { tls: Credentials['tls']; dispatcher: Dispatcher };

  constructor(context: KubeContext) {
    const { origin, pathname } = new URL(context.cluster.server);
    this.context = context;
    this.#origin = origin;
    this.#prefix = pathname.replace(/\/$/, '');
    this.#readCredentials = credentialsOf(context);
  }

  /** The body of a successful answer, as it arrives. Throws a Problem, or the signal's reason. */
  async *stream(request: KubeRequest, onAccepted?: () => void): AsyncGenerator<Buffer> {
    const { action, signal, timeoutMs = 30_000 } = request;
    signal?.throwIfAborted();
    // Not AbortSignal.any(): on Node 20 it leaks on long-lived signals, and can lose a timeout to the garbage collector.
    const deadline = new AbortController();
    const abort = (): void => deadline.abort();
    const timer = setTimeout(abort, timeoutMs);
    signal?.addEventListener('abort', abort);
    try {
      const { statusCode: status, headers, body } = await this.#send(request, deadline.signal);
      if (status >= 300) {
        if (status === 401) this.#credentials = undefined;
        const confidential = /\/secrets(\/|$)/.test(request.path);
        throw kubeError({
          action,
          status,
          body: await body.text(),
          retryAfter: String(headers['retry-after']),
          confidential,
        });
      }
      onAccepted?.();
      yield* body as AsyncIterable<Buffer>;
    } catch (error) {
      signal?.throwIfAborted();
      if (isProblem(error)) throw error;
      const { code, name } = error as NodeJS.ErrnoException;
      const why = deadline.signal.aborted ? `no answer in ${timeoutMs / 1000} s` : (code ?? name);
      throw fault(
        'KubernetesUnreachable',
        `Cannot ${action}: the API server at ${this.#origin} is unreachable (${why})`,
        {
          fix: 'Check that it runs, and the address and certificates in the kubeconfig.',
        },
      );
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }

  /** Opens a WebSocket with the same credentials. The caller closes it. */
  async webSocket(pathAndQuery: string, protocol: string): Promise<WebSocket> {
    const { tls, headers } = await this.#currentCredentials();
    const url = `${this.#origin.replace(/^http/, 'ws')}${this.#prefix}${pathAndQuery}`;
    return new WebSocket(url, { protocols: [protocol], headers, dispatcher: this.#dispatcher(tls) });
  }

  async close(): Promise<void> {
    await this.#pool?.dispatcher.destroy();
  }

  async #send(request: KubeRequest, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const {
      method = 'GET',
      path,
      query = {},
      body,
      contentType = 'application/json',
      accept = 'application/json',
    } = request;
    const { tls, headers } = await this.#currentCredentials();
    const search = new URLSearchParams(
      Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== undefined),
    );
    return this.#dispatcher(tls).request({
      origin: this.#origin,
      path: `${this.#prefix}${path}${search.size > 0 ? `?${search.toString()}` : ''}`,
      method,
      headers: {
        ...headers,
        accept,
        'user-agent': 'slipway',
        ...(body !== undefined && { 'content-type': contentType }),
      },
      body,
      signal,
    });
  }

  #currentCredentials(): Promise<Credentials> {
    if (!this.#credentials || Date.now() - this.#credentials.readAt > credentialsLifeMs) {
      this.#credentials = { value: this.#readCredentials(), readAt: Date.now() };
    }
    return this.#credentials.value;
  }

  #dispatcher(tls: Credentials['tls']): Dispatcher {
    if (this.#pool && (this.#pool.tls === tls || isDeepStrictEqual(this.#pool.tls, tls))) {
      this.#pool.tls = tls;
    } else {
      // Requests in flight finish on the old certificates.
      this.#pool?.dispatcher.close().catch(() => undefined);
      const proxy = this.context.cluster['proxy-url'];
      const options = { keepAliveTimeout: 30_000, headersTimeout: 0, bodyTimeout: 0 };
      const connect = { ...tls, timeout: 5000 };
      const dispatcher = proxy
        ? new ProxyAgent({ ...options, uri: proxy, requestTls: connect })
        : new Agent({ ...options, connect });
      this.#pool = { tls, dispatcher };
    }
    return this.#pool.dispatcher;
  }
}
