import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { mkdir, open, readdir, rename, rm, stat, utimes, type FileHandle } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { finished } from 'node:stream/promises';
import { fault, isProblem, messageOf } from '../api/problem.js';
import { verifiedDownload, type Download } from './download.js';
import { checkDigest, digestFrom, hashFor } from './oci/digest.js';
import { SharedCalls } from './shared-calls.js';

export type { Download } from './download.js';

export interface CacheOptions {
  /** Content is kept in its subfolder `blobs`. */
  dir: string;
  /** Default: 20 GiB. The entry that was fetched last stays even if it alone is larger. */
  maxBytes?: number;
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
  readonly #downloads = new SharedCalls<{ path: string; fresh: boolean }>();
  readonly #partials = new Map<string, string>();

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
    return (await this.#fetch(digest, download, signal)).path;
  }

  /**
   * Like `fetch`, but opens the content, and verifies it once more unless it has only just arrived. An entry that was
   * evicted or damaged in the meantime is fetched again. The caller closes the file.
   */
  async open(digest: string, download: Download, signal?: AbortSignal): Promise<FileHandle> {
    const attempt = async (): Promise<FileHandle> => {
      const { path, fresh } = await this.#fetch(digest, download, signal);
      return this.#onDisk(fresh ? open(path) : openVerified(path, digest));
    };
    try {
      return await attempt();
    } catch (error) {
      if (isProblem(error, 'CacheUnavailable')) return attempt();
      throw error;
    }
  }

  /** The file that this process is downloading the content into, if any. What it holds is not verified yet. */
  partialPath(digest: string): string | undefined {
    return this.#partials.get(digest);
  }

  #fetch(digest: string, download: Download, signal?: AbortSignal): Promise<{ path: string; fresh: boolean }> {
    const work = async (shared: AbortSignal): Promise<{ path: string; fresh: boolean }> => {
      const found = await this.find(digest);
      return { path: found ?? (await this.#store(digest, download, shared)), fresh: !found };
    };
    return this.#downloads.run(digest, work, signal);
  }

  #pathOf(digest: string): string {
    checkDigest(digest);
    return join(this.#dir, digest.replace(':', '-'));
  }

  async #store(digest: string, download: Download, signal: AbortSignal): Promise<string> {
    const path = this.#pathOf(digest);
    const partial = `${path}.${randomUUID()}.partial`;
    // Private images end up here.
    await this.#onDisk(mkdir(this.#dir, { recursive: true, mode: 0o700 }));
    const file = await this.#onDisk(open(partial, 'ax'));
    this.#partials.set(digest, partial);
    // While a write is under way the next chunks gather, so that a busy event loop does not slow the download.
    const writer = createWriteStream('', { fd: file.fd, autoClose: false, highWaterMark: 8 * 2 ** 20 });
    const written = this.#onDisk(finished(writer));
    written.catch(() => undefined);
    try {
      try {
        for await (const chunk of verifiedDownload(digest, download, signal)) {
          if (!writer.write(chunk)) await Promise.race([written, this.#onDisk(once(writer, 'drain'))]);
        }
      } finally {
        writer.end();
        await written;
      }
      // Otherwise a power cut could leave the final name on incomplete content.
      await this.#onDisk(file.datasync());
      await this.#onDisk(rename(partial, path));
    } catch (error) {
      await rm(partial, { force: true }).catch(() => undefined);
      throw error;
    } finally {
      if (this.#partials.get(digest) === partial) this.#partials.delete(digest);
      await file.close();
    }
    await this.#evict(() => this.#maxBytes, path);
    return path;
  }

  /** Other processes evict too, so any file may be gone by the time it is looked at. */
  async #evict(limitFor: (totalBytes: number) => number, keep?: string): Promise<void> {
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
    const limit = limitFor(total);
    for (const { path, size } of entries.sort((a, b) => a.usedAt - b.usedAt)) {
      if (total <= limit) return;
      if (path === keep) continue;
      await discard(path);
      total -= size;
    }
  }

  async #onDisk<T>(operation: Promise<T>): Promise<T> {
    try {
      return await operation;
    } catch (error) {
      // The disk is smaller than the limit. Room is made now, so that a later attempt can succeed.
      if (/^(ENOSPC|EDQUOT)/.test(messageOf(error))) await this.#evict((total) => total / 2);
      throw fault('CacheUnavailable', `Cannot use the cache in ${this.#dir}: ${messageOf(error)}`, {
        fix: 'Make the folder writable and free some space, or choose another with --cache-dir.',
      });
    }
  }
}

/** Reads an open file from its start, any number of times, and leaves it open. */
export async function* chunksOf(file: FileHandle): AsyncGenerator<Buffer> {
  for (let position = 0; ;) {
    const { buffer, bytesRead } = await file.read({ buffer: Buffer.allocUnsafe(2 ** 18), position });
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

async function openVerified(path: string, digest: string): Promise<FileHandle> {
  const file = await open(path);
  try {
    const hash = hashFor(digest);
    for await (const chunk of chunksOf(file)) hash.update(chunk);
    if (digestFrom(hash, digest) === digest) return file;
    await rm(path, { force: true });
    throw new Error(`the entry for ${digest} was damaged`);
  } catch (error) {
    await file.close();
    throw error;
  }
}
