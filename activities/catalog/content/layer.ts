/** Reads the entries of one layer. Nothing is written to disk, so no name or link in it can reach our file system. */
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { blocked, fault, isProblem, messageOf, type Problem } from '../../../api/problem.js';
import { bytesAt, chunksIn, type OpenFile } from './open-file.js';

export interface Layer {
  digest: string;
  file: OpenFile;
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

/** `onBytes` hears of all unpacked bytes, and may throw a `Problem` to stop. */
export async function* readLayer(layer: Layer, onBytes: (count: number) => void): AsyncGenerator<LayerEntry> {
  const archive = extract();
  let failure: unknown;
  async function* counted(): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of await unpack(layer.file)) {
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
async function unpack(file: OpenFile): Promise<AsyncIterable<Buffer> | Iterable<Buffer>> {
  const magic = bytesAt(file, 0, 4).toString('hex');
  if (magic.startsWith('1f8b')) return gunzip(file);
  return /^(28b52ffd|5.2a4d18)/.test(magic) ? (await import('./zstd.js')).unzstd(file) : chunksIn(file);
}

export function gunzip(file: OpenFile): AsyncIterable<Buffer> {
  // Errors reach the reader through the last stream.
  return pipeline(Readable.from(chunksIn(file)), createGunzip({ chunkSize: 2 ** 18 }), () => undefined);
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
