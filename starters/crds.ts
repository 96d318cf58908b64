import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { isLifecycle, lifecycles } from '../api/lifecycles.js';
import { blocked } from '../api/problem.js';

/** The CRDs of some lifecycles, as YAML documents. An empty list means all. */
export function crdsText(names: readonly string[] = []): string {
  const unknown = names.find((name) => !isLifecycle(name) && name !== 'all');
  if (unknown !== undefined) {
    throw blocked('InvalidInput', `"${unknown}" is not a lifecycle`, { fix: `Choose from ${lifecycles.join(', ')}.` });
  }
  return lifecycles
    .filter((name) => names.length === 0 || names.includes(name) || names.includes('all'))
    .map((name) => new URL(`../../deploy/crds/${name}/`, import.meta.url))
    .filter((folder) => existsSync(folder))
    .flatMap((folder) =>
      readdirSync(folder)
        .toSorted()
        .map((file) => `---\n${readFileSync(new URL(file, folder), 'utf8')}`),
    )
    .join('');
}
