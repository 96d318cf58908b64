/** Translates Butane to Ignition. The text is a secret, so a message holds only our own field names and positions. */
import { blocked, type Problem } from '../../api/problem.js';
import { parseYaml } from '../../clients/yaml.js';
import { butaneFields, ignitionVersions, type Field, type Fields } from './butane-fields.js';

type Mapping = Record<string, unknown>;

export interface Translation {
  config: Mapping;
  warnings: string[];
}

interface Named {
  name: string;
  dropins?: Named[];
}

/** What the checks across entries look at, once the types are known to be right. */
interface Translated {
  storage?: Partial<Record<'files' | 'directories' | 'links', { path: string; mode?: number }[]>>;
  systemd?: { units?: Named[] };
  passwd?: { users?: Named[]; groups?: Named[] };
}

const unitName = /\.(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$/;

export function translateButane(text: string): Translation {
  const document = parseYaml(text, 'Butane');
  if (!isMapping(document)) throw invalid('the document', 'must be a mapping that starts with "variant" and "version"');
  const { variant, version, ...rest } = document;
  const target =
    typeof variant === 'string' && typeof version === 'string' && ignitionVersions.get(`${variant} ${version}`);
  if (!target) throw invalid('"variant" and "version"', `must be one of ${[...ignitionVersions.keys()].join(', ')}`);

  const warnings: string[] = [];
  const config = translateMapping(rest, butaneFields, '', warnings);
  checkEntries(config);
  return {
    config: { ...config, ignition: { ...(config.ignition as Mapping | undefined), version: target } },
    warnings,
  };
}

export function isMapping(value: unknown): value is Mapping {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function translate(value: unknown, field: Field, at: string, warnings: string[]): unknown {
  if (Array.isArray(field)) {
    if (!Array.isArray(value)) throw invalid(at, 'must be a list');
    return value.flatMap((item, index) =>
      item === null ? [] : [translate(item, field[0], `${at}[${index}]`, warnings)],
    );
  }
  if (typeof field === 'object') {
    if (!isMapping(value)) throw invalid(at, 'must be a mapping');
    return translateMapping(value, field, at, warnings);
  }
  if (field === 'local' || field === 'generator') {
    if (value === false || (typeof value === 'object' && Object.keys(value ?? {}).length === 0)) return undefined;
    throw field === 'local'
      ? invalid(at, 'names local files, which a Secret does not have', 'Put the content in the document.')
      : invalid(
          at,
          'is not supported',
          'Translate the file with butane, store its output, and remove the key "format".',
        );
  }
  if (field === 'integer' && !Number.isSafeInteger(value)) throw invalid(at, 'must be a whole number, without quotes');
  if (field === 'boolean' && typeof value !== 'boolean') throw invalid(at, 'must be true or false, without quotes');
  if ((field === 'text' || field === 'path') && typeof value !== 'string')
    throw invalid(at, 'must be text', 'Put it in quotes.');
  if (field === 'path' && !String(value).startsWith('/')) throw invalid(at, 'must be an absolute path');
  return value;
}

function translateMapping(given: Mapping, fields: Fields, at: string, warnings: string[]): Mapping {
  const result: Mapping = {};
  const unknown = new Set(Object.keys(given));
  for (const [declared, field] of Object.entries(fields)) {
    const key = declared.replace('!', '');
    const place = at ? `${at}.${key}` : key;
    unknown.delete(key);
    if (given[key] === undefined || given[key] === null) {
      if (declared.endsWith('!')) throw invalid(place, 'is required');
      continue;
    }
    const value = translate(given[key], field, place, warnings);
    if (value !== undefined) result[camelCase(key)] = value;
  }
  // An unknown key is never quoted: with wrong indentation, it may be a piece of a secret.
  const meant = Object.keys(fields)
    .map((declared) => declared.replace('!', ''))
    .filter((key) => !(key in given) && [...unknown].some((other) => resembles(other, key)));
  const hint = meant.length > 0 ? `; did you mean ${meant.join(', ')}?` : '';
  if (unknown.size > 0)
    warnings.push(`Butane: unknown keys in ${at || 'the document'} are ignored (${unknown.size})${hint}`);

  const { inline, ...others } = result;
  if (typeof inline !== 'string') return result;
  if (others.source !== undefined) throw invalid(at, 'has both "inline" and "source"');
  return { ...others, source: `data:;base64,${Buffer.from(inline).toString('base64')}` };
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

/** The commonest of the mistakes for which Ignition would fail the boot. */
function checkEntries({ storage = {}, systemd = {}, passwd = {} }: Translated): void {
  const paths = new Set<string>();
  for (const list of ['files', 'directories', 'links'] as const) {
    for (const [index, { path, mode = 0 }] of (storage[list] ?? []).entries()) {
      if (paths.has(path)) throw invalid(`storage.${list}[${index}].path`, 'is used twice');
      if (mode < 0 || mode > 0o7777) throw invalid(`storage.${list}[${index}].mode`, 'must be from 0 to 07777');
      paths.add(path);
    }
  }
  checkNames(passwd.users, 'passwd.users');
  checkNames(passwd.groups, 'passwd.groups');
  checkNames(systemd.units, 'systemd.units', { pattern: unitName, example: 'a unit type such as .service' });
  for (const [index, { dropins }] of (systemd.units ?? []).entries()) {
    checkNames(dropins, `systemd.units[${index}].dropins`, { pattern: /\.conf$/, example: '.conf' });
  }
}

function checkNames(entries: Named[] | undefined, at: string, ending?: { pattern: RegExp; example: string }): void {
  const names = new Set<string>();
  for (const [index, { name }] of (entries ?? []).entries()) {
    if (names.has(name)) throw invalid(`${at}[${index}].name`, 'is used twice');
    if (ending && !ending.pattern.test(name)) throw invalid(`${at}[${index}].name`, `must end in ${ending.example}`);
    names.add(name);
  }
}

function camelCase(key: string): string {
  return key.replace(/_mib$/, 'MiB').replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

function invalid(place: string, cause: string, fix = 'Correct the file.'): Problem {
  return blocked('InvalidFile', `Butane: ${place} ${cause}`, { fix });
}
