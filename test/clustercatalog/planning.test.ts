import fc from 'fast-check';
import { expect, test } from 'vitest';
import { goJson } from '../../activities/catalog/reader/go-json.js';
import { settingsFrom } from '../../workers/flags/index.js';

test('all includes clustercatalog only with --catalog-url', () => {
  const has = (given: Record<string, string>) => settingsFrom(given, {}).lifecycles.includes('clustercatalog');
  expect(has({ lifecycles: 'all' })).toBe(false);
  expect(has({ lifecycles: 'all', catalogUrl: 'https://catalogs.test/' })).toBe(true);
  expect(has({ lifecycles: 'all,clustercatalog' })).toBe(true);
  expect(() => has({ lifecycles: 'all', catalogUrl: 'catalogs.test' })).toThrow('--catalog-url');
});

test("JSON is written as Go's", () => {
  expect(goJson({ '😀': -0, '\uFFFF': ['\ud800', '\\ud800', '\u2029<é'], 9: 1e21, 10: 1e-7 })).toBe(
    '{"10":1e-7,"9":1e+21,"\uFFFF":["\uFFFD","\\\\ud800","\\u2029<é"],"😀":-0}',
  );
});

test('any value is written with its keys in byte order at every depth', () => {
  const slowly = (value: any): string => {
    if (typeof value !== 'object' || value === null) return Object.is(value, -0) ? '-0' : JSON.stringify(value);
    if (Array.isArray(value)) return `[${value.map(slowly).join()}]`;
    const keys = Object.keys(value).sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    return `{${keys.map((key) => `${slowly(key)}:${slowly(value[key])}`).join()}}`;
  };
  const stringUnit = fc.constantFrom('1', '9', '0', 'a', 'B', '\\', '"', '\uFFFF', '😀');
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit }), (value) => {
      expect(goJson(value)).toBe(slowly(value));
    }),
    { seed: 20_261, numRuns: 1000 },
  );
});
