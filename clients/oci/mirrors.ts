/** Where an image is asked for, by containers-registries.conf(5). */
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { z } from 'zod';
import { parseInput } from '../../api/input.js';
import { isProblem, waiting, type Problem } from '../../api/problem.js';
import { networkErrorCode } from '../http.js';
import { decodeText } from '../yaml/encoding.js';
import { invalidFile } from '../yaml/limits.js';
import { pastingAdvice } from '../yaml/parse.js';
import { formatReference, parseReference, type Reference } from './reference.js';

/** One place that may hold an image. */
export interface Location extends Reference {
  /** It may speak plain HTTP, or have any certificate. */
  insecure?: boolean;
}

export type ReferenceKind = 'tag' | 'digest';

const place = z
  .string()
  .refine((text) => !text.includes('://'), 'must have no scheme')
  .transform((text) => text.replace(/(?<!\/)\/+$/, ''));
const insecure = z.boolean().default(false);
const table = z
  .object({
    prefix: place.default(''),
    location: place.default(''),
    insecure,
    blocked: z.boolean().default(false),
    'mirror-by-digest-only': z.boolean().default(false),
    mirror: z
      .array(
        z.object({
          location: place,
          insecure,
          'pull-from-mirror': z.enum(['', 'all', 'digest-only', 'tag-only']).default(''),
        }),
      )
      .default([]),
  })
  .transform((given) => ({ ...given, prefix: given.prefix || given.location }))
  .refine(({ prefix }) => /^(\*\.[^*/:@]+|[^*]+)$/.test(prefix), 'needs a location, or a prefix such as *.example.com');
const conf = z.object({
  registry: z.array(table).default([]),
  registries: z.never('is of version 1, and only [[registry]] tables are read').optional(),
});

export type RegistryTable = z.infer<typeof table>;

/** The tables of the file and of `FILE.d/*.conf`. Of two with one prefix, the later counts. */
export async function readRegistriesConf(file: string): Promise<RegistryTable[]> {
  const names = await readdir(`${file}.d`).catch((error: unknown) => {
    if (networkErrorCode(error) === 'ENOENT') return [];
    throw unusable(`${file}.d`, error);
  });
  const dropIns = names.filter((name) => name.endsWith('.conf')).map((name) => join(`${file}.d`, name));
  const tables = new Map<string, RegistryTable>();
  for (const path of [file, ...dropIns.toSorted()]) {
    try {
      for (const each of parseRegistriesConf(await readFile(path), path)) tables.set(each.prefix, each);
    } catch (error) {
      throw unusable(path, error);
    }
  }
  return [...tables.values()];
}

export function parseRegistriesConf(bytes: Uint8Array, file: string): RegistryTable[] {
  return parseInput(conf, parseToml(decodeText(bytes, file), file), file).registry;
}

function parseToml(text: string, file: string): unknown {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The message's further lines quote the file.
    const reason = /: (.*)/.exec(error.message)?.[1];
    throw invalidFile({ file, line: error.line }, `not valid TOML: ${reason}`, pastingAdvice(text, { file, line: 1 }));
  }
}

/** The mirrors that serve this kind of reference, in order, and then the registry itself. Without a kind, all mirrors. */
export function locationsOf(tables: RegistryTable[], ref: Reference, kind: ReferenceKind | undefined): Location[] {
  const image = formatReference(ref);
  const [best] = tables
    .flatMap((each) => {
      const rest = afterPrefix(each.prefix, ref);
      return rest === undefined ? [] : { ...each, rest };
    })
    .toSorted((a, b) => b.prefix.length - a.prefix.length);
  if (!best) return [ref];

  const mirrors = best.mirror.filter((mirror) => {
    const rule = best['mirror-by-digest-only'] ? 'digest-only' : mirror['pull-from-mirror'];
    return kind === undefined || !rule.endsWith('-only') || rule === `${kind}-only`;
  });
  const places = best.blocked ? mirrors : [...mirrors, best];
  if (places.length === 0) {
    throw waiting('RegistryBlocked', `The registries.conf blocks ${best.prefix}, and has no mirror for ${image}`, {
      fix: 'Add a mirror for it, or name another image.',
    });
  }
  return places.map((each) => {
    const text = each.location ? each.location + best.rest : image;
    try {
      return { ...parseReference(text), insecure: each.insecure };
    } catch {
      throw unusable('The registries.conf', `turns ${image} into no image reference`);
    }
  });
}

/** What follows the prefix, if it matches whole parts. A host's port belongs to the host. */
function afterPrefix(prefix: string, ref: Reference): string | undefined {
  const image = formatReference(ref);
  if (prefix.startsWith('*.')) {
    const host = ref.registry.replace(/:\d+$/, '');
    return host.endsWith(prefix.slice(1)) ? image.slice(host.length) : undefined;
  }
  const rest = image.slice(prefix.length);
  return image.startsWith(prefix) && (prefix.includes('/') ? /^([/:@]|$)/ : /^\//).test(rest) ? rest : undefined;
}

function unusable(path: string, cause: unknown): Problem {
  const { message, fix = 'Correct the file that --registries-conf names.' } = isProblem(cause)
    ? cause.facts
    : { message: `${path} ${typeof cause === 'string' ? cause : `cannot be read (${networkErrorCode(cause)})`}` };
  return waiting('InvalidRegistriesConf', message, { fix });
}
