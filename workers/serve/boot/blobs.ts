import { open, type FileHandle } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LayerAddress } from '../../../activities/pxe/urls.js';
import type { ContentCache } from '../../../clients/cache.js';
import type { OciClient } from '../../../clients/oci/index.js';
import { Recent } from '../../../clients/oci/recent.js';

/** A blob that can be read, though perhaps not all of it has arrived. */
export interface BlobReader {
  size: number;
  /** At least one byte, not to be changed. The blob's last byte comes only once the whole has matched its digest. */
  read(position: number): Promise<Buffer>;
  close(): Promise<void>;
}

interface Opened {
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
  readonly #signal: AbortSignal;
  readonly #shared = new Map<string, Shared>();
  readonly #pieces = new Recent<Promise<Buffer>>(48 * pieceBytes);
  #started = 0;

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
      const file = growing?.file ?? (await shared.verified);
      const opened = growing ?? { file, size: (await file.stat()).size };
      const load = (start: number): Promise<Buffer> =>
        growing ? growingPiece(growing, shared, start) : readPiece(opened, start);
      return {
        size: opened.size,
        read: (position) => this.#read(shared, position, load),
        async close() {
          release();
          await growing?.file.close();
        },
      };
    } catch (error) {
      release();
      throw error;
    }
  }

  /** Machines that boot together ask for the same pieces at about the same time, so each is read once for them all. */
  async #read({ id }: Shared, position: number, load: (start: number) => Promise<Buffer>): Promise<Buffer> {
    const start = position - (position % pieceBytes);
    const key = `${id} ${start}`;
    let piece = this.#pieces.get(key);
    if (!piece) this.#pieces.set(key, (piece = load(start)), pieceBytes);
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
  async #growingFile(shared: Shared, { imageName, digest }: LayerAddress): Promise<Opened | undefined> {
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

/** A piece of a file that is still being downloaded. The last one waits for the check of the whole. */
async function growingPiece({ file, size }: Opened, shared: Shared, start: number): Promise<Buffer> {
  while (!shared.settled) {
    const end = start + pieceBytes;
    if (end < size && end <= (await file.stat()).size) return readPiece({ file, size }, start);
    await sleep(pollMs);
  }
  const [ours, verified] = await Promise.all([file.stat(), shared.verified.then((whole) => whole.stat())]);
  if (ours.ino !== verified.ino || verified.size !== size) throw new Error('the download had to start again');
  return readPiece({ file, size }, start);
}

async function readPiece({ file, size }: Opened, start: number): Promise<Buffer> {
  const piece = Buffer.allocUnsafeSlow(Math.min(pieceBytes, size - start));
  const { bytesRead } = await file.read(piece, 0, piece.length, start);
  if (bytesRead < piece.length) throw new Error('the cached file was cut short');
  return piece;
}
