import { open, type FileHandle } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LayerAddress } from '../../activities/pxe/urls.js';
import type { ContentCache } from '../../clients/cache.js';
import type { OciClient } from '../../clients/oci/index.js';

/** A blob that can be read, though perhaps not all of it has arrived. */
export interface BlobReader {
  size: number;
  /** Reads at least one byte. The blob's last byte comes only once the whole has matched its digest. */
  read(buffer: Buffer, position: number): Promise<number>;
  close(): Promise<void>;
}

/** One download and one check of the digest, for all who want a blob at about the same time. */
interface Shared {
  verified: Promise<FileHandle>;
  settled: boolean;
  size?: Promise<number | undefined>;
  readers: number;
  idle?: NodeJS.Timeout;
}

/** Spares a client that asks for range after range a check of the whole file each time. */
const lingerMs = 5000;
const pollMs = 50;

export class Blobs {
  readonly #oci: OciClient;
  readonly #cache: ContentCache;
  readonly #signal: AbortSignal;
  readonly #shared = new Map<string, Shared>();

  constructor({ oci, cache, signal }: { oci: OciClient; cache: ContentCache; signal: AbortSignal }) {
    this.#oci = oci;
    this.#cache = cache;
    this.#signal = signal;
  }

  /** With `early`, reading begins while the download goes on, because firmware does not wait long for a first byte. */
  async open(address: LayerAddress, { early }: { early: boolean }): Promise<BlobReader> {
    const key = `${address.imageName} ${address.digest}`;
    const shared = this.#shared.get(key) ?? this.#start(key, address);
    shared.readers++;
    clearTimeout(shared.idle);
    const release = (): void => this.#release(key, shared);
    try {
      const growing = early ? await this.#growingFile(shared, address) : undefined;
      if (growing) return growingReader(growing, shared, release);
      const file = await shared.verified;
      const { size } = await file.stat();
      return { size, read: (buffer, position) => readSome(file, buffer, position), close: async () => release() };
    } catch (error) {
      release();
      throw error;
    }
  }

  #start(key: string, { imageName, digest }: LayerAddress): Shared {
    // The download outlives its callers: a machine that gave up will be back.
    const shared: Shared = {
      verified: this.#oci.openBlob(imageName, { digest }, this.#signal),
      settled: false,
      readers: 0,
    };
    this.#shared.set(key, shared);
    void shared.verified.catch(() => this.#forget(key, shared)).finally(() => (shared.settled = true));
    return shared;
  }

  #release(key: string, shared: Shared): void {
    if (--shared.readers > 0) return;
    shared.idle = setTimeout(() => {
      this.#forget(key, shared);
      shared.verified.then((file) => file.close()).catch(() => undefined);
    }, lingerMs).unref();
  }

  #forget(key: string, shared: Shared): void {
    if (this.#shared.get(key) === shared) this.#shared.delete(key);
  }

  /** The file that is being downloaded. Undefined if the download ends first. */
  async #growingFile(
    shared: Shared,
    { imageName, digest }: LayerAddress,
  ): Promise<{ file: FileHandle; size: number } | undefined> {
    while (!shared.settled) {
      await Promise.race([shared.verified, sleep(pollMs)]);
      const path = this.#cache.partialPath(digest);
      if (!path) continue;
      shared.size ??= this.#oci.headBlob(imageName, digest, this.#signal).then(
        ({ size }) => size,
        () => undefined,
      );
      const size = await shared.size;
      const file = size ? await open(path).catch(() => undefined) : undefined;
      return size && file ? { file, size } : undefined;
    }
    return undefined;
  }
}

function growingReader(
  { file, size }: { file: FileHandle; size: number },
  shared: Shared,
  release: () => void,
): BlobReader {
  return {
    size,
    async read(buffer, position) {
      while (!shared.settled) {
        const length = Math.min(buffer.length, size - 1 - position);
        const { bytesRead } = await file.read(buffer, 0, length, position);
        // Readers that chased every few bytes would leave the download little time.
        if (bytesRead < buffer.length) await sleep(pollMs);
        if (bytesRead > 0) return bytesRead;
      }
      const [ours, verified] = await Promise.all([file.stat(), shared.verified.then((whole) => whole.stat())]);
      if (ours.ino !== verified.ino || verified.size !== size) throw new Error('the download had to start again');
      return readSome(file, buffer, position);
    },
    async close() {
      release();
      await file.close();
    },
  };
}

async function readSome(file: FileHandle, buffer: Buffer, position: number): Promise<number> {
  const { bytesRead } = await file.read(buffer, 0, buffer.length, position);
  if (bytesRead === 0) throw new Error('the cached file was cut short');
  return bytesRead;
}
