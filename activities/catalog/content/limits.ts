import { blocked, type Problem } from '../../../api/problem.js';
import { DOCUMENT_LIMITS, type DocumentLimits } from '../../../clients/yaml/limits.js';

export interface CatalogLimits extends DocumentLimits {
  /** All layers of the image, unpacked. */
  unpackedBytes: number;
  /** Files, folders and links in all layers. */
  imageEntries: number;
  /** Folders inside each other. */
  pathDepth: number;
  /** The files that are read as the catalog. */
  catalogBytes: number;
  /** The documents in all of them. */
  documents: number;
  /** The JavaScript heap of the process that reads. */
  heapMib: number;
  /** How long that process may take over any one MiB. */
  stallSec: number;
  /** How long it may take in all. */
  readSec: number;
}

export const CATALOG_LIMITS: CatalogLimits = {
  ...DOCUMENT_LIMITS,
  unpackedBytes: 8 * 2 ** 30,
  imageEntries: 500_000,
  pathDepth: 256,
  catalogBytes: 2 ** 30,
  documents: 100_000,
  heapMib: 256,
  stallSec: 20,
  readSec: 600,
};

/** What all that reads a catalog is given. */
export interface Reading {
  limits: CatalogLimits;
  /** Hears of all bytes that are unpacked or parsed, which shows that the work is getting on. */
  advance(this: void, bytes: number): void;
}

export function noCatalog(
  source: string,
  cause: string,
  fix = 'Use a file-based catalog image, built as `opm generate dockerfile` describes.',
): Problem {
  return blocked('NotACatalog', `There is no catalog in ${source}: ${cause}`, { fix });
}

export function tooLarge(what: string, limit: string): Problem {
  return blocked('LimitExceeded', `${what} is larger than the limit of ${limit}`, {
    fix: 'Leave out what is not needed, or split the catalog into several images.',
  });
}
