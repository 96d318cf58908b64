import { Decompress } from 'fzstd';
import { bytesAt, chunksIn, type OpenFile } from './open-file.js';

/** Four bytes of zstd can stand for 128 KiB, so this much input unpacks to at most 8 MiB. */
const STEP_BYTES = 256;
/** The largest window that the zstd program accepts without being asked. */
const MAX_WINDOW_BYTES = 2 ** 27;
const FRAME_MAGIC = 0xfd2fb528;
const SKIPPABLE_MAGIC = 0x184d2a5;

export function* unzstd(file: OpenFile): Generator<Buffer> {
  checkWindows(file);
  const blocks: Buffer[] = [];
  const decoder = new Decompress((block) => {
    if (block.length > 0) blocks.push(Buffer.from(block));
  });
  for (const chunk of chunksIn(file)) {
    for (let at = 0; at < chunk.length; at += STEP_BYTES) {
      decoder.push(chunk.subarray(at, at + STEP_BYTES));
      yield* blocks.splice(0);
    }
  }
  decoder.push(new Uint8Array(0), true);
  yield* blocks;
}

/** The decoder takes whatever memory a frame asks for, and from outside the heap. RFC 8878, section 3.1. */
function checkWindows(file: OpenFile): void {
  const numberAt = (at: number, length: number): number =>
    bytesAt(file, at, length).reduceRight((sum, byte) => sum * 256 + byte, 0);
  for (let at = 0; bytesAt(file, at, 1).length > 0;) {
    const magic = numberAt(at, 4);
    if (magic >>> 4 === SKIPPABLE_MAGIC) {
      at += 8 + numberAt(at + 4, 4);
      continue;
    }
    if (magic !== FRAME_MAGIC) throw new Error('something else follows its zstd frames');
    const flags = numberAt(at + 4, 1);
    const isOneSegment = (flags & 0x20) !== 0;
    const sizeAt = at + (isOneSegment ? 5 : 6) + ((1 << (flags & 3)) >> 1);
    const sizeBytes = flags >> 6 === 0 ? Number(isOneSegment) : 1 << (flags >> 6);
    const scale = numberAt(at + 5, 1);
    const window = isOneSegment ? numberAt(sizeAt, sizeBytes) : 2 ** (10 + (scale >> 3)) * (1 + (scale & 7) / 8);
    if (window > MAX_WINDOW_BYTES) throw new Error('a zstd window is larger than the limit of 128 MiB');

    at = sizeAt + sizeBytes;
    for (let isLast = false; !isLast;) {
      if (bytesAt(file, at, 3).length < 3) throw new Error('a zstd frame is cut short');
      const block = numberAt(at, 3);
      isLast = (block & 1) === 1;
      at += 3 + ((block & 6) === 2 ? 1 : block >> 3);
    }
    if (flags & 4) at += 4;
  }
}
