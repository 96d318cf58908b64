import { setImmediate as nextTurn } from 'node:timers/promises';
import { blocked, type Problem } from '../../../api/problem.js';
import { readDocuments } from '../../../clients/yaml.js';
import { formatBytes } from '../../../clients/yaml/limits.js';
import type { CatalogEntry } from './entries.js';
import { CATALOG_LIMITS, tooLarge, type CatalogLimits } from './limits.js';
import { toEntry } from './validate.js';

export interface ReadCatalogOptions {
  signal?: AbortSignal | undefined;
  /** Default: `CATALOG_LIMITS`. */
  limits?: Partial<CatalogLimits> | undefined;
}

export type Bytes = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export interface CatalogFile {
  name: string;
  bytes: Bytes;
}

/** The entries of one stream of JSON objects or YAML documents, such as `opm render` prints. */
export function readCatalogStream(
  bytes: Bytes,
  fileName: string,
  options: ReadCatalogOptions = {},
): AsyncGenerator<CatalogEntry> {
  return readCatalogFiles([{ name: fileName, bytes }], fileName, options);
}

/** `source` names the whole in messages. A catalog without entries is refused, as publishing it would prune everything. */
export async function* readCatalogFiles(
  files: AsyncIterable<CatalogFile> | Iterable<CatalogFile>,
  source: string,
  options: ReadCatalogOptions,
): AsyncGenerator<CatalogEntry> {
  const limits = { ...CATALOG_LIMITS, ...options.limits };
  let size = 0;
  let found = false;
  async function* counted(bytes: Bytes): AsyncGenerator<Uint8Array> {
    for await (const chunk of bytes) {
      options.signal?.throwIfAborted();
      size += chunk.length;
      if (size > limits.catalogBytes) throw tooLarge(`The catalog in ${source}`, formatBytes(limits.catalogBytes));
      yield chunk;
    }
  }

  for await (const { name, bytes } of files) {
    for await (const { value, line } of readDocuments(counted(bytes), name, { limits, exactIntegers: true })) {
      const entry = toEntry(value, { file: name, line });
      if (entry !== undefined) {
        found = true;
        yield entry;
      }
      // Parsing is synchronous; heartbeats, health checks and the caller's writes run here.
      await nextTurn();
      options.signal?.throwIfAborted();
    }
  }
  if (!found) throw noCatalog(source, 'it holds no package, channel or bundle');
}

export function noCatalog(
  source: string,
  cause: string,
  fix = 'Use a file-based catalog image, built as `opm generate dockerfile` describes.',
): Problem {
  return blocked('NotACatalog', `There is no catalog in ${source}: ${cause}`, { fix });
}
