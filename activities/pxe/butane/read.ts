/** In Butane the field decides what a scalar means: `1.30` is four characters where text is expected. */
import yaml from 'js-yaml';
import { parseYaml } from '../../../clients/yaml.js';
import { invalid } from './config.js';

/** A scalar as it was typed. */
export class Unquoted {
  /** Without it, js-yaml does not call `toString` on a key. */
  readonly [Symbol.toStringTag] = 'Unquoted';
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
  }

  /** The number or truth value, if it is one. */
  get meaning(): unknown {
    return /^[\w+.-]{1,64}$/.test(this.#text) ? parseYaml(this.#text, 'Butane') : undefined;
  }

  toString(): string {
    return this.#text;
  }
}

const base64 = /^[A-Za-z\d+/]*={0,2}$/;
const scalar = (tag: string, options: yaml.TypeConstructorOptions): yaml.Type =>
  new yaml.Type(`tag:yaml.org,2002:${tag}`, { kind: 'scalar', ...options });
/** A scalar on the line after its tag arrives as `Unquoted` already. */
type Tagged = Unquoted | string | null;
const asTyped = { construct: (text: Tagged): Unquoted => new Unquoted(String(text ?? '')) };

const schema = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('null', {
      resolve: (text: string | null) => /^(|~|null|Null|NULL)$/.test(text ?? ''),
      construct: () => null,
    }),
    scalar('merge', { resolve: (text) => text === '<<' }),
    scalar('plain', asTyped),
  ],
  explicit: [
    ...['bool', 'int', 'float', 'timestamp'].map((tag) => scalar(tag, asTyped)),
    scalar('binary', {
      construct(text: Tagged) {
        const letters = String(text ?? '').replace(/\s/g, '');
        if (letters.length % 4 !== 0 || !base64.test(letters)) throw invalid('a !!binary value', 'is not base64');
        return Buffer.from(letters, 'base64');
      },
    }),
  ],
});

export function readButane(text: string, warn: (place: string, cause: string) => void): unknown {
  // This reading holds the limits, and explains bad YAML without quoting it.
  parseYaml(text, 'Butane');
  const load = (json: boolean): unknown => yaml.loadAll(text, null, { schema, json }).find((each) => each !== null);
  for (const lastKeyWins of [false, true]) {
    try {
      return load(lastKeyWins);
    } catch (error) {
      if (!(error instanceof yaml.YAMLException)) throw error;
      const line = `line ${error.mark.line + 1}`;
      if (error.reason !== 'duplicated mapping key') throw invalid(line, 'is not valid YAML');
      warn(line, 'repeats a key, and only the last of them counts');
    }
  }
  return undefined;
}
