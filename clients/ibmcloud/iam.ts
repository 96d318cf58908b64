import { IamTokenManager } from 'ibm-cloud-sdk-core';
import { z } from 'zod';
import { blocked } from '../../api/problem.js';
import type { Adapter } from './adapter.js';
import { hasStatus, problemOf } from './errors.js';

const claims = z.object({ account: z.object({ bss: z.string() }) });

/** Trades the API key for tokens. The SDK keeps one and renews it in time. */
export class Iam {
  readonly #options: { apikey: string; url: string; adapter: Adapter };
  #manager: IamTokenManager;
  #latest?: string;

  constructor(options: { apikey: string; url: string; adapter: Adapter }) {
    this.#options = options;
    this.#manager = new IamTokenManager(options);
  }

  async token(): Promise<string> {
    const { apikey, url } = this.#options;
    try {
      return (this.#latest = String(await this.#manager.getToken()));
    } catch (error) {
      const problem = problemOf(error, {
        action: 'sign in to IBM Cloud',
        url,
        secrets: [apikey, encodeURIComponent(apikey)],
      });
      if (!hasStatus(problem, 400, 401, 403)) throw problem;
      throw blocked('InvalidApiKey', problem.facts.message, {
        fix: "Set the worker's IC_API_KEY to a valid API key, restart it, and run the command again.",
      });
    }
  }

  /** The SDK would go on using a token that was refused. Requests that were refused together share the next one. */
  forget(token: string): void {
    if (token !== this.#latest) return;
    this.#latest = undefined;
    this.#manager = new IamTokenManager(this.#options);
  }

  async accountId(): Promise<string> {
    const [, payload = ''] = (await this.token()).split('.');
    const id = claims.safeParse(JSON.parse(Buffer.from(payload, 'base64url').toString())).data?.account.bss;
    if (id) return id;
    throw blocked('InvalidApiKey', 'The API key belongs to no account', {
      fix: "Set the worker's IC_API_KEY to a key of the cluster's account.",
    });
  }
}
