/**
 * RFC 6902, made lenient for patches that were written against Kamaji's full kubelet configuration: `replace` adds a
 * missing key, missing parents are made, and `remove` of a missing key does nothing. No library offers that.
 */
import { isDeepStrictEqual } from 'node:util';
import { blocked, messageOf } from '../../api/problem.js';
import type { JsonPatch } from '../../api/tenant/index.js';

export type JsonObject = Record<string, unknown>;

/** The configuration goes into a ConfigMap, which holds no more. */
const mostBytes = 2 ** 20;
const mostPatches = 500;
const mostDepth = 32;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Leaves `document` as it is. An error names the operation, and quotes no value. */
export function applyPatches(document: JsonObject, patches: JsonPatch[]): JsonObject {
  if (patches.length > mostPatches) {
    throw blocked('InvalidPatch', `There are ${patches.length} kubelet patches, and the limit is ${mostPatches}`, {
      fix: 'Join some of them into one.',
    });
  }
  return patches.reduce((current, patch, index) => {
    try {
      const next = applyOne(current, patch);
      if (!isObject(next)) throw new Error('the configuration must stay an object');
      if (JSON.stringify(next).length > mostBytes) throw new Error('the configuration grows past the limit of 1 MiB');
      return next;
    } catch (error) {
      const which = `Kubelet patch ${index + 1} (${patch.op} ${JSON.stringify(patch.path)})`;
      throw blocked('InvalidPatch', `${which} cannot be applied: ${messageOf(error)}`, {
        fix: 'Correct or remove that patch.',
      });
    }
  }, document);
}

function applyOne(document: JsonObject, { op, path, from, value }: JsonPatch): unknown {
  const keys = keysOf(path, 'path');
  if (op === 'remove') return removed(document, keys);
  if (op === 'move' || op === 'copy') {
    const fromKeys = keysOf(from, 'from');
    const found = valueAt(document, fromKeys);
    if (found === undefined) throw new Error(`there is nothing at ${JSON.stringify(from)}`);
    if (op === 'move' && path.startsWith(`${from}/`)) throw new Error('a value cannot move into itself');
    return written(op === 'move' ? removed(document, fromKeys) : document, keys, found, 'insert');
  }
  if (!['add', 'replace', 'test'].includes(op)) throw new Error('op must be add, remove, replace, move, copy or test');
  if (value === undefined) throw new Error('it has no value');
  if (op !== 'test') return written(document, keys, value, op === 'add' ? 'insert' : 'overwrite');
  if (!isDeepStrictEqual(valueAt(document, keys), value)) throw new Error('the test fails');
  return document;
}

function keysOf(pointer: string | undefined, field: string): string[] {
  if (typeof pointer !== 'string' || !/^(\/|$)/.test(pointer) || /~(?![01])/.test(pointer)) {
    throw new Error(`${field} must be a JSON pointer, such as /maxPods`);
  }
  const keys = pointer.split('/').slice(1);
  if (keys.length > mostDepth) throw new Error(`${field} is past the limit of ${mostDepth} levels`);
  return keys.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
}

function isIndex(key: string): boolean {
  return /^(0|[1-9]\d*)$/.test(key);
}

function valueAt(node: unknown, [key, ...rest]: string[]): unknown {
  if (key === undefined) return node;
  if (Array.isArray(node)) return isIndex(key) ? valueAt(node[Number(key)], rest) : undefined;
  return isObject(node) && Object.hasOwn(node, key) ? valueAt(node[key], rest) : undefined;
}

function written(node: unknown, [key, ...rest]: string[], value: unknown, mode: 'insert' | 'overwrite'): unknown {
  if (key === undefined) return value;
  const parent = node ?? (key === '-' || key === '0' ? [] : {});
  const child = written(valueAt(parent, [key]), rest, value, mode);
  if (isObject(parent)) return { ...parent, [key]: child };
  if (!Array.isArray(parent)) throw new Error(`what should hold "${key}" is neither an object nor a list`);
  const index = key === '-' ? parent.length : isIndex(key) ? Number(key) : Infinity;
  if (index > parent.length) throw new Error(`"${key}" is no place in a list of ${parent.length}`);
  return parent.toSpliced(index, mode === 'insert' && rest.length === 0 ? 0 : 1, child);
}

function removed(node: unknown, keys: string[]): unknown {
  const key = keys.at(-1);
  if (key === undefined) return undefined;
  if (valueAt(node, keys) === undefined) return node;
  const parent = valueAt(node, keys.slice(0, -1));
  const smaller = Array.isArray(parent)
    ? parent.toSpliced(Number(key), 1)
    : Object.fromEntries(Object.entries(parent as JsonObject).filter(([name]) => name !== key));
  return written(node, keys.slice(0, -1), smaller, 'overwrite');
}
