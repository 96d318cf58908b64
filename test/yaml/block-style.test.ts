import fc from 'fast-check';
import yaml from 'js-yaml';
import { expect, test } from 'vitest';
import { parseBlockStyle } from '../../clients/yaml/block-style.js';
import { exactSchema } from '../../clients/yaml/schema.js';

const words = [
  'a',
  'b c',
  ' ',
  '  ',
  '\n',
  '\n\n',
  '\n  ',
  '\n    ',
  ':',
  ': ',
  '#',
  '- ',
  '-',
  "'",
  '"',
  '\\',
  '\t',
  '|',
  '1',
  'no',
  'é',
  '\u00a0',
  '\u2028',
  '[]',
  '<<',
  '\\ ',
  '\\x41',
  '...',
];
const text = fc.string({ unit: fc.constantFrom(...words), maxLength: 5 });
const key = fc.constantFrom('a', 'b', 'c.d/e', 'constructor');
const { mapping } = fc.letrec((tie) => ({
  mapping: fc.dictionary(key, tie('value'), { minKeys: 1, maxKeys: 2 }),
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom('a b', 'a\nb\n', 'a\n\n', '\n a\n', 1, null),
    text,
    tie('mapping'),
    fc.array(tie('value'), { maxLength: 2 }),
  ),
}));
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom('', ...words)), { maxLength: 3 });

test('whatever the shortcut reads, js-yaml reads the same, also after random edits', () => {
  let read = 0;
  const property = fc.property(mapping, fc.boolean(), edits, (value, noArrayIndent, changes) => {
    let document = yaml.dump(value, { noArrayIndent, lineWidth: -1 });
    for (const [place, removed, added] of changes) {
      const at = document.length - (place % document.length);
      document = document.slice(0, at) + added + document.slice(at + removed);
    }
    const result = parseBlockStyle(document, 200, true);
    if (result === undefined) return;
    read++;
    expect(JSON.stringify(result), JSON.stringify(document)).toBe(
      JSON.stringify(yaml.load(document, { schema: exactSchema, json: true })),
    );
  });
  fc.assert(property, { seed: 7, numRuns: 20_000 });
  expect(read).toBeGreaterThan(4000);
});
