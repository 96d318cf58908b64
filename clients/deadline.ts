/**
 * Runs `work` with a signal that aborts after `ms`, with a `TimeoutError`, or when `signal` does. `AbortSignal.any()`
 * will not do: on Node 20 it leaks on long-lived signals, and can lose a timeout to the garbage collector.
 */
export async function withDeadline<T>(
  ms: number,
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = startDeadline(ms, signal);
  try {
    return await work(deadline.signal);
  } finally {
    deadline.clear();
  }
}

/** The same signal, for a generator. The caller must `clear` it. */
export function startDeadline(ms: number, signal: AbortSignal | undefined): { signal: AbortSignal; clear(): void } {
  signal?.throwIfAborted();
  const either = new AbortController();
  const abort = (): void => either.abort(signal?.reason);
  const timer = setTimeout(() => either.abort(new DOMException(`No answer in ${ms / 1000} s`, 'TimeoutError')), ms);
  signal?.addEventListener('abort', abort);
  return {
    signal: either.signal,
    clear() {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    },
  };
}
