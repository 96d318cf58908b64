interface Call<T> {
  result: Promise<T>;
  abort: AbortController;
  callers: number;
}

/** Lets concurrent callers with the same key share one piece of work, which is cancelled when the last has left. */
export class SharedCalls<T> {
  readonly #calls = new Map<string, Call<T>>();

  async run(key: string, work: (signal: AbortSignal) => Promise<T>, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const call = this.#calls.get(key) ?? this.#start(key, work);
    call.callers++;
    let leave = (): void => undefined;
    try {
      return await new Promise<T>((resolve, reject) => {
        leave = (): void => reject(signal?.reason);
        signal?.addEventListener('abort', leave);
        call.result.then(resolve, reject);
      });
    } finally {
      signal?.removeEventListener('abort', leave);
      if (--call.callers === 0) {
        this.#calls.delete(key);
        call.abort.abort();
      }
    }
  }

  #start(key: string, work: (signal: AbortSignal) => Promise<T>): Call<T> {
    const abort = new AbortController();
    const call = { result: work(abort.signal), abort, callers: 0 };
    this.#calls.set(key, call);
    return call;
  }
}
