import {
  formatBytes,
  invalidFile,
  nestedTooDeeply,
  pastLimit,
  tooManyValues,
  type DocumentLimits,
  type Place,
} from './limits.js';

export interface Piece {
  format: 'json' | 'yaml';
  text: string;
  start: Place;
}

const TAB = 0x09;
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const HASH = 0x23;
const COMMA = 0x2c;
const DASH = 0x2d;
const DOT = 0x2e;
const OPEN_LIST = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

function isBlank(code: number): boolean {
  return code === SPACE || code === NEWLINE || code === RETURN || code === TAB;
}

/** Cuts a stream of text into documents without parsing them, so that only one is in memory at a time. */
export class Splitter {
  readonly #file: string;
  readonly #limits: DocumentLimits;
  #format: Piece['format'] | undefined;
  /** The current piece: what is scanned, then what is not. */
  #scanned: string[] = [];
  #scannedLength = 0;
  #rest = '';
  #startLine = 1;
  #line = 1;
  #depth = 0;
  #values = 0;
  #inString = false;

  constructor(file: string, limits: DocumentLimits) {
    this.#file = file;
    this.#limits = limits;
  }

  *push(text: string, last: boolean): Generator<Piece> {
    this.#rest += text;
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

  /** How far the text has been scanned. */
  get place(): Place {
    return { file: this.#file, line: this.#line };
  }

  get #start(): Place {
    return { file: this.#file, line: this.#startLine };
  }

  /** `{` begins JSON only if a quoted key follows: `{a: 1}` is YAML. */
  #detectFormat(last: boolean): Piece['format'] | undefined {
    if (/^[ \t\r\n]*{[ \t\r\n]*["}]/.test(this.#rest)) return 'json';
    return last || this.#rest.length > 2 ** 16 || !/^\s*({\s*)?$/.test(this.#rest) ? 'yaml' : undefined;
  }

  /** Scans up to the next line that begins with `---` or `...`, and tells whether there was one. */
  #scanYaml(last: boolean): boolean {
    const text = this.#rest;
    for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) {
      if (at + 4 >= text.length && !last) {
        this.#advance(at);
        return false;
      }
      this.#line++;
      const mark = text.charCodeAt(at + 1);
      if (mark !== DASH && mark !== DOT) continue;
      if (
        text.charCodeAt(at + 2) === mark &&
        text.charCodeAt(at + 3) === mark &&
        isBlank(text.charCodeAt(at + 4) || NEWLINE)
      ) {
        this.#advance(at + 1);
        return true;
      }
    }
    this.#advance(text.length);
    return false;
  }

  /** Scans to the end of the current object, and tells whether it came. */
  #scanJson(): boolean {
    if (this.#depth === 0 && !this.#findObject()) return false;
    const text = this.#rest;
    let depth = this.#depth;
    let inString = this.#inString;
    let line = this.#line;
    let at = 0;
    for (; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (inString) {
        if (code === QUOTE) inString = false;
        else if (code === BACKSLASH) {
          if (at + 1 === text.length) break;
          at++;
        } else if (code === NEWLINE) {
          throw invalidFile({ file: this.#file, line }, 'not valid JSON: a string is not closed on its line');
        }
      } else if (code === SPACE) continue;
      else if (code === QUOTE) inString = true;
      else if (code === NEWLINE) line++;
      else if (code === COMMA) this.#values++;
      else if (code === OPEN_OBJECT || code === OPEN_LIST) {
        this.#values++;
        if (++depth > this.#limits.nestingDepth) throw nestedTooDeeply({ file: this.#file, line }, this.#limits);
      } else if ((code === CLOSE_OBJECT || code === CLOSE_LIST) && --depth === 0) {
        at++;
        break;
      }
    }
    this.#depth = depth;
    this.#inString = inString;
    this.#line = line;
    if (this.#values > this.#limits.documentValues) throw tooManyValues(this.#start, this.#limits);
    this.#advance(at);
    return depth === 0;
  }

  #findObject(): boolean {
    let at = 0;
    for (; isBlank(this.#rest.charCodeAt(at)); at++) if (this.#rest.charCodeAt(at) === NEWLINE) this.#line++;
    this.#rest = this.#rest.slice(at);
    this.#startLine = this.#line;
    const next = this.#rest.codePointAt(0);
    // JSON objects with `---` or comments between them are a YAML file.
    if (next === DASH || next === HASH) this.#format = 'yaml';
    else if (next !== undefined && next !== OPEN_OBJECT) {
      throw invalidFile(this.#start, 'not valid JSON: only white space may stand between two objects');
    }
    return next === OPEN_OBJECT;
  }

  #advance(count: number): void {
    if (count === 0) return;
    this.#scanned.push(this.#rest.slice(0, count));
    this.#rest = this.#rest.slice(count);
    this.#scannedLength += count;
    if (this.#scannedLength > this.#limits.documentBytes) {
      const limit = formatBytes(this.#limits.documentBytes);
      throw pastLimit(this.#start, `the document is larger than the limit of ${limit}`, 'Make it smaller.');
    }
  }

  #cut(format: Piece['format']): Piece {
    const piece = { format, text: this.#scanned.join(''), start: this.#start };
    this.#scanned = [];
    this.#scannedLength = this.#values = 0;
    this.#startLine = this.#line;
    return piece;
  }
}
