import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { hashOfText } from '../../clients/hash.js';
import { pinReference, type OciClient } from '../../clients/oci/index.js';
import { SharedCalls } from '../../clients/shared-calls.js';
import { openImage } from '../catalog/content/image.js';
import { diskProblem } from '../catalog/content/open-file.js';
import { read } from '../catalog/reader/index.js';
import { FILES, type Inventory } from '../catalog/reader/served-files.js';

export interface CatalogVersion {
  /** As the spec names it. */
  image: string;
  digest: string;
}

export interface Content extends Inventory {
  dir: string;
}

/** Longer than a reader may take, and than the time between two sweeps of a worker that shares the folder. */
const UNUSED_AFTER_MS = 15 * 60_000;

/**
 * Unpacked catalogs on this worker's disk. An entry appears by a rename once it is whole, and the folder may vanish at
 * any moment. Entries go by repository as well as digest, so that none is given to an object that could not fetch it.
 */
export class CatalogContents {
  readonly #dir: string;
  readonly #oci: OciClient;
  readonly #unpacking = new SharedCalls<Content>();

  constructor({ dir, oci }: { dir: string; oci: OciClient }) {
    this.#dir = dir;
    this.#oci = oci;
  }

  async find(version: CatalogVersion): Promise<Content | undefined> {
    const dir = this.#dirOf(version);
    try {
      const inventory = JSON.parse(await readFile(join(dir, FILES.inventory), 'utf8')) as Inventory;
      const parts = ['plain', 'gzip', 'index'] as const;
      const sound = await Promise.all(
        parts.map(async (part) => (await stat(join(dir, FILES[part]))).size === inventory.sizes[part]),
      );
      return sound.includes(false) ? undefined : { ...inventory, dir };
    } catch {
      return undefined;
    }
  }

  /** Unpacks it if need be. Callers share that work, which stops when the last has left. */
  get(version: CatalogVersion, signal: AbortSignal): Promise<Content> {
    const work = async (stop: AbortSignal): Promise<Content> =>
      (await this.find(version)) ?? this.#unpack(version, stop);
    return this.#unpacking.run(this.#dirOf(version), work, signal);
  }

  /** Removes what no worker has wanted for a while. */
  async keepOnly(wanted: CatalogVersion[]): Promise<void> {
    const now = new Date();
    await Promise.allSettled(wanted.map(async (version) => utimes(this.#dirOf(version), now, now)));
    const names = await readdir(this.#dir).catch(() => []);
    await Promise.allSettled(
      names.map(async (name) => {
        const dir = join(this.#dir, name);
        if (Date.now() - (await stat(dir)).mtimeMs > UNUSED_AFTER_MS) await rm(dir, { recursive: true });
      }),
    );
  }

  #dirOf({ image, digest }: CatalogVersion): string {
    return join(this.#dir, hashOfText(pinReference(image, digest), 64));
  }

  async #unpack(version: CatalogVersion, signal: AbortSignal): Promise<Content> {
    const dir = this.#dirOf(version);
    const partial = `${dir}.${randomUUID()}.partial`;
    const { source, close } = await openImage(this.#oci, version.image, version.digest, signal);
    try {
      await mkdir(partial, { recursive: true, mode: 0o700 });
      const inventory = await read('render', { source, dir: partial }, { signal });
      await rename(partial, dir).catch(async () => {
        // Another worker got there first, or what is there is damaged.
        if (await this.find(version)) return;
        await rm(dir, { recursive: true, force: true });
        await rename(partial, dir);
      });
      return { ...inventory, dir };
    } catch (error) {
      throw error instanceof Error && 'syscall' in error ? diskProblem(error) : error;
    } finally {
      await Promise.allSettled([close(), rm(partial, { recursive: true, force: true })]);
    }
  }
}
