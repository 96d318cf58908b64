import { mkdir, readdir, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { hashOfText } from '../hash.js';

const FORGOTTEN_AFTER_MS = 30 * 24 * 3_600_000;

/**
 * Which repository has sent which blob to which login. The cache knows content by digest alone, and anybody's registry
 * can claim to hold a digest. Losing a record costs one download, so a failure of the disk stops nothing.
 */
export class Origins {
  readonly #dir: string | undefined;
  readonly #known = new LRUCache<string, true>({ max: 10_000 });

  /** Without a folder they last as long as the process. */
  constructor(dir: string | undefined) {
    this.#dir = dir;
  }

  async has(key: string): Promise<boolean> {
    if (this.#known.get(key)) return true;
    if (this.#dir === undefined) return false;
    const now = new Date();
    return utimes(join(this.#dir, hashOfText(key, 64)), now, now).then(
      () => true,
      () => false,
    );
  }

  async add(key: string): Promise<void> {
    const isFirst = this.#known.size === 0;
    this.#known.set(key, true);
    if (this.#dir === undefined) return;
    try {
      await mkdir(this.#dir, { recursive: true, mode: 0o700 });
      await writeFile(join(this.#dir, hashOfText(key, 64)), '');
      for (const name of isFirst ? await readdir(this.#dir) : []) {
        const path = join(this.#dir, name);
        if (Date.now() - (await stat(path)).mtimeMs > FORGOTTEN_AFTER_MS) await rm(path);
      }
    } catch {
      // See above.
    }
  }
}
