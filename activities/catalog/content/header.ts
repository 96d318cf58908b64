import type { Problem } from '../../../api/problem.js';
import { LargeInteger } from '../../../clients/yaml/large-integer.js';
import { invalidFile, pastLimit } from '../../../clients/yaml/limits.js';
import type { Origin } from './entries.js';

export const HEADER_FIELDS = ['schema', 'package', 'name'] as const;
export const NOT_CATALOG_CONTENT = 'Correct it, or list the file in .indexignore if it is no part of the catalog.';
const LONGEST_NAME = 1000;

/** What every document says of itself. An absent field is empty. */
export type Header = Record<(typeof HEADER_FIELDS)[number], string>;

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LargeInteger);
}

/** As Go reads it: keys match in any case, and null means absent. */
export function headerOf(document: unknown, origin: Origin): Header {
  if (!isMapping(document)) throw invalidFile(origin, 'the document is not an object', NOT_CATALOG_CONTENT);
  const header: Header = { schema: '', package: '', name: '' };
  for (const [key, value] of Object.entries(document)) {
    const field = HEADER_FIELDS.find((each) => each === key.toLowerCase());
    if (field === undefined || value === null) continue;
    if (typeof value !== 'string') throw mustBeText(origin, field);
    if (value.length > LONGEST_NAME)
      throw pastLimit(origin, `"${field}" is longer than the limit of ${LONGEST_NAME} characters`, 'Shorten it.');
    header[field] = value;
  }
  return header;
}

export function mustBeText(origin: Origin, field: string): Problem {
  return invalidFile(
    origin,
    `in the object that begins here, "${field}" must be text`,
    'Put it in quotes: without them 4.10 is a number and "no" a boolean.',
  );
}
