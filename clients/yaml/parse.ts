/** Parses one document. The libraries' own messages can quote the text, which may be a secret, so none passes unread. */
import yaml from 'js-yaml';
import { messageOf, type Problem } from '../../api/problem.js';
import { LargeInteger } from './large-integer.js';
import {
  formatBytes,
  invalidFile,
  nestedTooDeeply,
  pastLimit,
  tooManyValues,
  type DocumentLimits,
  type Place,
} from './limits.js';
import { exactSchema, roundingSchema } from './schema.js';

/** A larger document that is not JSON is not parsed again. */
export const SMALL_DOCUMENT = 2 ** 21;

export interface ParseOptions {
  limits: DocumentLimits;
  exactIntegers: boolean;
}

export function loadYaml(text: string, start: Place, { limits, exactIntegers }: ParseOptions): unknown[] {
  const options = {
    schema: exactIntegers ? exactSchema : roundingSchema,
    // Of two equal keys the last wins, as in Go.
    json: true,
    // js-yaml counts scalars and its own look-ahead as levels; `checkExpansion` holds the exact limit.
    maxDepth: limits.nestingDepth + 3,
  };
  let values: unknown[];
  try {
    values = yaml.loadAll(text, null, options);
  } catch (error) {
    throw yamlProblem(error, text, start, limits);
  }
  for (const value of values) checkExpansion(value, text.length * 2 + limits.aliasBytes, start, limits);
  return values;
}

function yamlProblem(error: unknown, text: string, start: Place, limits: DocumentLimits): Problem {
  if (!(error instanceof yaml.YAMLException)) return invalidFile(start, 'not valid YAML');
  const place = { file: start.file, line: start.line + (error.mark?.line ?? 0) };
  const { reason } = error;
  if (reason.startsWith('nesting exceeded')) return nestedTooDeeply(place, limits);
  if (reason.startsWith('merge keys exceeded')) return tooManyAliases(place, limits);
  if (reason.startsWith('unidentified alias')) {
    return invalidFile(place, 'not valid YAML: an alias has no anchor', 'Quote a value that begins with "*".');
  }
  if (/\btag\b/i.test(reason)) {
    return invalidFile(place, 'not valid YAML: a tag is unknown or misused', 'Quote a value that begins with "!".');
  }
  return invalidFile(place, `not valid YAML: ${reason}`, pastingAdvice(text, start));
}

/** What copying from a web page leaves behind, and an editor does not show as wrong. */
export function pastingAdvice(text: string, start: Place): string | undefined {
  const lines = text.split('\n', 100_000);
  const fence = lines.findIndex((line) => line.startsWith('```'));
  if (fence >= 0) return `Remove the Markdown fence on line ${start.line + fence}.`;
  const space = lines.findIndex((line) => /^ *\u00a0|[:=-]\u00a0/.test(line));
  return space >= 0 ? `Replace the no-break space on line ${start.line + space} by a plain one.` : undefined;
}

function tooManyAliases(place: Place, limits: DocumentLimits): Problem {
  const cause = `aliases expand the document past the limit of ${formatBytes(limits.aliasBytes)}`;
  return pastLimit(place, cause, 'Use fewer aliases.');
}

/** Aliases share objects, so a small document can stand for a huge or endless one. */
function checkExpansion(root: unknown, allowance: number, start: Place, limits: DocumentLimits): void {
  let left = allowance;
  let values = 0;
  const visit = (value: unknown, depth: number): void => {
    left -= typeof value === 'string' ? value.length + 1 : 1;
    if (left < 0) throw tooManyAliases(start, limits);
    if (++values > limits.documentValues) throw tooManyValues(start, limits);
    if (typeof value !== 'object' || value === null || value instanceof LargeInteger) return;
    if (depth > limits.nestingDepth) throw nestedTooDeeply(start, limits);
    if (Array.isArray(value)) {
      for (const item of value) visit(item, depth + 1);
      return;
    }
    for (const key in value) {
      left -= key.length;
      visit((value as Record<string, unknown>)[key], depth + 1);
    }
  };
  visit(root, 1);
}

/** `error` is what `JSON.parse` threw. Where it has no position, that of a small document is found by halving. */
export function jsonProblem(error: unknown, text: string, start: Place): Problem {
  const at = positionOf(error) ?? (text.length > SMALL_DOCUMENT ? undefined : soundLength(text));
  if (at === undefined) return invalidFile(start, 'the object that begins here is not valid JSON');
  const lines = text.slice(0, at).split('\n');
  const column = (lines.at(-1)?.length ?? 0) + 1;
  return invalidFile({ ...start, line: start.line + lines.length - 1 }, `not valid JSON at column ${column}`);
}

function positionOf(error: unknown): number | undefined {
  const position = / JSON at position (\d+)[^"]*$/.exec(messageOf(error))?.[1];
  return position === undefined ? undefined : Number(position);
}

function soundLength(text: string): number {
  let sound = 0;
  let broken = text.length;
  while (broken - sound > 1) {
    const middle = (sound + broken) >>> 1;
    if (canBeginJson(text.slice(0, middle))) sound = middle;
    else broken = middle;
  }
  return sound;
}

function canBeginJson(prefix: string): boolean {
  try {
    JSON.parse(prefix);
    return true;
  } catch (error) {
    const position = positionOf(error);
    return position === undefined ? messageOf(error).startsWith('Unexpected end') : position >= prefix.length;
  }
}
