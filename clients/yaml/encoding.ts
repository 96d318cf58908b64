import { invalidFile, type Place } from './limits.js';

const MARKS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };

export type Decode = (bytes: Uint8Array, place: Place, more?: boolean) => string;

/** Text from a file as people save it: UTF-8, or what its byte-order mark says. */
export function decodeText(bytes: Uint8Array, fileName: string): string {
  return decoderFor(bytes)(bytes, { file: fileName, line: 1 });
}

/** Decodes a file that begins with `head`, in one piece or several. */
export function decoderFor(head: Uint8Array): Decode {
  const decoder = new TextDecoder(MARKS[Buffer.from(head.subarray(0, 2)).toString('hex')] ?? 'utf-8', { fatal: true });
  return (bytes, { file, line }, more = false) => {
    const refuse = (before: string | undefined, cause: string): Error =>
      invalidFile({ file, line: line + (before ?? '').split('\n').length - 1 }, cause, 'Save the file as UTF-8.');
    let text: string;
    try {
      text = decoder.decode(bytes, { stream: more });
    } catch {
      const [before] = new TextDecoder(decoder.encoding).decode(bytes).split(/(?<!^\uFFFD{0,2})\uFFFD/, 1);
      const cause = 'it may be Latin-1, UTF-16 without a byte-order mark, or binary';
      throw refuse(before, `the text is not valid ${decoder.encoding.toUpperCase()} (${cause})`);
    }
    if (!text.includes('\0')) return text;
    const cause = 'the text holds zero bytes (it may be UTF-16 without a byte-order mark, UTF-32, or binary)';
    throw refuse(text.split('\0', 1)[0], cause);
  };
}
