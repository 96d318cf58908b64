import { formatBytes, invalidFile, nestedTooDeeply, pastLimit, type DocumentLimits, type Place } from './limits.js';

export interface Piece {
  format: 'json' | 'yaml';
  bytes: Buffer;
  start: Place;
}

const TAB = 0x09;
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const HASH = 0x23;
const DASH = 0x2d;
const DOT = 0x2e;
const OPEN_LIST = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

function isBlank(byte: number | undefined): boolean {
  return byte === SPACE || byte === NEWLINE || byte === RETURN || byte === TAB;
}

/** Cuts a stream of UTF-8 into documents without parsing them, so that only one is in memory at a time. */
export class Splitter {
  readonly #file: string;
  readonly #limits: DocumentLimits;
  #format: Piece['format'] | undefined;
  /** The current piece: what is scanned, then what is not. */
  #scanned: Buffer[] = [];
  #scannedBytes = 0;
  #rest: Buffer = Buffer.alloc(0);
  #startLine = 1;
  #line = 1;
  #depth = 0;
  #inString = false;

  constructor(file: string, limits: DocumentLimits) {
    this.#file = file;
    this.#limits = limits;
  }

  *push(bytes: Buffer, last: boolean): Generator<Piece> {
    this.#rest = this.#rest.length === 0 ? bytes : Buffer.concat([this.#rest, bytes]);
    this.#format ??= this.#detectFormat(last);
    while (this.#format === 'json' && this.#scanJson()) yield this.#cut('json');
    while (this.#format === 'yaml' && this.#scanYaml(last)) yield this.#cut('yaml');
    if (!last) return;
    if (this.#format === 'yaml') yield this.#cut('yaml');
    else if (this.#depth > 0) {
      throw invalidFile(
        this.#start,
        'the JSON object that begins here is never closed',
        'Check that the file is whole and that its quotes and brackets match.',
      );
    }
  }

  get #start(): Place {
    return { file: this.#file, line: this.#startLine };
  }

  /** `{` begins JSON only if a quoted key follows: `{a: 1}` is YAML. */
  #detectFormat(last: boolean): Piece['format'] | undefined {
    const first = this.#rest.findIndex((byte) => !isBlank(byte));
    if (first >= 0 && this.#rest[first] !== OPEN_OBJECT) return 'yaml';
    const second = first < 0 ? undefined : this.#rest.subarray(first + 1).find((byte) => !isBlank(byte));
    if (second === QUOTE || second === CLOSE_OBJECT) return 'json';
    return second !== undefined || last || this.#rest.length > 2 ** 16 ? 'yaml' : undefined;
  }

  /** Scans up to the next line that begins with `---` or `...`, and tells whether there was one. */
  #scanYaml(last: boolean): boolean {
    const bytes = this.#rest;
    for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) {
      if (at + 4 >= bytes.length && !last) {
        this.#advance(at);
        return false;
      }
      this.#line++;
      const mark = bytes[at + 1];
      if (mark !== DASH && mark !== DOT) continue;
      if (bytes[at + 2] === mark && bytes[at + 3] === mark && isBlank(bytes[at + 4] ?? NEWLINE)) {
        this.#advance(at + 1);
        return true;
      }
    }
    this.#advance(bytes.length);
    return false;
  }

  /** Scans to the end of the current object, and tells whether it came. */
  #scanJson(): boolean {
    if (this.#depth === 0 && !this.#findObject()) return false;
    const bytes = this.#rest;
    let depth = this.#depth;
    let inString = this.#inString;
    let line = this.#line;
    let at = 0;
    for (; at < bytes.length; at++) {
      const byte = bytes[at];
      if (inString) {
        if (byte === QUOTE) inString = false;
        else if (byte === BACKSLASH) {
          if (at + 1 === bytes.length) break;
          at++;
        } else if (byte === NEWLINE) {
          throw invalidFile({ file: this.#file, line }, 'not valid JSON: a string is not closed on its line');
        }
      } else if (byte === SPACE) continue;
      else if (byte === QUOTE) inString = true;
      else if (byte === NEWLINE) line++;
      else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
        if (++depth > this.#limits.nestingDepth) throw nestedTooDeeply({ file: this.#file, line }, this.#limits);
      } else if ((byte === CLOSE_OBJECT || byte === CLOSE_LIST) && --depth === 0) {
        at++;
        break;
      }
    }
    this.#depth = depth;
    this.#inString = inString;
    this.#line = line;
    this.#advance(at);
    return depth === 0;
  }

  #findObject(): boolean {
    let at = 0;
    for (; isBlank(this.#rest[at]); at++) if (this.#rest[at] === NEWLINE) this.#line++;
    this.#rest = this.#rest.subarray(at);
    this.#startLine = this.#line;
    const next = this.#rest[0];
    // JSON objects with `---` or comments between them are a YAML file.
    if (next === DASH || next === HASH) this.#format = 'yaml';
    else if (next !== undefined && next !== OPEN_OBJECT) {
      throw invalidFile(this.#start, 'not valid JSON: only white space may stand between two objects');
    }
    return next === OPEN_OBJECT;
  }

  #advance(count: number): void {
    if (count === 0) return;
    this.#scanned.push(this.#rest.subarray(0, count));
    this.#rest = this.#rest.subarray(count);
    this.#scannedBytes += count;
    if (this.#scannedBytes > this.#limits.documentBytes) {
      const limit = formatBytes(this.#limits.documentBytes);
      throw pastLimit(this.#start, `the document is larger than the limit of ${limit}`, 'Make it smaller.');
    }
  }

  #cut(format: Piece['format']): Piece {
    const piece = { format, bytes: Buffer.concat(this.#scanned), start: this.#start };
    this.#scanned = [];
    this.#scannedBytes = 0;
    this.#startLine = this.#line;
    return piece;
  }
}
