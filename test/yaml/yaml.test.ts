import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isProblem } from '../../api/problem.js';
import { decodeText, exactJson, parseDocuments, parseYaml, readDocuments, toYaml } from '../../clients/yaml.js';
import { collect, problemOf } from '../oci/setup.js';

const seed = 20_261;
const utf16be = (text: string) => Buffer.from(text, 'utf16le').swap16();
const pieces = (bytes: Buffer, size: number) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) => bytes.subarray(i * size, (i + 1) * size));

test.for(
  Object.entries({
    yes: true,
    y: true,
    off: false,
    '~': null,
    '010': 8,
    '0644': 420,
    '0o17': 15,
    '0x1F': 31,
    '-0b11': -3,
    '09': 9,
    '1_000': 1000,
    '1.10': 1.1,
    '1e3': 1000,
    '2024-01-02': '2024-01-02',
    '1:30': '1:30',
    '1.2.3': '1.2.3',
    '"yes"': 'yes',
    '!!str 1': '1',
  }),
)('reads the scalar %s as Go does', ([text, value]) => {
  expect(parseYaml(`a: ${text}`, 'f')).toEqual({ a: value });
});

test('merges, lets the last equal key win, and accepts an under-indented bracket', () => {
  expect(parseYaml('x: &x {a: 1, b: 1}\nz: {<<: *x, b: 2, b: 3}', 'f')).toMatchObject({ z: { a: 1, b: 3 } });
  expect(parseYaml('a:\n  keys: [ssh-ed25519 AAAA\n]\n', 'f')).toEqual({ a: { keys: ['ssh-ed25519 AAAA'] } });
});

test('skips empty documents and gives the line of the others', () => {
  expect(parseDocuments('%YAML 1.1\n---\n# note\n---\n\na: 1\n...\n--- {b: 2}\n---\n', 'f')).toEqual([
    { value: { a: 1 }, line: 6 },
    { value: { b: 2 }, line: 8 },
  ]);
});

test.for(['{"a":1}{"b":"}"}', '\n{"a":1}\n---\n{"b":"}"}', '{a: 1}\n---\nb: "}"', '{"a": 1,}\n---\nb: "}"'])(
  'reads %j as two documents',
  (text) => {
    expect(parseDocuments(text, 'f').map(({ value }) => value)).toEqual([{ a: 1 }, { b: '}' }]);
  },
);

describe.for(['a: é😀\nb: |\n  x\n  z\n---\nc: 1\n', '{"a": "é😀"}\n{"c": 1}\n'])('%j as people save it', (text) => {
  test.for(
    Object.entries({
      'a BOM': Buffer.from(`\uFEFF${text}`),
      CRLF: Buffer.from(text.replaceAll('\n', '\r\n')),
      'UTF-16LE': Buffer.from(`\uFEFF${text}`, 'utf16le'),
      'UTF-16BE': utf16be(`\uFEFF${text}`),
    }),
  )('%s changes nothing', async ([, bytes]) => {
    expect(parseDocuments(bytes, 'f')).toEqual(parseDocuments(text, 'f'));
    expect(await collect(readDocuments(pieces(bytes, 3), 'f'))).toEqual(parseDocuments(text, 'f'));
  });
});

test.for(
  Object.entries({
    'UTF-16LE': Buffer.from('a: 1\n', 'utf16le'),
    'UTF-16BE': utf16be('a: 1\n'),
    'UTF-16LE with an accent': Buffer.from('a: é\n', 'utf16le'),
  }),
)('%s without a byte-order mark is named as the cause', async ([, bytes]) => {
  for (const read of [() => parseDocuments(bytes, 'f'), () => collect(readDocuments([bytes], 'f'))])
    expect((await problemOf(read)).message).toMatch(/^f, line 1: .*UTF-16 without a byte-order mark/);
});

test('names the line of text that is not UTF-8', async () => {
  const problem = await problemOf(() => decodeText(Buffer.from('a: 1\nb: café\n', 'latin1'), 'f'));
  expect(problem.message).toMatch(/^f, line 2: .*UTF-8/);
});

test.for([
  'a: 1\nb: *hunter2',
  'a: 1\nb: !hunter2 x',
  'a: 1\nb: hunter2: x',
  '{"a":1}{\n"b": hunter2\n}',
  '{"a":\n"hunter2\n"}',
  '{"a":1}\n{"hunter2": ',
  '{"a":1}\n,hunter2',
  '{"a":\nhunter2}\n{}',
  'a: 1\n--- hunter2',
])('names the line of the error in %j without quoting it', async (text) => {
  const problem = await problemOf(() => parseYaml(text, 'f'));
  expect(problem).toMatchObject({ kind: 'blocked', message: expect.stringMatching(/^f, line 2: /) });
  expect(JSON.stringify(problem)).not.toContain('hunter2');
});

const laughs = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`).join('\n');
test.for(
  Object.entries({
    'deep YAML': '['.repeat(50_000),
    'deep blocks': `a:\n${'- '.repeat(300)}x`,
    'deep JSON': '{"a":'.repeat(50_000),
    'a million JSON values': `{"a":[${'0,'.repeat(1e6)}0]}`,
    'an alias loop': '&a [*a]',
    'doubling aliases': `a0: &a0 x\n${laughs}`,
  }),
)('refuses %s', async ([, text]) => {
  expect(await problemOf(() => parseYaml(text, 'f'))).toMatchObject({ reason: 'LimitExceeded' });
});

test('keeps large integers and __proto__ keys', async () => {
  const json = '{"__proto__":{"a":-9007199254740993},"b":[18446744073709551615,": 12345678901234567890,"]}';
  for (const text of [json, `# YAML\n${json}`]) {
    const [document] = await collect(readDocuments([Buffer.from(text)], 'f', { exactIntegers: true }));
    expect(exactJson(document?.value)).toBe(json);
  }
});

test('quotes what some reader would not take for text', () => {
  expect(toYaml(['on', 'n', '0644', '1_0', '1:30', '2024-01-02', 'plain'])).toBe(
    "- 'on'\n- 'n'\n- '0644'\n- '1_0'\n- '1:30'\n- '2024-01-02'\n- plain\n",
  );
});

const tricky = fc.string({ unit: fc.constantFrom(...'01_.-eyx:# \n"\\{é<'.split(''), '---', '...') });
const object = fc
  .dictionary(tricky, fc.oneof(tricky, fc.jsonValue({ maxDepth: 3 })))
  .map((value) => JSON.parse(JSON.stringify(value)));

test('reads back any documents, in either format, cut anywhere', async () => {
  const property = fc.asyncProperty(
    fc.array(object, { maxLength: 4 }),
    fc.integer({ min: 1, max: 50 }),
    async (values, size) => {
      for (const text of [
        values.map(toYaml).join('---\n'),
        values.map((v) => JSON.stringify(v, null, size % 3)).join(''),
      ]) {
        const documents = await collect(readDocuments(pieces(Buffer.from(text), size), 'f'));
        expect(documents.map(({ value }) => value)).toEqual(values);
      }
    },
  );
  await fc.assert(property, { seed, numRuns: 300 });
});

test('any input gives documents or a Problem', () => {
  const property = fc.property(fc.oneof(tricky, fc.uint8Array()), (input) => {
    let outcome: unknown;
    try {
      outcome = parseDocuments(input, 'f');
    } catch (error) {
      outcome = error;
    }
    expect(Array.isArray(outcome) || isProblem(outcome)).toBe(true);
  });
  fc.assert(property, { seed, numRuns: 1000 });
});

test.for([
  ['```yaml\na: 1\n```\n', 'Markdown fence on line 1'],
  ['a: 1\nb:\u00a02\nc: 3\n', 'no-break space on line 2'],
  ['a: 1\n  b: 2\n', 'Correct the file'],
])('the error for %j advises: %s', ([text, advice]) => {
  expect(() => parseYaml(text!, 'pasted.yaml')).toThrow(advice);
});
