/** Manifests and charts from the network. None of the worker's logins is used for them. */
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { fetch, type Dispatcher } from 'undici';
import { blocked, fault, isProblem, waiting, type Problem } from '../../api/problem.js';
import { shownUrl, type HelmChart } from '../../api/site/addons.js';
import { ContentCache } from '../../clients/cache.js';
import { withDeadline } from '../../clients/deadline.js';
import { hashOfText } from '../../clients/hash.js';
import {
  chartLayerType,
  hasOnlyLocalSchemas,
  indexUrlOf,
  versionsIn,
  type ChartInput,
} from '../../clients/helm/index.js';
import { createDispatcher, networkErrorCode } from '../../clients/http.js';
import { OciClient, parseReference, type OciOptions } from '../../clients/oci/index.js';

export type DownloadOptions = Pick<OciOptions, 'caFile' | 'plainHttpRegistries' | 'registriesConf'>;

/** Of a download, and of an entry's files once they are unpacked. */
export const mostBytes = 32 * 2 ** 20;
const deadlineMs = 120_000;

export class Downloads {
  readonly #options: DownloadOptions;
  /** Content with a checksum never changes, so a check does not fetch it again. */
  readonly #verified = new LRUCache<string, Buffer>({
    maxSize: 2 * mostBytes,
    sizeCalculation: ({ length }) => length + 1,
  });

  constructor(options: DownloadOptions = {}) {
    this.#options = options;
  }

  async file(url: string, sha256: string | undefined, signal: AbortSignal): Promise<Buffer> {
    const key = `${sha256} ${url}`;
    const known = this.#verified.get(key);
    if (known) return known;
    const dispatcher = createDispatcher(this.#options);
    const bytes = await download(url, dispatcher, signal).finally(() => dispatcher.destroy());
    if (sha256 === undefined) return bytes;
    // The true checksum is not told: with it, anybody could have applied what only the worker can reach.
    if (hashOfText(bytes, 64) !== sha256.toLowerCase())
      throw blocked('ChecksumMismatch', `${shownUrl(url)} does not have the SHA-256 ${sha256}`, {
        fix: 'Download it, make sure that it is what you want, and compare `sha256sum`.',
      });
    this.#verified.set(key, bytes);
    return bytes;
  }

  async chart(helm: HelmChart, signal: AbortSignal): Promise<Omit<ChartInput, 'values'>> {
    const archive = await (helm.repo
      ? this.#fromRepository(helm.repo, helm, signal)
      : this.#fromRegistry(helm, signal));
    const checksValues = await hasOnlyLocalSchemas(unpack(archive, `The chart ${helm.chart}`)).catch(() => {
      throw blocked('InvalidChart', `The download of ${helm.chart} is not a chart's archive`, {
        fix: 'Publish what `helm package` makes.',
      });
    });
    return { archive, checksValues };
  }

  async #fromRepository(repo: string, { chart, version = '' }: HelmChart, signal: AbortSignal): Promise<Buffer> {
    const indexUrl = indexUrlOf(repo);
    const versions = versionsIn(await this.file(indexUrl, undefined, signal), indexUrl, chart);
    if (!versions)
      throw blocked('InvalidRepository', `${shownUrl(indexUrl)} is not the index of a chart repository`, {
        fix: 'Give the URL that `helm repo add` takes.',
      });
    const found = versions.find((each) => each.version.replace(/^v/, '') === version.replace(/^v/, ''));
    if (found) return this.file(found.url, found.sha256, signal);
    const some = versions.slice(0, 3).map((each) => each.version);
    throw waiting('ChartMissing', `${shownUrl(repo)} has no chart ${chart} of version ${version}`, {
      fix: some.length > 0 ? `Give an exact version, such as ${some.join(', ')}.` : "Correct the chart's name.",
    });
  }

  async #fromRegistry({ chart, version }: HelmChart, signal: AbortSignal): Promise<Buffer> {
    const ref = parseReference(chart.slice('oci://'.length));
    // A tag cannot hold a plus sign, so helm pushes it as an underscore.
    const image = version ? { ...ref, tag: version.replaceAll('+', '_') } : ref;
    // It has no logins, and a streamed blob passes no cache.
    const nowhere = '/nonexistent';
    const oci = new OciClient({
      ...this.#options,
      cache: new ContentCache({ dir: nowhere }),
      dockerConfigDir: nowhere,
    });
    try {
      const manifest = await oci.getManifest(image, signal);
      const layer = manifest.kind === 'image' && manifest.layers.find(({ mediaType }) => mediaType === chartLayerType);
      if (!layer) throw blocked('InvalidChart', `${chart} is not a Helm chart`, { fix: 'Name what `helm push` made.' });
      if (layer.size > mostBytes) throw tooLarge(`The chart ${chart}`);
      return await buffer(oci.streamBlob(image, layer, signal));
    } catch (error) {
      if (!isProblem(error, 'Unauthorized')) throw error;
      throw waiting('LoginNeeded', `The registry wants a login for ${chart}, or has no such chart`, {
        fix: 'Check its name. Charts are fetched without a login, so copy a private one to a registry that needs none.',
      });
    } finally {
      await oci.close();
    }
  }
}

/** The content of a gzipped file. Any other is its own content. */
export function unpack(bytes: Buffer, what: string, limit = mostBytes): Buffer {
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return bytes;
  try {
    return gunzipSync(bytes, { maxOutputLength: Math.max(limit, 1) });
  } catch (error) {
    if (error instanceof RangeError) throw tooLarge(`${what}, unpacked,`);
    throw blocked('InvalidFile', `${what} is a damaged gzip file`, { fix: 'Pack it again.' });
  }
}

async function download(url: string, dispatcher: Dispatcher, signal: AbortSignal): Promise<Buffer> {
  const cannot = `Cannot download ${shownUrl(url)}`;
  try {
    return await withDeadline(deadlineMs, signal, async (inTime) => {
      const { ok, status, headers, body } = await fetch(url, { dispatcher, signal: inTime });
      if (!ok)
        throw (status < 500 && status !== 429 ? waiting : fault)('DownloadFailed', `${cannot}: HTTP ${status}`, {
          fix: 'Check the URL, and that it needs no login.',
        });
      if (Number(headers.get('content-length')) > mostBytes) throw tooLarge(shownUrl(url));
      const chunks: Uint8Array[] = [];
      let bytes = 0;
      for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
        bytes += chunk.length;
        if (bytes > mostBytes) throw tooLarge(shownUrl(url));
        chunks.push(chunk);
      }
      return Buffer.concat(chunks);
    });
  } catch (error) {
    signal.throwIfAborted();
    if (isProblem(error)) throw error;
    throw fault('DownloadFailed', `${cannot} (${networkErrorCode(error)})`, {
      fix: 'If this lasts, check the server, the network and the proxy.',
    });
  }
}

function tooLarge(what: string): Problem {
  return blocked('LimitExceeded', `${what} is past the limit of ${mostBytes / 2 ** 20} MiB`, {
    fix: 'Check that it is the right file, or split it over several entries.',
  });
}
