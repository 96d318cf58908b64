/** Refuses only what opm could not load. A catalog that merely breaks the rules of `opm validate` passes. */
import { z } from 'zod';
import { LargeInteger } from '../../../clients/yaml/large-integer.js';
import { invalidFile } from '../../../clients/yaml/limits.js';
import type { CatalogEntry, Origin } from './entries.js';
import { headerOf, isMapping, mustBeText, NOT_CATALOG_CONTENT } from './header.js';
import { noCatalog, type Reading } from './limits.js';
import { documentsOf, type Source } from './source.js';

/** An object as Go reads it: keys match in any case, null means absent, and unknown keys are dropped. */
function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const names = new Map(Object.keys(shape).map((name) => [name.toLowerCase(), name]));
  return z.preprocess((input) => {
    if (!isMapping(input)) return input instanceof LargeInteger ? 0 : input;
    const known: Record<string, unknown> = {};
    for (const key of Object.keys(input)) {
      const name = names.get(key.toLowerCase());
      if (name !== undefined && input[key] !== null) known[name] = input[key];
    }
    return known;
  }, z.object(shape));
}

function listOf<Item extends z.ZodType>(item: Item): z.ZodDefault<z.ZodArray<Item>> {
  return z.array(item).default(() => []);
}

const text = z.string().default('');
const optional = z.string().optional();
const properties = listOf(fields({ type: text, value: z.unknown().default(null) }));

const olmPackage = fields({
  name: text,
  defaultChannel: text,
  description: optional,
  icon: fields({ base64data: text, mediatype: text }).optional(),
  properties,
});
const olmChannel = fields({
  package: text,
  name: text,
  entries: listOf(fields({ name: text, replaces: optional, skips: listOf(z.string()), skipRange: optional })),
  properties,
});
const olmBundle = fields({
  package: text,
  name: text,
  image: text,
  properties,
  relatedImages: listOf(fields({ name: text, image: text })),
});
const olmDeprecations = fields({
  package: text,
  entries: listOf(
    fields({ reference: fields({ schema: text, name: optional }).default({ schema: '' }), message: text }),
  ),
});

/** A catalog without entries is refused, as publishing it would prune everything. */
export async function* entriesOf(
  source: Source,
  reading: Reading,
  order: 'archive' | 'path',
): AsyncGenerator<CatalogEntry> {
  let found = false;
  for await (const { value, origin } of documentsOf(source, reading, { order, exactIntegers: true })) {
    const entry = toEntry(value, origin);
    if (entry === undefined) continue;
    found = true;
    yield entry;
  }
  if (!found) throw noCatalog(source.name, 'it holds no package, channel or bundle');
}

/** The entry that a document describes, or nothing if its schema is not one of ours. */
function toEntry(value: unknown, origin: Origin): CatalogEntry | undefined {
  const { schema } = headerOf(value, origin);
  switch (schema) {
    case '':
      throw invalidFile(origin, 'the object has no "schema"', NOT_CATALOG_CONTENT);
    case 'olm.package':
      return { schema, ...check(olmPackage, value, origin), origin };
    case 'olm.channel':
      return { schema, ...check(olmChannel, value, origin), origin };
    case 'olm.bundle':
      return { schema, ...check(olmBundle, value, origin), origin };
    case 'olm.deprecations':
      return { schema, ...check(olmDeprecations, value, origin), origin };
    default:
      return undefined;
  }
}

function check<T>(schema: z.ZodType<T>, value: unknown, origin: Origin): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = z.core.toDotPath(issue?.path ?? []);
  const expected = issue?.code === 'invalid_type' ? issue.expected : undefined;
  if (expected === 'string') throw mustBeText(origin, field);
  throw invalidFile(
    origin,
    `in the object that begins here, "${field}" must be ${expected === 'array' ? 'a list' : 'an object'}`,
  );
}
