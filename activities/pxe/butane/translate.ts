/** Checks each value against its field, and gives it the name and the form that Ignition expects. */
import { isUtf8 } from 'node:buffer';
import { invalid, isMapping, type Mapping } from './config.js';
import type { Field, Fields } from './fields.js';
import { Unquoted } from './read.js';
import type { Dialect } from './variants.js';

export function translateMapping(given: Mapping, fields: Fields, at: string, dialect: Dialect): Mapping {
  const result: Mapping = {};
  const unknown = new Set(Object.keys(given));
  const absent: string[] = [];
  for (const [declared, field] of Object.entries(fields)) {
    const [key = '', since = 0] = declared.split(/[!@]/);
    const place = at ? `${at}.${key}` : key;
    if (!unknown.delete(key)) absent.push(key);
    if (given[key] === undefined || given[key] === null) {
      if (declared.endsWith('!')) throw invalid(place, 'is required');
    } else if (Number(since) > dialect.level) {
      dialect.warn(place, `is ignored, because ${dialect.name} does not have it; raise "version"`);
    } else {
      const value = translate(given[key], field, place, dialect);
      if (value === '' && declared.endsWith('!')) throw invalid(place, 'is empty');
      if (value !== undefined) result[camelCase(key)] = value;
    }
  }
  // An unknown key is never quoted: with wrong indentation, it may be a piece of a secret.
  const meant = absent.filter((key) => [...unknown].some((other) => resembles(other, key)));
  const hint = meant.length > 0 ? `; did you mean ${meant.join(', ')}?` : '';
  if (unknown.size > 0) dialect.warn(`unknown keys in ${at || 'the document'}`, `are ignored (${unknown.size})${hint}`);

  const { inline, ...others } = result;
  if (!Buffer.isBuffer(inline)) return result;
  if (others.source !== undefined) throw invalid(at, 'has both "inline" and "source"');
  return { ...others, source: dataUrl(inline) };
}

export function dataUrl(content: Buffer): string {
  return `data:;base64,${content.toString('base64')}`;
}

function translate(value: unknown, field: Field, at: string, dialect: Dialect): unknown {
  if (Array.isArray(field)) {
    if (!Array.isArray(value)) throw invalid(at, 'must be a list');
    return value.flatMap((item, index) =>
      item === null ? [] : [translate(item, field[0], `${at}[${index}]`, dialect)],
    );
  }
  if (typeof field === 'object') {
    if (!isMapping(value)) throw invalid(at, 'must be a mapping');
    return translateMapping(value, field, at, dialect);
  }
  if (field === 'unused') return undefined;
  if (field === 'local') {
    if (Array.isArray(value) && value.length === 0) return undefined;
    throw invalid(at, 'names local files, which a Secret does not have', 'Put the content in the document.');
  }
  if (field === 'integer' || field === 'boolean') {
    const meaning = value instanceof Unquoted ? value.meaning : undefined;
    if (field === 'integer' ? Number.isSafeInteger(meaning) : typeof meaning === 'boolean') return meaning;
    throw invalid(at, `must be ${field === 'integer' ? 'a whole number' : 'true or false'}, without quotes`);
  }
  const bytes = bytesOf(value, at);
  if (field === 'bytes') return bytes;
  if (!isUtf8(bytes)) throw invalid(at, 'must be UTF-8 text', 'Only "inline" takes other bytes.');
  const text = bytes.toString();
  if (field === 'path' && !text.startsWith('/')) throw invalid(at, 'must be an absolute path');
  if (field === 'path' && /\/\.{0,2}\/|.\/$|\/\.\.?$/.test(text))
    throw invalid(at, 'has a slash or a dot too many, which Ignition refuses');
  return text;
}

function bytesOf(value: unknown, at: string): Buffer {
  if (Buffer.isBuffer(value)) return value;
  if (typeof value !== 'string' && !(value instanceof Unquoted)) throw invalid(at, 'must be text', 'Put it in quotes.');
  if (/\p{Surrogate}/u.test(String(value))) throw invalid(at, 'escapes half of a Unicode character');
  return Buffer.from(String(value));
}

/** Equal but for case, underscores, or up to two neighbouring letters. */
function resembles(typed: string, key: string): boolean {
  const [a = '', b = ''] = [typed, key].map((text) => text.toLowerCase().replace(/[_-]/g, ''));
  let [head, tail] = [0, 0];
  const shortest = Math.min(a.length, b.length);
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  return head + tail >= Math.max(3, a.length - 2, b.length - 2);
}

function camelCase(key: string): string {
  return key.replace(/_mib$/, 'MiB').replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}
