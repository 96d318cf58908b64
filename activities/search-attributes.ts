import { isGrpcServiceError, type Client, type Connection } from '@temporalio/client';
import { searchAttributeNames } from '../api/runs.js';

export const grpc = { invalidArgument: 3, alreadyExists: 6, permissionDenied: 7, unimplemented: 12 };
const keyword = 2;
const names = Object.values(searchAttributeNames);
const timeoutMs = 3000;
/** How long an operator service that has failed is left alone. */
const restMs = 60_000;
/** How long it may fail, while the rest of Temporal answers, before that is believed. */
const patienceMs = 20_000;
const refusals = [grpc.invalidArgument, grpc.permissionDenied, grpc.unimplemented];

/** Knows whether a namespace has slipway's search attributes. Runs work without them, so it never fails. */
export class SearchAttributes {
  readonly #client: Client;
  #known?: Promise<boolean | undefined>;
  #restsUntil = 0;
  #failsSince?: number;

  constructor(client: Client) {
    this.#client = client;
  }

  /** They are registered if they are missing and we may. Undefined while Temporal has a passing fault. */
  exist({ refresh = false } = {}): Promise<boolean | undefined> {
    if (refresh && Date.now() >= this.#restsUntil) this.forget();
    return (this.#known ??= this.#soon(() => this.#register()).catch((error: unknown) => this.#withoutOperator(error)));
  }

  forget(): void {
    this.#known = undefined;
  }

  async #register(): Promise<boolean> {
    const { namespace } = this.#client.options;
    const { operatorService } = this.#client.connection as Connection;
    const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
    const missing = names.filter((name) => !(name in customAttributes));
    if (missing.length > 0) {
      const searchAttributes = Object.fromEntries(missing.map((name) => [name, keyword]));
      await operatorService.addSearchAttributes({ namespace, searchAttributes }).catch((error: unknown) => {
        if (!hasCode(error, grpc.alreadyExists)) throw error;
      });
    }
    this.#failsSince = undefined;
    // One of another type would fail every workflow task that sets it.
    return names.every((name) => missing.includes(name) || Number(customAttributes[name]) === keyword);
  }

  /** As on Temporal Cloud. A query is refused if it names an attribute that is unknown, or is no Keyword. */
  async #withoutOperator(cause: unknown): Promise<boolean | undefined> {
    const query = names.map((name) => `${name} STARTS_WITH '-'`).join(' AND ');
    try {
      await this.#soon(() => this.#client.workflow.count(query));
      this.#restsUntil = Date.now() + restMs;
      return true;
    } catch (error) {
      if (!hasCode(error, ...refusals)) return undefined;
      this.#failsSince ??= Date.now();
      if (!hasCode(cause, ...refusals) && Date.now() < this.#failsSince + patienceMs) return undefined;
      this.#restsUntil = Date.now() + restMs;
      return false;
    }
  }

  #soon<T>(call: () => Promise<T>): Promise<T> {
    return this.#client.withDeadline(Date.now() + timeoutMs, call);
  }
}

export function hasCode(error: unknown, ...codes: number[]): boolean {
  if (isGrpcServiceError(error)) return codes.includes(error.code);
  return error instanceof Error && hasCode(error.cause, ...codes);
}
