import parseRange from 'range-parser';

/** The bytes from `start` up to, but without, `end`. */
export interface Span {
  start: number;
  end: number;
}

/** Reads `Range`. Anything but one range of bytes is ignored, as HTTP allows. */
export function rangeOf(header: string | undefined, size: number): Span | 'unsatisfiable' | undefined {
  if (!header?.startsWith('bytes=') || size === 0) return undefined;
  const ranges = parseRange(size, header, { combine: true });
  if (ranges === -1) {
    // range-parser says so of two more: a suffix longer than the file, and a range that ends before it starts.
    const first = parseInt(header.slice('bytes='.length));
    if (first < 0) return { start: 0, end: size };
    return first > 0 && first < size ? undefined : 'unsatisfiable';
  }
  const [only, second] = ranges === -2 ? [] : ranges;
  return only && !second ? { start: only.start, end: only.end + 1 } : undefined;
}
