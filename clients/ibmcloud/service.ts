import { BaseService, NoAuthAuthenticator } from 'ibm-cloud-sdk-core';
import type { z } from 'zod';
import { fault } from '../../api/problem.js';
import type { Adapter } from './adapter.js';
import { hasStatus, problemOf, unlessGone } from './errors.js';
import type { Iam } from './iam.js';

export interface Call {
  /** The verb and the object, for errors. */
  action: string;
  /** Its segments. Each is percent-encoded. */
  path: string[];
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
  body?: object;
}

/** The SDK keeps `createRequest` for subclasses. Its retries stay off, because they repeat POSTs. */
export class Sdk extends BaseService {
  constructor(adapter: Adapter) {
    super({ authenticator: new NoAuthAuthenticator(), adapter });
  }

  async send(options: object, defaultOptions: object): Promise<unknown> {
    return ((await this.createRequest({ options, defaultOptions })) as { result: unknown }).result;
  }
}

export interface ServiceOptions {
  sdk: Sdk;
  iam: Iam;
  url: string;
  /** Sent with every request. */
  query?: Record<string, string>;
  signal: AbortSignal;
}

/** Requests to one service. Every failure is a Problem. */
export class Service {
  readonly #options: ServiceOptions;

  constructor(options: ServiceOptions) {
    this.#options = options;
  }

  async get<T>(schema: z.ZodType<T>, call: Call): Promise<T> {
    const parsed = schema.safeParse(await this.#send('GET', call));
    if (parsed.success) return parsed.data;
    // Read as an empty list, such an answer would cause a second create, or pass for "already deleted".
    throw fault(
      'UnexpectedAnswer',
      `Cannot ${call.action}: the answer of ${new URL(this.#options.url).host} has an unknown form`,
      {
        fix: 'If this lasts, check the endpoint and any proxy on the way.',
      },
    );
  }

  async post(call: Call): Promise<void> {
    await this.#send('POST', call);
  }

  async put(call: Call): Promise<void> {
    await this.#send('PUT', call);
  }

  async delete(call: Call): Promise<void> {
    await unlessGone(this.#send('DELETE', call));
  }

  async #send(method: string, call: Call, isRepeat = false): Promise<unknown> {
    const { sdk, iam, url, query, signal } = this.#options;
    const token = await iam.token();
    signal.throwIfAborted();
    const headers = {
      ...call.headers,
      Authorization: `Bearer ${token}`,
      Accept: 'application/json',
      ...(call.body && { 'Content-Type': 'application/json' }),
    };
    try {
      return await sdk.send(
        {
          method,
          url: `/${call.path.map(encodeURIComponent).join('/')}`,
          qs: { ...query, ...call.query },
          body: call.body,
        },
        // A write is seen through to its answer. Abandoned, it could land after the destroy that cancelled it.
        { serviceUrl: url, headers, axiosOptions: method === 'GET' ? { signal } : {} },
      );
    } catch (error) {
      signal.throwIfAborted();
      const problem = problemOf(error, { action: call.action, url, secrets: [token] });
      if (isRepeat || !hasStatus(problem, 401)) throw problem;
      iam.forget(token);
      return this.#send(method, call, true);
    }
  }
}
