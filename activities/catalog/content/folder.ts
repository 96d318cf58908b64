import { createReadStream, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { blocked } from '../../../api/problem.js';
import { selectFiles, type Found } from './ignore-file.js';
import type { CatalogFile } from './open-file.js';

/** The catalog in a folder of this machine, or in one file. Each folder is entered once, so links cannot make a loop. */
export async function filesOfFolder(root: string): Promise<CatalogFile[]> {
  try {
    if (!statSync(root).isDirectory()) return [{ name: basename(root), place: 0, bytes: () => bytesOf(root) }];
    const found: Found<{ path: string; size: number }>[] = [];
    const prefixes = new Map([[realpathSync(root), '']]);
    for (const [folder, prefix] of prefixes) {
      for (const name of readdirSync(folder)) {
        const path = join(folder, name);
        const facts = statSync(path, { throwIfNoEntry: false });
        if (!facts || facts.isFile()) found.push({ name: prefix + name, node: facts && { path, size: facts.size } });
        else if (facts.isDirectory() && !prefixes.has(realpathSync(path)))
          prefixes.set(realpathSync(path), `${prefix}${name}/`);
      }
    }
    const files = await selectFiles(found, 'folder', async (nodes) => nodes.map(({ path }) => readFileSync(path)));
    return files.map(({ name, node }, place) => ({ name, place, bytes: () => bytesOf(node.path) }));
  } catch (error) {
    throw unreadable(error);
  }
}

async function* bytesOf(path: string): AsyncGenerator<Buffer> {
  try {
    yield* createReadStream(path);
  } catch (error) {
    throw unreadable(error);
  }
}

function unreadable(error: unknown): unknown {
  const { path, code } = error as NodeJS.ErrnoException;
  return path ? blocked('InvalidInput', `Cannot read ${path} (${code})`, { fix: 'Check the path.' }) : error;
}
