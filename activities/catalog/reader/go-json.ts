const DIFFERS = /\\\\|\\ud[89a-f][\da-f]{2}|[\u2028\u2029]/g;
const IN_GO: Record<string, string> = { '\\\\': '\\\\', '\u2028': '\\u2028', '\u2029': '\\u2029' };

/** Compact JSON as Go writes it: keys in byte order, two more characters escaped, and no half of a surrogate pair. */
export function goJson(value: unknown): string {
  const json = unlikeStringify(value) ?? JSON.stringify(value);
  const differs = json.includes('\\ud') || json.includes('\u2028') || json.includes('\u2029');
  return differs ? json.replace(DIFFERS, (found) => IN_GO[found] ?? '\uFFFD') : json;
}

/** Undefined where `JSON.stringify` is right, which is far faster, and is so for nearly all of a real catalog. */
function unlikeStringify(value: unknown): string | undefined {
  if (typeof value !== 'object' || value === null) return Object.is(value, -0) ? '-0' : undefined;
  if (Array.isArray(value)) {
    const items = value.map(unlikeStringify);
    if (items.every((item) => item === undefined)) return undefined;
    return `[${items.map((item, index) => item ?? JSON.stringify(value[index])).join(',')}]`;
  }
  const object = value as Record<string, unknown>;
  const keys = Object.keys(object);
  const isSorted = keys.every((key, index) => index === 0 || inByteOrder(keys[index - 1] ?? '', key) < 0);
  if (!isSorted) keys.sort(inByteOrder);
  const items = keys.map((key) => unlikeStringify(object[key]));
  if (isSorted && items.every((item) => item === undefined)) return undefined;
  return `{${keys.map((key, index) => `${JSON.stringify(key)}:${items[index] ?? JSON.stringify(object[key])}`).join(',')}}`;
}

/** UTF-8 sorts as code points do, which UTF-16 does not. */
function inByteOrder(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}
