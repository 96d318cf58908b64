import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fault, messageOf } from '../../../api/problem.js';

/** Under the key `file`, one of these in a reader's input reaches the reader's process still open. */
export interface OpenFile {
  fd: number;
}

export interface CatalogFile {
  name: string;
  /** Where its content stands in the image. Two names of the same content have the same place. */
  place: number;
  bytes(): AsyncIterable<Buffer> | Iterable<Buffer>;
}

const CHUNK_BYTES = 2 ** 18;

/** Shorter at the end of the file. */
export function bytesAt({ fd }: OpenFile, at: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length);
  return buffer.subarray(0, readSync(fd, buffer, 0, length, at));
}

export function* chunksIn(file: OpenFile, at = 0, length = Infinity): Generator<Buffer> {
  for (let done = 0; done < length;) {
    const chunk = bytesAt(file, at + done, Math.min(CHUNK_BYTES, length - done));
    if (chunk.length === 0) return;
    done += chunk.length;
    yield chunk;
  }
}

/** A file without a name, so that nothing is left however the process ends. */
export class ScratchFile implements OpenFile {
  readonly fd: number;
  size = 0;

  constructor() {
    const path = join(tmpdir(), `slipway-${randomUUID()}`);
    try {
      this.fd = openSync(path, 'ax+', 0o600);
      unlinkSync(path);
    } catch (error) {
      throw diskProblem(error);
    }
  }

  append(bytes: Buffer): void {
    writeFileSync(this.fd, bytes);
    this.size += bytes.length;
  }

  close(): void {
    closeSync(this.fd);
  }
}

export function diskProblem(error: unknown): Error {
  return fault('CacheUnavailable', `Cannot keep a catalog on disk: ${messageOf(error)}`, {
    fix: 'Make TMPDIR and --cache-dir writable, and free some space there.',
  });
}
