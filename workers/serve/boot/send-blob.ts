import type { IncomingMessage, ServerResponse } from 'node:http';
import type { LayerAddress } from '../../../activities/pxe/urls.js';
import { rangeOf } from '../range.js';
import type { BlobReader, Blobs } from './blobs.js';

const stalledAfterMs = 120_000;

export async function sendBlob(
  { method, headers }: IncomingMessage,
  response: ServerResponse,
  { blobs, address, type }: { blobs: Blobs; address: LayerAddress; type: string },
): Promise<void> {
  const etag = `"${address.digest}"`;
  const wanted = (headers['if-range'] ?? etag) === etag ? headers.range : undefined;
  // A part cannot be spoilt by holding back the last byte, so it waits for the check of the whole.
  const blob = await blobs.open(address, { early: wanted === undefined });
  try {
    const range = blob.cached ? rangeOf(wanted, blob.size) : undefined;
    if (range === 'unsatisfiable')
      return void response.writeHead(416, { 'content-range': `bytes */${blob.size}` }).end();
    const { start, end } = range ?? { start: 0, end: blob.size };
    response.writeHead(range ? 206 : 200, {
      'content-type': type,
      'content-length': end - start,
      'accept-ranges': 'bytes',
      etag,
      ...(range && { 'content-range': `bytes ${start}-${end - 1}/${blob.size}` }),
    });
    if (method !== 'HEAD') await copy(blob, start, end, response);
    response.end();
  } finally {
    await blob.close();
  }
}

async function copy(blob: BlobReader, start: number, end: number, response: ServerResponse): Promise<void> {
  let wake: (() => void) | undefined;
  response.setTimeout(stalledAfterMs, () => response.destroy()).once('close', () => wake?.());
  for (let position = start; position < end && !response.destroyed;) {
    const bytes = (await blob.read(position)).subarray(0, end - position);
    position += bytes.length;
    await new Promise<void>((resolve) => {
      wake = resolve;
      response.write(bytes, () => resolve());
    });
  }
}
