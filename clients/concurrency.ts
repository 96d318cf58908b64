/**
 * Calls `work` for each item, at most `most` at once, and takes an item only when a place is free. After a failure it
 * takes no more, and throws once the calls in flight have ended, so that nothing runs on behind the caller's back.
 */
export async function forEachAtOnce<T>(
  items: Iterable<T> | AsyncIterable<T>,
  most: number | (() => number),
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const running = new Set<Promise<unknown>>();
  const errors: unknown[] = [];
  let onFree: (() => void) | undefined;
  try {
    for await (const item of items) {
      const call: Promise<unknown> = work(item)
        .catch((error: unknown) => errors.push(error))
        .finally(() => {
          running.delete(call);
          onFree?.();
        });
      running.add(call);
      if (running.size >= (typeof most === 'number' ? most : most()))
        await new Promise<void>((resolve) => (onFree = resolve));
      if (errors.length > 0) break;
    }
  } finally {
    await Promise.all(running);
  }
  if (errors.length > 0) throw errors[0];
}
