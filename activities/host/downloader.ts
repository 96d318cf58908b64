import { rm } from 'node:fs/promises';
import { interceptors, request, type Dispatcher } from 'undici';
import { blocked, fault, isProblem, waiting } from '../../api/problem.js';
import type { ContentCache } from '../../clients/cache.js';
import { networkErrorCode } from '../../clients/http.js';
import type { Session } from '../../clients/ssh/session.js';
import { hasFile, uploadFile, type Destination } from '../../clients/ssh/upload.js';
import { checksumIn, type Download } from './plan/downloads.js';

const CHECKSUM_LIFE_MS = 10 * 60_000;
const MAX_CHECKSUM_BYTES = 1 << 20;
const OVERRIDE_ADVICE = 'Check the version, or name the file and its checksum in component.overrides.';

type Note = (text: string) => void;

/** Fetches each file once for all hosts, checks it, and uploads it, so that hosts need no internet. */
export class Downloader {
  readonly #cache: ContentCache;
  readonly #dispatcher: Dispatcher;
  readonly #checksumFiles = new Map<string, Promise<string>>();

  constructor(cache: ContentCache, dispatcher: Dispatcher) {
    this.#cache = cache;
    this.#dispatcher = dispatcher.compose(interceptors.redirect({ maxRedirections: 10 }));
  }

  async deliver(
    session: Session,
    download: Download,
    to: Destination,
    signal: AbortSignal,
    note?: Note,
  ): Promise<void> {
    const sha256 = await this.#checksumOf(download);
    if (await hasFile(session, sha256, to)) return;

    const path = await this.#fetch(download, sha256, signal, note);
    try {
      note?.(`Sending ${download.title}`);
      await uploadFile(session, { path, sha256 }, to, (sent, size) =>
        note?.(`Sending ${download.title}, ${bytesOf(sent, size)}`),
      );
    } catch (error) {
      // SSH does not damage data, so the cached copy is at fault.
      if (isProblem(error, 'UploadDamaged')) await rm(path, { force: true });
      throw error;
    }
  }

  /** Proves that the file can be had, and keeps it in the cache. */
  async prefetch(download: Download, signal: AbortSignal, note?: Note): Promise<void> {
    await this.#fetch(download, await this.#checksumOf(download), signal, note);
  }

  async #fetch({ title, url, checksum }: Download, sha256: string, signal: AbortSignal, note?: Note): Promise<string> {
    note?.(`Fetching ${title}`);
    try {
      return await this.#cache.fetch(
        `sha256:${sha256}`,
        (from, stop) => this.#get(title, url, from, stop, note),
        signal,
      );
    } catch (error) {
      if (!isProblem(error, 'DigestMismatch')) throw error;
      if ('url' in checksum) this.#checksumFiles.delete(checksum.url);
      const origin = 'url' in checksum ? withoutSecrets(checksum.url) : 'its override';
      const message = `${title} from ${withoutSecrets(url)} does not have the checksum ${sha256} that ${origin} gives`;
      throw blocked('ChecksumMismatch', message, { fix: 'Correct the checksum, or the file on the server.' });
    }
  }

  async #checksumOf({ title, url, checksum }: Download): Promise<string> {
    if ('sha256' in checksum) return checksum.sha256;

    const forget = (): void => void this.#checksumFiles.delete(checksum.url);
    let file = this.#checksumFiles.get(checksum.url);
    if (file === undefined) {
      file = this.#getText(`the checksum of ${title}`, checksum.url);
      this.#checksumFiles.set(checksum.url, file);
      file.then(() => setTimeout(forget, CHECKSUM_LIFE_MS).unref(), forget);
    }
    const sha256 = checksumIn(await file, new URL(url).pathname.split('/').at(-1) ?? '');
    if (sha256 !== undefined) return sha256;
    forget();
    throw blocked('ChecksumMissing', `${withoutSecrets(checksum.url)} has no SHA-256 for ${title}`, {
      fix: OVERRIDE_ADVICE,
    });
  }

  /** Several hosts wait for this, so no single one's signal may end it. */
  async #getText(title: string, url: string): Promise<string> {
    let text = '';
    for await (const chunk of this.#get(title, url, 0, AbortSignal.timeout(60_000))) {
      text += chunk.toString();
      if (text.length > MAX_CHECKSUM_BYTES) break;
    }
    return text;
  }

  async *#get(title: string, url: string, offset: number, signal: AbortSignal, note?: Note): AsyncGenerator<Buffer> {
    const cannot = `Cannot download ${title} from ${withoutSecrets(url)}`;
    try {
      const headers = { ...basicAuth(new URL(url)), ...(offset > 0 && { range: `bytes=${offset}-` }) };
      const { statusCode, body, headers: told } = await request(url, { dispatcher: this.#dispatcher, headers, signal });
      if (statusCode !== 200 && statusCode !== 206) {
        await body.dump();
        const message = `${cannot}: HTTP ${statusCode}`;
        if (statusCode >= 500 || statusCode === 429) throw fault('DownloadFailed', message);
        throw waiting('DownloadRefused', message, { fix: OVERRIDE_ADVICE });
      }
      // A server that ignores Range starts from the beginning.
      let skip = statusCode === 200 ? offset : 0;
      let received = offset - skip;
      const size = received + Number(told['content-length']);
      for await (const chunk of body as AsyncIterable<Buffer>) {
        note?.(`Fetching ${title}, ${bytesOf((received += chunk.length), size)}`);
        if (skip < chunk.length) yield chunk.subarray(skip);
        skip = Math.max(0, skip - chunk.length);
      }
    } catch (error) {
      if (isProblem(error)) throw error;
      throw fault('DownloadFailed', `${cannot} (${networkErrorCode(error)})`, {
        fix: 'Check that the worker reaches it, or name a mirror in component.host.',
      });
    }
  }
}

/** The size is NaN if the server has not said it. */
function bytesOf(done: number, size: number): string {
  const [part, whole] = [done, size].map((bytes) => (bytes / 2 ** 20).toFixed(1));
  return size ? `${part} of ${whole} MiB` : `${part} MiB`;
}

/** A signed URL has its credential in the query. */
function withoutSecrets(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

function basicAuth({ username, password }: URL): Record<string, string> {
  const login = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
  return username ? { authorization: `Basic ${Buffer.from(login).toString('base64')}` } : {};
}
