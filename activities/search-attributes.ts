import { isGrpcServiceError, type Client, type Connection } from '@temporalio/client';
import { searchAttributeNames } from '../api/runs.js';

export const grpc = { invalidArgument: 3, alreadyExists: 6, permissionDenied: 7, unimplemented: 12 };
const keyword = 2;
const names = Object.values(searchAttributeNames);
const timeoutMs = 3000;
/** How long an operator service that has failed is left alone. */
const restMs = 60_000;

/** Knows whether a namespace has slipway's search attributes. Runs work without them, so it never fails. */
export class SearchAttributes {
  readonly #client: Client;
  #known?: Promise<boolean>;
  #restsUntil = 0;

  constructor(client: Client) {
    this.#client = client;
  }

  /** They are registered if they are missing and we may. */
  exist({ refresh = false } = {}): Promise<boolean> {
    if (refresh && Date.now() >= this.#restsUntil) this.forget();
    return (this.#known ??= this.#soon(() => this.#register()).catch(() => this.#withoutOperator()));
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
    // One of another type would fail every workflow task that sets it.
    return names.every((name) => missing.includes(name) || Number(customAttributes[name]) === keyword);
  }

  /** As on Temporal Cloud. A query is refused if it names an attribute that is unknown, or is no Keyword. */
  async #withoutOperator(): Promise<boolean> {
    const query = names.map((name) => `${name} STARTS_WITH '-'`).join(' AND ');
    try {
      await this.#soon(() => this.#client.workflow.count(query));
      this.#restsUntil = Date.now() + restMs;
      return true;
    } catch (error) {
      if (hasCode(error, grpc.invalidArgument, grpc.permissionDenied, grpc.unimplemented))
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
