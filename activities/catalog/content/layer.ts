/** Reads the entries of one layer. Nothing is written to disk, so no name or link in it can reach our file system. */
import type { FileHandle } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { createGunzip } from 'node:zlib';
import { Decompress } from 'fzstd';
import { extract } from 'tar-stream';
import { blocked, fault, isProblem, messageOf, type Problem } from '../../../api/problem.js';
import { chunksOf } from '../../../clients/cache.js';

export interface Layer {
  digest: string;
  file: FileHandle;
}

export interface LayerEntry {
  /** Its place in the archive, from 0. */
  position: number;
  name: string;
  type: string;
  linkTarget: string;
  size: number;
  /** Readable until the next entry is asked for. */
  bytes: AsyncIterable<Buffer>;
}

/** Four bytes of zstd can stand for 128 KiB, so this much input unpacks to at most 32 MiB. */
const ZSTD_STEP_BYTES = 1024;
/** The largest window that the zstd program accepts without being asked. */
const ZSTD_MAX_WINDOW_BYTES = 2 ** 27;

/** `onBytes` hears of all unpacked bytes, and may throw a `Problem` to stop. */
export async function* readLayer(
  layer: Layer,
  onBytes: (count: number) => void,
  signal?: AbortSignal,
): AsyncGenerator<LayerEntry> {
  const archive = extract();
  let failure: unknown;
  async function* counted(): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of await unpack(layer.file)) {
        signal?.throwIfAborted();
        onBytes(chunk.length);
        yield chunk;
      }
    } catch (error) {
      failure = error;
      throw error;
    }
  }
  // An entry's stream only says that it was destroyed, not why.
  async function* explained<T>(items: AsyncIterable<T>): AsyncGenerator<T> {
    try {
      yield* items;
    } catch (error) {
      signal?.throwIfAborted();
      throw layerProblem(layer, failure ?? error);
    }
  }

  const source = Readable.from(counted(), { objectMode: false });
  source.on('error', (error) => archive.destroy(error));
  source.pipe(archive as unknown as NodeJS.WritableStream);
  try {
    let position = 0;
    for await (const entry of explained(archive)) {
      const { name, type, linkname, size } = entry.header;
      entry.on('error', () => undefined);
      const bytes = explained(entry as AsyncIterable<Buffer>);
      yield { position: position++, name, type: type ?? '', linkTarget: linkname ?? '', size: size ?? 0, bytes };
      entry.resume();
    }
  } finally {
    source.destroy();
    archive.destroy();
  }
}

/** Media types are often wrong about compression, so the first bytes decide. */
async function unpack(file: FileHandle): Promise<AsyncIterable<Buffer>> {
  const { buffer: head } = await file.read({ buffer: Buffer.alloc(16), position: 0 });
  const magic = head.toString('hex', 0, 4);
  if (magic.startsWith('1f8b')) {
    // Errors reach the reader through the last stream.
    return pipeline(Readable.from(chunksOf(file)), createGunzip({ chunkSize: 2 ** 18 }), () => undefined);
  }
  if (magic === '28b52ffd' && zstdWindowBytes(head) > ZSTD_MAX_WINDOW_BYTES) {
    throw new Error('its zstd window is larger than 128 MiB');
  }
  return /^(28b52ffd|5.2a4d18)/.test(magic) ? unzstd(chunksOf(file)) : chunksOf(file);
}

/** RFC 8878, section 3.1.1.1. A frame of a single segment has its content's size for a window. */
function zstdWindowBytes(head: Buffer): number {
  const flags = head.readUInt8(4);
  if ((flags & 0x20) === 0) return 2 ** (10 + (head.readUInt8(5) >> 3));
  const sizeAt = 5 + ((1 << (flags & 3)) >> 1);
  const sizeBytes = 1 << (flags >> 6);
  return head.readUIntLE(sizeAt, Math.min(sizeBytes, 6));
}

async function* unzstd(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const blocks: Buffer[] = [];
  const decoder = new Decompress((block) => {
    if (block.length > 0) blocks.push(Buffer.from(block));
  });
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += ZSTD_STEP_BYTES) {
      decoder.push(chunk.subarray(at, at + ZSTD_STEP_BYTES));
      if (blocks.length === 0) continue;
      yield* blocks.splice(0);
      await nextTurn();
    }
  }
  decoder.push(new Uint8Array(0), true);
  yield* blocks;
}

function layerProblem({ digest }: Layer, error: unknown): Problem {
  if (isProblem(error)) return error;
  if (error instanceof Error && 'syscall' in error) {
    return fault('CacheUnavailable', `Cannot read the layer ${digest} from the cache: ${error.message}`, {
      fix: 'If it lasts, check the disk under --cache-dir.',
    });
  }
  return invalidLayer(digest, messageOf(error));
}

export function invalidLayer(digest: string, cause: string): Problem {
  return blocked('InvalidLayer', `The layer ${digest} is not a sound tar, tar+gzip or tar+zstd archive: ${cause}`, {
    fix: 'Build and push the image again.',
  });
}
