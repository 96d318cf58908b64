/**
 * Where a live object differs from a wanted one. It follows server-side apply, so that every difference is one that an
 * apply removes: what others added to a map or a merged list is theirs, and is no drift.
 */
import { isDeepStrictEqual } from 'node:util';
import { hashOf } from '../../clients/hash.js';
import { parseYaml } from '../../clients/yaml.js';
import { isObject, type JsonObject } from './json-patch.js';
import type { Wanted } from './objects/wanted.js';

export interface Difference {
  path: string;
  live: unknown;
  wanted: unknown;
}

/** Lists that an apply merges item by item, and the field that tells our items apart. It replaces all others whole. */
const mergedLists: Record<string, string> = {
  containers: 'name',
  env: 'name',
  ports: 'name',
  volumes: 'name',
  volumeMounts: 'mountPath',
};
const wholeMaps = ['selector', 'nodeSelector'];
const unorderedLists = ['subjects', 'rules'];

export function differencesOf({ manifest, documents = [] }: Wanted, live: object): Difference[] {
  const { data, ...rest } = manifest;
  const inData = Object.entries(isObject(data) ? data : {}).flatMap(([key, text]) => {
    const found = fieldOf(fieldOf(live, 'data'), key);
    if (found === text) return [];
    const parsed = documents.includes(key) && documentIn(found);
    if (parsed) return exactly(documentIn(text), parsed, `data.${key}`);
    return [{ path: `data.${key}`, live: found, wanted: text }];
  });
  return [...ourFields(rest, live, ''), ...inData];
}

export function fieldOf(value: unknown, key: string): unknown {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** Undefined unless the text is one YAML object. */
export function documentIn(text: unknown): JsonObject | undefined {
  try {
    const document = typeof text === 'string' && parseYaml(text, 'A ConfigMap');
    return isObject(document) ? document : undefined;
  } catch {
    return undefined;
  }
}

function ourFields(wanted: unknown, live: unknown, path: string, field = ''): Difference[] {
  if (isObject(wanted) && !wholeMaps.includes(field)) {
    return Object.entries(wanted).flatMap(([key, value]) =>
      ourFields(value, fieldOf(live, key), path ? `${path}.${key}` : key, key),
    );
  }
  if (Array.isArray(wanted) && Array.isArray(live)) {
    const id = mergedLists[field];
    if (id) {
      return wanted.flatMap((item) => {
        const itemPath = `${path}[${String(fieldOf(item, id))}]`;
        const found: unknown = live.find((each) => fieldOf(each, id) === fieldOf(item, id));
        return found
          ? ourFields(item, found, itemPath)
          : [{ path: itemPath, live: undefined, wanted: item as unknown }];
      });
    }
    const sorted = (list: unknown[]): string[] => list.map((item) => hashOf(item)).sort();
    if (unorderedLists.includes(field) && isDeepStrictEqual(sorted(wanted), sorted(live))) return [];
  }
  return isDeepStrictEqual(wanted, live) ? [] : [{ path, live, wanted }];
}

/** An embedded document is ours alone, so a field too many counts as well. */
function exactly(wanted: unknown, live: unknown, path: string): Difference[] {
  if (isObject(wanted) && isObject(live)) {
    const keys = [...new Set([...Object.keys(wanted), ...Object.keys(live)])];
    return keys.flatMap((key) => exactly(fieldOf(wanted, key), fieldOf(live, key), `${path}.${key}`));
  }
  if (Array.isArray(wanted) && Array.isArray(live) && wanted.length === live.length) {
    return wanted.flatMap((item, index) => exactly(item, live[index], `${path}[${index}]`));
  }
  return isDeepStrictEqual(wanted, live) ? [] : [{ path, live, wanted }];
}
