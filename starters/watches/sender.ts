import { setTimeout as sleep } from 'node:timers/promises';
import { delayMs } from '../../api/backoff.js';

const backoff = { initialMs: 250, factor: 2, maxMs: 5000 };

/**
 * Gets calls through to Temporal. Each key has at most one call in flight and one pending, the total in flight is
 * bounded, and a call is repeated until it is accepted.
 */
export class Sender {
  readonly #pending = new Map<string, () => Promise<unknown>>();
  readonly #inFlight = new Set<string>();
  readonly #signal: AbortSignal;
  readonly #onError: (key: string, error: unknown) => void;
  readonly #most: number;
  #failures = 0;

  constructor(signal: AbortSignal, onError: (key: string, error: unknown) => void, most = 8) {
    this.#signal = signal;
    this.#onError = onError;
    this.#most = most;
  }

  /** Replaces the key's pending call, if it has one. */
  send(key: string, call: () => Promise<unknown>): void {
    this.#pending.set(key, call);
    this.#next();
  }

  #next(): void {
    for (const [key, call] of this.#pending) {
      if (this.#inFlight.size >= this.#most || this.#signal.aborted) return;
      if (this.#inFlight.has(key)) continue;
      this.#pending.delete(key);
      this.#inFlight.add(key);
      void this.#deliver(key, call);
    }
  }

  async #deliver(key: string, call: () => Promise<unknown>): Promise<void> {
    try {
      await call();
      this.#failures = 0;
    } catch (error) {
      if (!this.#signal.aborted) this.#onError(key, error);
      await sleep(delayMs(backoff, ++this.#failures), undefined, { ref: false });
      // To the back of the line: one call that keeps failing must not hold up the others.
      if (!this.#pending.has(key)) this.#pending.set(key, call);
    }
    this.#inFlight.delete(key);
    this.#next();
  }
}
