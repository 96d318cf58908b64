import { isUtf8 } from 'node:buffer';
import { blocked, type Problem } from '../../api/problem.js';
import { invalidFile, type Place } from './limits.js';

const SAVE_AS_UTF8 = 'Save the file as UTF-8.';
const NEWLINE = 0x0a;
const BYTES_TO_DECIDE = 4;

/** Text from a file as people save it: UTF-8 or UTF-16, with or without a byte-order mark. */
export function decodeText(bytes: Uint8Array, fileName: string): string {
  const transcoder = new Utf8Transcoder(fileName);
  return decodeUtf8(Buffer.concat([transcoder.push(bytes), transcoder.end()]), { file: fileName, line: 1 });
}

export function decodeUtf8(bytes: Buffer, start: Place): string {
  if (isUtf8(bytes)) return bytes.toString();
  let line = start.line;
  for (let from = 0, to = bytes.indexOf(NEWLINE); to >= 0 && isUtf8(bytes.subarray(from, to)); line++) {
    from = to + 1;
    to = bytes.indexOf(NEWLINE, from);
  }
  throw invalidFile({ ...start, line }, 'the text is not valid UTF-8 (it may be Latin-1, or binary)', SAVE_AS_UTF8);
}

/** Drops a byte-order mark and turns UTF-16 into UTF-8, piece by piece. Other bytes pass unchecked. */
export class Utf8Transcoder {
  readonly #file: string;
  #head: Buffer | undefined = Buffer.alloc(0);
  #utf16: InstanceType<typeof TextDecoder> | undefined;

  constructor(file: string) {
    this.#file = file;
  }

  push(chunk: Uint8Array): Buffer {
    const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
    if (this.#head === undefined) return this.#convert(bytes, true);
    this.#head = this.#head.length === 0 ? bytes : Buffer.concat([this.#head, bytes]);
    return this.#head.length < BYTES_TO_DECIDE ? Buffer.alloc(0) : this.#convert(this.#decide(this.#head), true);
  }

  end(): Buffer {
    return this.#convert(this.#head === undefined ? Buffer.alloc(0) : this.#decide(this.#head), false);
  }

  #decide(head: Buffer): Buffer {
    this.#head = undefined;
    const start = head.toString('hex', 0, BYTES_TO_DECIDE);
    if (/^(fffe0000|0000feff|(?!00)..000000|000000(?!00))/.test(start)) throw this.#unreadable('is UTF-32');
    // Without a mark, UTF-16 shows by the zero half of its first character, which is ASCII in YAML and JSON.
    if (/^(fffe|(?!00)..00)/.test(start)) this.#utf16 = new TextDecoder('utf-16le', { fatal: true });
    else if (/^(feff|00(?!00).)/.test(start)) this.#utf16 = new TextDecoder('utf-16be', { fatal: true });
    return start.startsWith('efbbbf') ? head.subarray(3) : head;
  }

  #convert(bytes: Buffer, stream: boolean): Buffer {
    if (this.#utf16 === undefined) return bytes;
    try {
      return Buffer.from(this.#utf16.decode(bytes, { stream }));
    } catch {
      throw this.#unreadable('begins as UTF-16 but is cut short, damaged or binary');
    }
  }

  #unreadable(cause: string): Problem {
    return blocked('InvalidFile', `${this.#file} ${cause}`, { fix: SAVE_AS_UTF8 });
  }
}
