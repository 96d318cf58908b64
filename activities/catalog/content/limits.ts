import { blocked, type Problem } from '../../../api/problem.js';
import { DOCUMENT_LIMITS, type DocumentLimits } from '../../../clients/yaml.js';

export interface CatalogLimits extends DocumentLimits {
  /** All layers of the image, unpacked. */
  unpackedBytes: number;
  /** Files, folders and links in all layers. */
  imageEntries: number;
  /** The files that are read as the catalog. */
  catalogBytes: number;
}

export const CATALOG_LIMITS: CatalogLimits = {
  ...DOCUMENT_LIMITS,
  unpackedBytes: 8 * 2 ** 30,
  imageEntries: 500_000,
  catalogBytes: 2 ** 30,
};

export function tooLarge(what: string, limit: string): Problem {
  return blocked('LimitExceeded', `${what} is larger than the limit of ${limit}`, {
    fix: 'Leave out what is not needed, or split the catalog into several images.',
  });
}
