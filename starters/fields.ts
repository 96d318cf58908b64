/** What slipway's CRDs say of fields. */
import { isProblem, Problem } from '../api/problem.js';
import { sites } from '../api/site/index.js';
import { didYouMean } from '../clients/spelling.js';
import { parseDocuments } from '../clients/yaml.js';
import { crdsText } from './crds.js';

export interface FieldSchema {
  properties?: Record<string, FieldSchema>;
  items?: FieldSchema;
  additionalProperties?: FieldSchema | boolean;
  [keyword: string]: unknown;
}

interface Crd {
  spec: { names: { kind: string }; versions: { schema: { openAPIV3Schema: FieldSchema } }[] };
}

function schemaOf(kind: string): FieldSchema | undefined {
  const crds = parseDocuments(crdsText(), 'The CRDs').map(({ value }) => (value as Crd).spec);
  return crds.find(({ names }) => names.kind === kind)?.versions[0]?.schema.openAPIV3Schema;
}

/** For editors. It is made from the CRD, whose rules across fields only the API server checks. */
export function siteJsonSchema(): FieldSchema {
  const { description, properties } = schemaOf(sites.kind) ?? {};
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: sites.kind,
    description,
    type: 'object',
    required: ['apiVersion', 'kind', 'metadata', 'spec'],
    properties: {
      apiVersion: { const: sites.apiVersion },
      kind: { const: sites.kind },
      metadata: {
        type: 'object',
        required: ['name'],
        properties: { name: { type: 'string' }, namespace: { type: 'string' } },
      },
      spec: asJsonSchema(properties?.spec ?? {}),
    },
  };
}

/** Kubernetes refuses unknown fields unless it is told otherwise, and JSON Schema the other way round. */
function asJsonSchema({ properties, items, additionalProperties, ...keywords }: FieldSchema): FieldSchema {
  const fields = Object.entries(properties ?? {}).map(([name, field]): [string, FieldSchema] => [
    name,
    asJsonSchema(field),
  ]);
  return {
    ...Object.fromEntries(Object.entries(keywords).filter(([keyword]) => !keyword.startsWith('x-kubernetes-'))),
    ...(keywords['x-kubernetes-int-or-string'] === true && { type: ['integer', 'string'] }),
    ...(properties && {
      properties: Object.fromEntries(fields),
      additionalProperties: keywords['x-kubernetes-preserve-unknown-fields'] === true,
    }),
    ...(items && { items: asJsonSchema(items) }),
    ...(typeof additionalProperties === 'object' && { additionalProperties: asJsonSchema(additionalProperties) }),
  };
}

/** Adds the field that was meant to the API server's refusal of an unknown one. */
export function suggestingFields(error: unknown): unknown {
  if (!isProblem(error, 'InvalidInput')) return error;
  const { message, fix } = error.facts;
  const [, kind = ''] = /Cannot apply (\w+) /.exec(message) ?? [];
  const paths = [...message.matchAll(/ (\.\S+): field not declared in schema/g)].map(([, path = '']) => path);
  const root = paths.length > 0 ? schemaOf(kind) : undefined;
  const hints = paths.flatMap((path) => {
    const names = path
      .replace(/\[[^\]]*\]/g, '')
      .split('.')
      .slice(1);
    const parent = names.slice(0, -1).reduce(fieldIn, root);
    return didYouMean(names.at(-1) ?? '', Object.keys(parent?.properties ?? {})) ?? [];
  });
  return hints.length > 0 ? new Problem({ ...error.facts, fix: [...new Set(hints), fix].join(' ') }) : error;
}

function fieldIn(schema: FieldSchema | undefined, name: string): FieldSchema | undefined {
  const field = schema?.properties?.[name] ?? schema?.additionalProperties;
  return typeof field === 'object' ? (field.items ?? field) : undefined;
}
