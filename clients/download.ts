import { blocked, fault, isProblem } from '../api/problem.js';
import { digestFrom, digestMismatch, hashFor } from './oci/digest.js';

/**
 * Gives the content from `offset` on. If it breaks after it has given some bytes, with a `fault` or an error that is no
 * `Problem`, it is called again with the offset reached.
 */
export type Download = (
  offset: number,
  signal: AbortSignal,
) => AsyncIterable<Uint8Array> | Promise<AsyncIterable<Uint8Array>>;

const mostBytes = 64 * 2 ** 30;
const leastProgress = { bytes: 128 * 1024, ms: 120_000 };

/** The whole content. The last chunk is held back until the digest is right, so wrong content never arrives complete. */
export async function* verifiedDownload(
  digest: string,
  download: Download,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const hash = hashFor(digest);
  let held: Uint8Array | undefined;
  for await (const chunk of unlessCrawling(resumed(download, signal))) {
    if (chunk.length === 0) continue;
    hash.update(chunk);
    if (held !== undefined) yield held;
    held = chunk;
  }
  const found = digestFrom(hash, digest);
  if (found !== digest) throw digestMismatch('The download', digest, found);
  if (held !== undefined) yield held;
}

/** A server that sends a byte now and then never stalls, and never ends. Time that the reader takes does not count. */
async function* unlessCrawling(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let [bytes, waitedMs, askedAt] = [0, 0, Date.now()];
  for await (const chunk of chunks) {
    bytes += chunk.length;
    waitedMs += Date.now() - askedAt;
    if (bytes >= leastProgress.bytes) [bytes, waitedMs] = [0, 0];
    if (waitedMs > leastProgress.ms) {
      throw fault('DownloadTooSlow', 'The download gave less than 128 KiB in two minutes', {
        fix: 'If this lasts, check the server, the network and the proxy.',
      });
    }
    yield chunk;
    askedAt = Date.now();
  }
}

async function* resumed(download: Download, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  for (let offset = 0; ;) {
    signal.throwIfAborted();
    const resumedAt = offset;
    try {
      for await (const chunk of await download(offset, signal)) {
        signal.throwIfAborted();
        offset += chunk.length;
        if (offset > mostBytes)
          throw blocked('LimitExceeded', 'The download is past the limit of 64 GiB', { fix: 'Check its address.' });
        yield chunk;
      }
      return;
    } catch (error) {
      const passing = !isProblem(error) || (error.facts.kind === 'fault' && error.facts.retryAfterMs === undefined);
      if (offset === resumedAt || !passing) throw error;
    }
  }
}
