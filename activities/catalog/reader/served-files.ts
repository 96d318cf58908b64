/** What a served catalog is on disk. */
import { createHash } from 'node:crypto';
import { HEADER_FIELDS, type Header } from '../content/header.js';

export const FILES = { plain: 'all.jsonl', gzip: 'all.jsonl.gz', index: 'index', inventory: 'inventory.json' } as const;

export interface Inventory {
  /** Of the other files, in bytes. */
  sizes: Record<'plain' | 'gzip' | 'index', number>;
  packages: number;
  bundles: number;
}

/** From `start` up to, but without, `end`. */
export interface Span {
  start: number;
  end: number;
}

// The index has a row for each line: its length, and a hash of each field of its header. So no catalog makes it large.
const HASH_BYTES = 12;
const ROW_BYTES = 4 + HEADER_FIELDS.length * HASH_BYTES;

function hashOf(text: string): Buffer {
  return createHash('sha256').update(text).digest().subarray(0, HASH_BYTES);
}

export function indexRow(header: Header, lineBytes: number): Buffer {
  const row = Buffer.concat([Buffer.alloc(4), ...HEADER_FIELDS.map((field) => hashOf(header[field]))]);
  row.writeUInt32LE(lineBytes);
  return row;
}

/** Where the lines are whose headers have all the values that are not empty. */
export function spansOf(index: Buffer, wanted: Header): Span[] {
  const tests = HEADER_FIELDS.flatMap((field, place) =>
    wanted[field] ? { hash: hashOf(wanted[field]), at: 4 + place * HASH_BYTES } : [],
  );
  const spans: Span[] = [];
  for (let row = 0, start = 0; row < index.length; row += ROW_BYTES) {
    const end = start + index.readUInt32LE(row);
    if (tests.every(({ hash, at }) => hash.compare(index, row + at, row + at + HASH_BYTES) === 0)) {
      const last = spans.at(-1);
      if (last?.end === start) last.end = end;
      else spans.push({ start, end });
    }
    start = end;
  }
  return spans;
}
