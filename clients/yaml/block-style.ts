/**
 * A shortcut for the plain block style that programs write, since parsing is most of what publishing a catalog costs.
 * It never reports an error: at anything unusual (comments, anchors, tags, flow style) it gives up, and js-yaml decides.
 */
import yaml from 'js-yaml';
import { plainScalar } from './schema.js';

// oxlint-disable-next-line no-control-regex
const UNUSUAL_CHARACTER = /[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff\ufffe\uffff]/;
const KEY = /[A-Za-z][\w./-]*(?=:(?: |$))/y;
const LITERAL_HEADER = /^\|[1-9]?[-+]?$/;
const INDICATORS = '?:,[]{}#&*!|>%@`';
const SPACE = 0x20;

class GiveUp extends Error {}

/** The document's value, or nothing if js-yaml must read it. */
export function parseBlockStyle(text: string, maxDepth: number, exactIntegers: boolean): unknown {
  if (UNUSUAL_CHARACTER.test(text)) return undefined;
  try {
    return new BlockParser(text, maxDepth, exactIntegers).document();
  } catch (error) {
    if (error instanceof GiveUp) return undefined;
    throw error;
  }
}

class BlockParser {
  readonly #lines: string[];
  readonly #maxDepth: number;
  readonly #exactIntegers: boolean;
  #at = 0;

  constructor(text: string, maxDepth: number, exactIntegers: boolean) {
    this.#lines = text.split('\n');
    if (text.endsWith('\n')) this.#lines.pop();
    this.#maxDepth = maxDepth;
    this.#exactIntegers = exactIntegers;
  }

  document(): unknown {
    if (this.#line === '---') this.#at++;
    if (this.#nextIndent() !== 0) throw new GiveUp();
    return this.#mapping(0, 1);
  }

  get #line(): string {
    return this.#lines[this.#at] ?? '';
  }

  /** Moves to the next line that is not blank and gives its indentation, or -1 at the end. */
  #nextIndent(): number {
    for (; this.#at < this.#lines.length; this.#at++) {
      const indent = skipSpaces(this.#line, 0);
      if (indent < this.#line.length) return indent;
    }
    return -1;
  }

  #keyAt(column: number): string | undefined {
    KEY.lastIndex = column;
    return KEY.test(this.#line) ? this.#line.slice(column, KEY.lastIndex) : undefined;
  }

  #mapping(column: number, depth: number): Record<string, unknown> {
    if (depth >= this.#maxDepth) throw new GiveUp();
    const mapping: Record<string, unknown> = {};
    for (;;) {
      const key = this.#keyAt(column);
      if (key === undefined || plainScalar(key, false) !== key) throw new GiveUp();
      const start = skipSpaces(this.#line, column + key.length + 1);
      mapping[key] = start < this.#line.length ? this.#scalar(start, column) : this.#nested(column, depth + 1);
      const indent = this.#nextIndent();
      if (indent < column) return mapping;
      if (indent > column) throw new GiveUp();
    }
  }

  /** The value of a key that ends its line. */
  #nested(parent: number, depth: number): unknown {
    this.#at++;
    const indent = this.#nextIndent();
    if (indent >= parent && this.#line.startsWith('- ', indent)) return this.#list(indent, depth);
    return indent > parent ? this.#mapping(indent, depth) : null;
  }

  #list(column: number, depth: number): unknown[] {
    if (depth >= this.#maxDepth) throw new GiveUp();
    const list: unknown[] = [];
    do {
      const start = skipSpaces(this.#line, column + 1);
      if (start === this.#line.length) throw new GiveUp();
      list.push(this.#keyAt(start) === undefined ? this.#scalar(start, column) : this.#mapping(start, depth + 1));
    } while (this.#nextIndent() === column && this.#line.startsWith('- ', column));
    return list;
  }

  #scalar(start: number, parent: number): unknown {
    let text = this.#line.slice(start);
    const quoted = text.startsWith('"') || text.startsWith("'");
    this.#at++;
    if (LITERAL_HEADER.test(text)) return this.#literal(parent, text);

    // Further lines are folded in: a line break becomes a space, and each blank line a line break.
    for (let from = this.#at, indent; (indent = this.#nextIndent()) > parent; from = ++this.#at) {
      const last = this.#lines[from - 1] ?? '';
      if (last.endsWith(' ') || last.endsWith('\\')) throw new GiveUp();
      if (!quoted && (last.endsWith(':') || this.#line[indent] === '#')) throw new GiveUp();
      text += (this.#at === from ? ' ' : '\n'.repeat(this.#at - from)) + this.#line.slice(indent);
    }
    return flowScalar(text, this.#exactIntegers);
  }

  /** A digit in `header` gives the indentation. Of the final line breaks one stays, with `-` none, with `+` all. */
  #literal(parent: number, header: string): string {
    const stated = Number.parseInt(header.slice(1)) || 0;
    const margin = stated > 0 ? parent + stated : skipSpaces(this.#line, 0);
    if (margin <= parent || (stated === 0 && margin === this.#line.length)) throw new GiveUp();
    const lines: string[] = [];
    for (; this.#at < this.#lines.length; this.#at++) {
      if (skipSpaces(this.#line, 0) < Math.min(margin, this.#line.length)) break;
      lines.push(this.#line.slice(margin));
    }
    if (lines.every((line) => line === '')) throw new GiveUp();
    while (!header.endsWith('+') && lines.at(-1) === '') lines.pop();
    return lines.join('\n') + (header.endsWith('-') ? '' : '\n');
  }
}

function skipSpaces(line: string, from: number): number {
  let at = from;
  while (at < line.length && line.charCodeAt(at) === SPACE) at++;
  return at;
}

function flowScalar(text: string, exactIntegers: boolean): unknown {
  if (text === '{}') return {};
  if (text === '[]') return [];
  if (text.includes('\t') || text.endsWith(' ')) throw new GiveUp();
  const first = text.charAt(0);
  if (first === '"') return doubleQuoted(text);
  if (first === "'") {
    const parts = text.slice(1, -1).split("''");
    if (text.length < 2 || !text.endsWith("'") || parts.some((part) => part.includes("'"))) throw new GiveUp();
    return parts.join("'");
  }
  if (INDICATORS.includes(first) || (first === '-' && !/^-\w/.test(text))) throw new GiveUp();
  if (text.includes(': ') || text.endsWith(':') || text.includes(' #')) throw new GiveUp();
  return plainScalar(text, exactIntegers);
}

/** JSON's escapes mean the same in YAML. Text with other escapes goes to js-yaml, without the rest of its document. */
function doubleQuoted(text: string): unknown {
  try {
    if (!/\\[^"\\/bfnrtu]/.test(text)) return JSON.parse(text);
    if (/^"[^"\n]*"$/.test(text.replace(/\\./g, ''))) return yaml.load(text);
  } catch {
    // js-yaml reports it, with its line.
  }
  throw new GiveUp();
}
