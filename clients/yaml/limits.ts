import { blocked, type Problem } from '../../api/problem.js';

export interface DocumentLimits {
  /** The size of one document, with a byte for each character. */
  documentBytes: number;
  /** The scalars, lists and mappings of one document. */
  documentValues: number;
  /** Lists and mappings inside each other. */
  nestingDepth: number;
  /** How much YAML aliases may add to one document. */
  aliasBytes: number;
}

export const DOCUMENT_LIMITS: DocumentLimits = {
  documentBytes: 32 * 2 ** 20,
  documentValues: 1_000_000,
  nestingDepth: 200,
  aliasBytes: 4 * 2 ** 20,
};

/** Where something stands, with lines counted from 1. */
export interface Place {
  file: string;
  line: number;
}

export function invalidFile({ file, line }: Place, cause: string, fix = 'Correct the file.'): Problem {
  return blocked('InvalidFile', `${file}, line ${line}: ${cause}`, { fix });
}

export function pastLimit({ file, line }: Place, cause: string, fix: string): Problem {
  return blocked('LimitExceeded', `${file}, line ${line}: ${cause}`, { fix });
}

export function nestedTooDeeply(place: Place, limits: DocumentLimits): Problem {
  return pastLimit(place, `nesting is deeper than the limit of ${limits.nestingDepth} levels`, 'Flatten the document.');
}

export function tooManyValues(place: Place, limits: DocumentLimits): Problem {
  return pastLimit(
    place,
    `the document holds more than the limit of ${limits.documentValues} values`,
    'Make it smaller.',
  );
}

export function formatBytes(bytes: number): string {
  if (bytes >= 2 ** 30) return `${Number((bytes / 2 ** 30).toFixed(1))} GiB`;
  return bytes >= 2 ** 20 ? `${Number((bytes / 2 ** 20).toFixed(1))} MiB` : `${bytes} bytes`;
}
