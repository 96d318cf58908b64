import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, rename, rm, stat, utimes, type FileHandle } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { fault, isProblem, messageOf } from '../api/problem.js';
import { checkDigest, digestFrom, digestMismatch, hashFor } from './oci/digest.js';

export interface CacheOptions {
  /** Content is kept in its subfolder `blobs`. */
  dir: string;
  /** Default: 20 GiB. The entry that was fetched last stays even if it alone is larger. */
  maxBytes?: number;
}

/**
 * Gives the content from `offset` on. If it breaks after it has given some bytes, with a `fault` or an error that is no
 * `Problem`, it is called again with the offset reached.
 */
export type Download = (
  offset: number,
  signal: AbortSignal,
) => AsyncIterable<Uint8Array> | Promise<AsyncIterable<Uint8Array>>;

interface SharedDownload {
  path: Promise<string>;
  abort: AbortController;
  callers: number;
}

export const DEFAULT_CACHE_BYTES = 20 * 2 ** 30;
const ENTRY = /^sha\d+-[0-9a-f]+$/;
const PARTIAL = /^sha\d+-[0-9a-f]+\..+\.partial$/;
/** A live download writes far more often than this, so an older partial file was left by a process that died. */
const ABANDONED_AFTER_MS = 15 * 60_000;

export function defaultCacheDir(env: NodeJS.ProcessEnv = process.env): string {
  if (env.XDG_CACHE_HOME !== undefined && isAbsolute(env.XDG_CACHE_HOME)) return join(env.XDG_CACHE_HOME, 'slipway');
  return join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache', 'slipway');
}

/**
 * Content by digest, on disk. The folder is the only state, so processes may share it and it may vanish at any moment.
 * An entry appears by a rename, once it is complete and verified. The least recently used entries make room.
 */
export class ContentCache {
  readonly #dir: string;
  readonly #maxBytes: number;
  readonly #downloads = new Map<string, SharedDownload>();

  constructor({ dir, maxBytes = DEFAULT_CACHE_BYTES }: CacheOptions) {
    this.#dir = join(dir, 'blobs');
    this.#maxBytes = maxBytes;
  }

  /** The path of the content, if it is here. Open it soon: an open file outlives its eviction, a path does not. */
  async find(digest: string): Promise<string | undefined> {
    const path = this.#pathOf(digest);
    if ((await stat(path).catch(() => undefined)) === undefined) return undefined;
    const now = new Date();
    // An entry that another user wrote cannot be touched, but it can still be read.
    await utimes(path, now, now).catch(() => undefined);
    return path;
  }

  /** The path of the content, downloaded if need be. Callers share one download, which stops when the last has left. */
  async fetch(digest: string, download: Download, signal?: AbortSignal): Promise<string> {
    checkDigest(digest);
    signal?.throwIfAborted();
    const shared = this.#downloads.get(digest) ?? this.#start(digest, download);
    shared.callers++;
    let leave = (): void => undefined;
    try {
      return await new Promise<string>((resolve, reject) => {
        leave = (): void => reject(signal?.reason);
        signal?.addEventListener('abort', leave);
        shared.path.then(resolve, reject);
      });
    } finally {
      signal?.removeEventListener('abort', leave);
      if (--shared.callers === 0) {
        this.#downloads.delete(digest);
        shared.abort.abort();
      }
    }
  }

  /** Like `fetch`, but opens the content, and fetches it again if it was evicted in between. The caller closes it. */
  async open(digest: string, download: Download, signal?: AbortSignal): Promise<FileHandle> {
    const attempt = async (): Promise<FileHandle> => this.#onDisk(open(await this.fetch(digest, download, signal)));
    return attempt().catch((error: unknown) =>
      isProblem(error, 'CacheUnavailable') ? attempt() : Promise.reject(error),
    );
  }

  /** Forgets an entry, for a reader that found it damaged. */
  async remove(digest: string): Promise<void> {
    await this.#onDisk(rm(this.#pathOf(digest), { force: true }));
  }

  #pathOf(digest: string): string {
    checkDigest(digest);
    return join(this.#dir, digest.replace(':', '-'));
  }

  #start(digest: string, download: Download): SharedDownload {
    const abort = new AbortController();
    const path = this.find(digest).then((found) => found ?? this.#store(digest, download, abort.signal));
    const shared = { path, abort, callers: 0 };
    this.#downloads.set(digest, shared);
    return shared;
  }

  async #store(digest: string, download: Download, signal: AbortSignal): Promise<string> {
    const path = this.#pathOf(digest);
    const partial = `${path}.${randomUUID()}.partial`;
    // Private images end up here.
    await this.#onDisk(mkdir(this.#dir, { recursive: true, mode: 0o700 }));
    const file = await this.#onDisk(open(partial, 'ax'));
    try {
      await this.#fill(file, digest, download, signal);
      // Otherwise a power cut could leave the final name on incomplete content.
      await this.#onDisk(file.datasync());
      await this.#onDisk(rename(partial, path));
    } catch (error) {
      await rm(partial, { force: true });
      throw error;
    } finally {
      await file.close();
    }
    await this.#evict(path);
    return path;
  }

  async #fill(file: FileHandle, digest: string, download: Download, signal: AbortSignal): Promise<void> {
    const hash = hashFor(digest);
    for (let offset = 0, whole = false; !whole;) {
      const resumedAt = offset;
      try {
        signal.throwIfAborted();
        for await (const chunk of await download(offset, signal)) {
          signal.throwIfAborted();
          await this.#onDisk(file.appendFile(chunk));
          hash.update(chunk);
          offset += chunk.length;
        }
        whole = true;
      } catch (error) {
        const passing = !isProblem(error) || (error.facts.kind === 'fault' && error.facts.retryAfterMs === undefined);
        if (offset === resumedAt || !passing || isProblem(error, 'CacheUnavailable')) throw error;
      }
    }
    const found = digestFrom(hash, digest);
    if (found !== digest) throw digestMismatch('The download', digest, found);
  }

  /** Other processes evict too, so any file may be gone by the time it is looked at. */
  async #evict(keep: string): Promise<void> {
    const entries: { path: string; size: number; usedAt: number }[] = [];
    const names = await readdir(this.#dir).catch(() => []);
    const discard = (path: string): Promise<void> => rm(path, { force: true }).catch(() => undefined);
    await Promise.all(
      names.map(async (name) => {
        const path = join(this.#dir, name);
        const facts = await stat(path).catch(() => undefined);
        if (facts === undefined) return;
        if (ENTRY.test(name)) entries.push({ path, size: facts.size, usedAt: facts.mtimeMs });
        else if (PARTIAL.test(name) && Date.now() - facts.mtimeMs > ABANDONED_AFTER_MS) await discard(path);
      }),
    );
    let total = entries.reduce((sum, { size }) => sum + size, 0);
    for (const { path, size } of entries.sort((a, b) => a.usedAt - b.usedAt)) {
      if (total <= this.#maxBytes) return;
      if (path === keep) continue;
      await discard(path);
      total -= size;
    }
  }

  async #onDisk<T>(operation: Promise<T>): Promise<T> {
    try {
      return await operation;
    } catch (error) {
      throw fault('CacheUnavailable', `Cannot use the cache in ${this.#dir}: ${messageOf(error)}`, {
        fix: 'Make the folder writable and free some space, or choose another with --cache-dir.',
      });
    }
  }
}
