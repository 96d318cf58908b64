import { isProblem, type Problem } from '../../api/problem.js';
import { decoderFor, type Decode } from './encoding.js';
import { parseExactJson } from './large-integer.js';
import { DOCUMENT_LIMITS, type DocumentLimits, type Place } from './limits.js';
import { jsonProblem, loadYaml, SMALL_DOCUMENT, type ParseOptions } from './parse.js';
import { Splitter, type Piece } from './splitter.js';

export interface Document {
  value: unknown;
  /** The line of its first content, counted from 1. */
  line: number;
}

export interface ReadOptions {
  /** Default: `DOCUMENT_LIMITS`. */
  limits?: DocumentLimits;
  /** Read integers past 2^53 as `LargeInteger`. Default: they are rounded. */
  exactIntegers?: boolean;
}

/** A line with no content: blank, a comment, a directive or a document marker. */
const EMPTY_LINE = /(?:%[^\r\n]*|(?:(?:---|\.\.\.)(?=\s|$))?[ \t]*(?:#[^\r\n]*)?)(?:\r\n?|\n|$)/y;

/** Like `parseDocuments`, for a file of any size. The first chunk holds the whole byte-order mark, if there is one. */
export async function* readDocuments(
  bytes: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  fileName: string,
  options: ReadOptions = {},
): AsyncGenerator<Document> {
  const reader = new DocumentReader(fileName, options);
  let decode: Decode | undefined;
  for await (const chunk of bytes) yield* reader.push((decode ??= decoderFor(chunk))(chunk, reader.place, true));
  if (decode) yield* reader.push(decode(new Uint8Array(0), reader.place));
  yield* reader.end();
}

/** Takes text in pieces of any size and gives the documents that they complete. */
export class DocumentReader {
  readonly #splitter: Splitter;
  readonly #options: ParseOptions;
  #sawJson = false;
  #notJson: Problem | undefined;

  constructor(fileName: string, { limits = DOCUMENT_LIMITS, exactIntegers = false }: ReadOptions = {}) {
    this.#splitter = new Splitter(fileName, limits);
    this.#options = { limits, exactIntegers };
  }

  get place(): Place {
    return this.#splitter.place;
  }

  *push(text: string): Generator<Document> {
    for (const piece of this.#splitter.push(text, false)) yield* this.#parse(piece);
  }

  *end(): Generator<Document> {
    for (const piece of this.#splitter.push('', true)) yield* this.#parse(piece);
  }

  #parse({ format, text, start }: Piece): Document[] {
    return format === 'json' ? this.#parseJson(text, start) : this.#parseYaml(text, start);
  }

  #parseYaml(text: string, start: Place): Document[] {
    let line = start.line;
    let at = 0;
    for (EMPTY_LINE.lastIndex = 0; at < text.length && EMPTY_LINE.test(text); line++) at = EMPTY_LINE.lastIndex;
    if (at === text.length) return [];
    return loadYaml(text, start, this.#options)
      .filter((value) => value !== null && value !== undefined)
      .map((value) => ({ value, line }));
  }

  /** A lone object that is not JSON may still be YAML. In a stream of objects, each must be JSON. */
  #parseJson(text: string, start: Place): Document[] {
    if (this.#notJson !== undefined) throw this.#notJson;
    const first = !this.#sawJson;
    this.#sawJson = true;
    try {
      return [{ value: this.#options.exactIntegers ? parseExactJson(text) : JSON.parse(text), line: start.line }];
    } catch (error) {
      this.#notJson = jsonProblem(error, text, start);
    }
    if (!first || text.length > SMALL_DOCUMENT) throw this.#notJson;
    try {
      return this.#parseYaml(text, start);
    } catch (error) {
      throw isProblem(error, 'InvalidFile') ? this.#notJson : error;
    }
  }
}
