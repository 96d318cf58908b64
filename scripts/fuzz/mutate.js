// Inputs for a parser: its examples, damaged. Each follows from the seed and its number alone, so it can be made again.
import { createHash } from 'node:crypto';

const ODD_CHARACTERS = '\0\t\r\n "\'\\/:,=-*?.#&!|>[]{}%@0\u00a0\u2028\ufeff\u202eİ😀'.match(/./gsu);
const ODD_VALUES = [
  '',
  '-1',
  '1e999',
  '9'.repeat(30),
  'null',
  'true',
  '[]',
  '{}',
  '__proto__',
  'constructor',
  'toString',
];
const ODD_WORDS = [...ODD_CHARACTERS, ...ODD_VALUES];
const WORD = /[\w.+/-]+/g;

function seeded(text) {
  let state = createHash('sha256').update(text).digest().readUInt32BE();
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  return { below, pick: (choices) => choices[below(choices.length)] };
}

export function inputOf({ examples, words, mostBytes }, seed, number) {
  const { below, pick } = seeded(`${seed} ${number}`);
  const word = () => pick(pick([words, ODD_WORDS]));
  const piece = (text, longest) => text.slice(below(text.length)).slice(0, 1 + below(longest));
  const put = (text, added, removed = 0, at = below(text.length + 1)) =>
    text.slice(0, at) + added + text.slice(at + removed);
  const replaceOne = (text, pattern, change) => {
    const found = pick([...text.matchAll(pattern)]);
    return found ? put(text, change(found[0]), found[0].length, found.index) : text;
  };
  const mutations = [
    (text) => put(text, word()),
    (text) => put(text, '', 1 + below(20)),
    (text) => put(text, piece(pick(examples), 80), below(20)),
    (text) => replaceOne(text, WORD, word),
    (text) => replaceOne(text, WORD, () => pick(pick(examples).match(WORD))),
    (text) => replaceOne(text, /(?<=[:=] ).+/g, word),
    (text) => replaceOne(text, /.*\n/g, (line) => pick(['', line + line, ` ${line}`, `${word()}\n${line}`])),
  ];

  let text = pick(examples);
  for (let left = pick([1, 1, 2, 3, 8]); left > 0; left--) text = pick(mutations)(text);
  // Time that grows faster than the input shows only on a long one.
  if (below(200) === 0) {
    const flood = (unit) => unit.repeat(Math.max(0, mostBytes - text.length) / (Buffer.byteLength(unit) || 1));
    text = pick([
      () => put(text, flood(word())),
      () => put(text, flood(piece(text, 12))),
      () => replaceOne(text, /.*\n/g, flood),
    ])();
  }
  const bytes = Buffer.from(text, below(200) === 0 ? 'utf16le' : 'utf8');
  if (below(30) === 0) bytes[below(bytes.length)] = below(256);
  return bytes;
}
