import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { isLifecycle, lifecycles } from '../api/lifecycles.js';
import { blocked } from '../api/problem.js';

const packageRoot = dirname(createRequire(import.meta.url).resolve('slipway/package.json'));

/** A path in the package's `deploy` folder. */
export function deployPath(...parts: string[]): string {
  return join(packageRoot, 'deploy', ...parts);
}

/** The CRDs of some lifecycles, as YAML documents. An empty list means all. */
export function crdsText(names: readonly string[] = []): string {
  const unknown = names.find((name) => !isLifecycle(name) && name !== 'all');
  if (unknown !== undefined) {
    throw blocked('InvalidInput', `"${unknown}" is not a lifecycle`, { fix: `Choose from ${lifecycles.join(', ')}.` });
  }
  return lifecycles
    .filter((name) => names.length === 0 || names.includes(name) || names.includes('all'))
    .map((name) => deployPath('crds', name))
    .filter((folder) => existsSync(folder))
    .flatMap((folder) =>
      readdirSync(folder)
        .toSorted()
        .map((file) => `---\n${readFileSync(join(folder, file), 'utf8')}`),
    )
    .join('');
}
