import { open, type FileHandle } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { LayerAddress } from '../../../activities/pxe/urls.js';
import { isProblem, messageOf } from '../../../api/problem.js';
import type { ContentCache } from '../../../clients/cache.js';
import type { OciClient } from '../../../clients/oci/index.js';
import type { WorkerContext } from '../../context.js';
import { PastCache } from './past-cache.js';

/** A blob that can be read, though perhaps not all of it has arrived. */
export interface BlobReader {
  size: number;
  /** If not, it can only be read from front to back. */
  cached: boolean;
  /** At least one byte, not to be changed. The blob's last byte comes only once the whole has matched its digest. */
  read(position: number): Promise<Buffer>;
  close(): Promise<void>;
}

interface Opened {
  /** Differs between any two files. */
  name: string;
  file: FileHandle;
  size: number;
}

/** One download and one check of the digest, for all who want a blob at about the same time. */
interface Shared {
  id: number;
  verified: Promise<FileHandle>;
  settled: boolean;
  size?: Promise<number | undefined>;
  readers: number;
  idle?: NodeJS.Timeout;
}

/** Spares a client that asks for range after range a check of the whole file each time. */
const lingerMs = 5000;
const pollMs = 20;
const pieceBytes = 2 ** 20;

export class Blobs {
  readonly #oci: OciClient;
  readonly #cache: ContentCache;
  readonly #log: WorkerContext['log'];
  readonly #signal: AbortSignal;
  readonly #shared = new Map<string, Shared>();
  readonly #pieces = new LRUCache<string, Promise<Buffer>>({ max: 48 });
  #started = 0;

  constructor({ oci, cache, signal, log }: WorkerContext) {
    this.#log = log;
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
      if (growing) return this.#growingReader(growing, shared, address, release);
      const file = await shared.verified;
      const whole = { name: `${shared.id}`, file, size: (await file.stat()).size };
      const read = (position: number): Promise<Buffer> => this.#read(whole, position);
      return { size: whole.size, cached: true, read, close: () => Promise.resolve(release()) };
    } catch (error) {
      release();
      const size = isProblem(error, 'CacheUnavailable') && (await this.#sizeOf(shared, address));
      if (!size) throw error;
      const direct = this.#pastCache(address, size);
      return { size, cached: false, read: (position) => direct.read(position), close: () => direct.close() };
    }
  }

  /** Follows a download. If the cache loses it, the rest comes straight from the registry. */
  #growingReader(growing: Opened, shared: Shared, address: LayerAddress, release: () => void): BlobReader {
    const { file, size } = growing;
    let direct: PastCache | undefined;
    return {
      size,
      cached: false,
      read: async (position) => {
        const atHand = this.#pieces.has(pieceKey(growing, position));
        if (!direct && (atHand || (await hasPiece(growing, shared, position)))) return this.#read(growing, position);
        return (direct ??= this.#pastCache(address, size, file)).read(position);
      },
      async close() {
        release();
        await Promise.all([direct?.close(), file.close()]);
      },
    };
  }

  #pastCache({ imageName, digest }: LayerAddress, size: number, sentFrom?: FileHandle): PastCache {
    return new PastCache(this.#oci.streamBlob(imageName, { digest, size }, this.#signal), sentFrom);
  }

  /** Machines that boot together ask for the same pieces at about the same time, so each is read once for them all. */
  async #read(opened: Opened, position: number): Promise<Buffer> {
    const start = position - (position % pieceBytes);
    const key = pieceKey(opened, position);
    let piece = this.#pieces.get(key);
    if (!piece) {
      this.#pieces.set(key, (piece = readPiece(opened, start)));
      piece.catch(() => this.#pieces.delete(key));
    }
    return (await piece).subarray(position - start);
  }

  #start(key: string, { imageName, digest }: LayerAddress): Shared {
    // The download outlives its callers: a machine that gave up will be back.
    const shared: Shared = {
      id: ++this.#started,
      verified: this.#oci.openBlob(imageName, { digest }, this.#signal),
      settled: false,
      readers: 0,
    };
    this.#shared.set(key, shared);
    const failed = (error: unknown): void => {
      this.#forget(key, shared);
      if (isProblem(error, 'CacheUnavailable')) this.#log.warn(messageOf(error));
    };
    void shared.verified.catch(failed).finally(() => (shared.settled = true));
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
  async #growingFile(shared: Shared, address: LayerAddress): Promise<Opened | undefined> {
    while (!shared.settled) {
      await Promise.race([shared.verified, sleep(pollMs)]);
      const path = this.#cache.partialPath(address.digest);
      if (!path) continue;
      const size = await this.#sizeOf(shared, address);
      const file = size ? await open(path).catch(() => undefined) : undefined;
      return size && file ? { name: path, file, size } : undefined;
    }
    return undefined;
  }

  #sizeOf(shared: Shared, { imageName, digest }: LayerAddress): Promise<number | undefined> {
    return (shared.size ??= this.#oci.headBlob(imageName, digest, this.#signal).then(
      ({ size }) => size,
      () => undefined,
    ));
  }
}

function pieceKey({ name }: Opened, position: number): string {
  return `${name} ${Math.floor(position / pieceBytes)}`;
}

/** Waits for a piece of a download; for the last one, until the whole is checked. False if the cache has lost the file. */
async function hasPiece({ file, size }: Opened, shared: Shared, position: number): Promise<boolean> {
  const end = position - (position % pieceBytes) + pieceBytes;
  while (!shared.settled) {
    const { size: written, nlink } = await file.stat();
    if (end < size && end <= written) return true;
    if (nlink === 0) return false;
    await sleep(pollMs);
  }
  try {
    const [ours, verified] = await Promise.all([file.stat(), shared.verified.then((whole) => whole.stat())]);
    return ours.ino === verified.ino && verified.size === size;
  } catch (error) {
    if (isProblem(error, 'CacheUnavailable')) return false;
    throw error;
  }
}

async function readPiece({ file, size }: Opened, start: number): Promise<Buffer> {
  const piece = Buffer.allocUnsafeSlow(Math.min(pieceBytes, size - start));
  const { bytesRead } = await file.read(piece, 0, piece.length, start);
  if (bytesRead < piece.length) throw new Error('the cached file was cut short');
  return piece;
}
