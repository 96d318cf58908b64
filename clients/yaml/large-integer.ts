import { randomUUID } from 'node:crypto';

const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');
const MAY_HOLD_ONE = /[:,[]\s*-?\d{16,}\s*[,}\]]/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

let writingExactly = false;

/** An integer past 2^53. `exactJson` writes all of its digits; `JSON.stringify` rounds it, where a bigint would throw. */
export class LargeInteger {
  readonly digits: string;

  constructor(digits: string) {
    this.digits = digits;
  }

  toJSON(): string | number {
    return writingExactly ? MARK + this.digits : Number(this.digits);
  }

  toString(): string {
    return this.digits;
  }

  // Without a tag of its own, js-yaml turns one that stands as a key into "[object Object]".
  get [Symbol.toStringTag](): string {
    return 'LargeInteger';
  }
}

/** Compact JSON, like `JSON.stringify`, but with every digit of a `LargeInteger`. Node 20 has no `JSON.rawJSON`. */
export function exactJson(value: unknown): string {
  writingExactly = true;
  try {
    const json = JSON.stringify(value) ?? 'null';
    return json.includes(MARK) ? json.replace(MARKED, '$1') : json;
  } finally {
    writingExactly = false;
  }
}

export function parseExactJson(text: string): unknown {
  const rounded: unknown = JSON.parse(text);
  if (!MAY_HOLD_ONE.test(text)) return rounded;
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_key, value: unknown) =>
    typeof value === 'string' && value.startsWith(MARK) ? new LargeInteger(value.slice(MARK.length)) : value,
  );
}
