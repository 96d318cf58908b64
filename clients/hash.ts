import { createHash } from 'node:crypto';

/** A short hash of a JSON value. The order of keys does not count. */
export function hashOf(value: unknown, length = 16): string {
  return hashOfText(JSON.stringify(value, sortKeys) ?? '', length);
}

export function hashOfText(text: string | Uint8Array, length = 16): string {
  return createHash('sha256').update(text).digest('hex').slice(0, length);
}

function sortKeys(_key: string, value: unknown): unknown {
  if (value === null || typeof value !== 'object' || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)));
}
