/**
 * Unquoted scalars as Go's YAML reads them, since kubectl, opm and Butane all use it: `yes` is a boolean and `0644` is
 * octal, while dates and `1:30` stay text. No schema that ships with a JavaScript library does this.
 */
import yaml from 'js-yaml';
import { LargeInteger } from './large-integer.js';

const NULLS = new Set(['', '~', 'null', 'Null', 'NULL']);
const TRUTHS = new Set(['y', 'Y', 'yes', 'Yes', 'YES', 'true', 'True', 'TRUE', 'on', 'On', 'ON']);
const FALSEHOODS = new Set(['n', 'N', 'no', 'No', 'NO', 'false', 'False', 'FALSE', 'off', 'Off', 'OFF']);
const INTEGER = /^([-+]?)(0[xX][\da-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9]\d*)$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const NUMERIC_START = /^[-+.\d]/;
const LONGEST_NUMBER = 400;

/** What an unquoted scalar means. `.inf` and `.nan` stay text, because JSON has no such numbers. */
export function plainScalar(text: string, exactIntegers: boolean): unknown {
  if (text.length <= 5) {
    if (NULLS.has(text)) return null;
    if (TRUTHS.has(text)) return true;
    if (FALSEHOODS.has(text)) return false;
  }
  if (text.length > LONGEST_NUMBER || !NUMERIC_START.test(text)) return text;

  const number = text.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(number) ?? [];
  if (digits !== undefined) {
    const integer = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
    const rounded = Number(integer);
    if (exactIntegers && !Number.isSafeInteger(rounded)) return new LargeInteger(String(integer));
    return Number.isFinite(rounded) ? rounded : text;
  }
  return FLOAT.test(number) && Number.isFinite(Number(number)) ? Number(number) : text;
}

function scalarType(name: string, options: yaml.TypeConstructorOptions): yaml.Type {
  return new yaml.Type(`tag:yaml.org,2002:${name}`, { kind: 'scalar', ...options });
}

function readingSchema(exactIntegers: boolean): yaml.Schema {
  const construct = (text: string | null): unknown => plainScalar(text ?? '', exactIntegers);
  const resolve = (text: string | null): boolean => typeof construct(text) !== 'string';
  return yaml.FAILSAFE_SCHEMA.extend({
    // One implicit type for all scalars, because js-yaml tries each type on every one of them.
    implicit: [scalarType('plain', { resolve, construct }), scalarType('merge', { resolve: (text) => text === '<<' })],
    explicit: [
      ...['null', 'bool', 'int', 'float'].map((name) => scalarType(name, { resolve, construct })),
      scalarType('timestamp', {}),
      scalarType('binary', { construct: (text: string | null) => Buffer.from(text ?? '', 'base64').toString() }),
    ],
  });
}

export const roundingSchema = readingSchema(false);
export const exactSchema = readingSchema(true);

/** Quotes what YAML 1.1, YAML 1.2 or we would read as anything but text. js-yaml overlooks the marker `...`. */
export const writingSchema = yaml.DEFAULT_SCHEMA.extend({
  implicit: [
    scalarType('plain', { resolve: (text: string) => /^(=$|\.\.\.)/.test(text) || plainScalar(text, true) !== text }),
  ],
});
