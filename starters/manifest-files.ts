import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { blocked, isProblem, Problem } from '../api/problem.js';
import { parseManifests, type LocatedManifest } from '../clients/kubernetes/index.js';

/** The manifests in YAML or JSON files, or in folders of such. `-` is standard input. */
export async function readManifests(paths: string[]): Promise<LocatedManifest[]> {
  const manifests: LocatedManifest[] = [];
  for (const path of paths) {
    try {
      if (path === '-') manifests.push(...parseManifests(await buffer(process.stdin), 'stdin'));
      else for (const file of await filesAt(path)) manifests.push(...parseManifests(await readFile(file), file));
    } catch (error) {
      if (isProblem(error)) throw new Problem({ ...error.facts, reason: 'InvalidInput' });
      throw blocked('InvalidInput', `Cannot read ${path} (${(error as NodeJS.ErrnoException).code})`, {
        fix: 'Check the path.',
      });
    }
  }
  if (manifests.length === 0) throw blocked('InvalidInput', `There are no manifests in ${paths.join(', ')}`);
  return manifests;
}

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  return (await readdir(path))
    .filter((name) => /\.(ya?ml|json)$/i.test(name))
    .toSorted()
    .map((name) => join(path, name));
}
