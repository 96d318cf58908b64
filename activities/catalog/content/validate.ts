/** Refuses only what opm could not load. A catalog that merely breaks the rules of `opm validate` passes. */
import { z } from 'zod';
import { LargeInteger } from '../../../clients/yaml.js';
import { invalidFile } from '../../../clients/yaml/limits.js';
import type { CatalogEntry, Origin } from './entries.js';

function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LargeInteger);
}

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

const header = fields({ schema: text, package: optional, name: optional });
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

const NOT_CATALOG_CONTENT = 'Correct it, or list the file in .indexignore if it is no part of the catalog.';

/** The entry that a document describes, or nothing if its schema is not one of ours. */
export function toEntry(value: unknown, origin: Origin): CatalogEntry | undefined {
  if (!isMapping(value)) throw invalidFile(origin, 'the document is not an object', NOT_CATALOG_CONTENT);
  const { schema } = check(header, value, origin);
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
  const field = `in the object that begins here, "${z.core.toDotPath(issue?.path ?? [])}"`;
  const expected = issue?.code === 'invalid_type' ? issue.expected : undefined;
  if (expected === 'string') {
    throw invalidFile(
      origin,
      `${field} must be text`,
      'Put it in quotes: without them 4.10 is a number and "no" a boolean.',
    );
  }
  throw invalidFile(origin, `${field} must be ${expected === 'array' ? 'a list' : 'an object'}`);
}
