import type { CatalogChanges } from '../../api/catalog/index.js';
import { isProblem } from '../../api/problem.js';
import type { OpenSource, Source } from './content/source.js';
import { read } from './reader/index.js';

interface Update {
  /** The old version's digest. */
  from: string;
  openOld(this: void): Promise<OpenSource>;
  source: Source;
}

/** Nothing if the two cannot be compared, as when the old version has left the registry. That stops no update. */
export async function changesBetween(
  { from, openOld, source }: Update,
  signal: AbortSignal,
): Promise<CatalogChanges | undefined> {
  try {
    const old = await openOld();
    return { from, ...(await read('sumUp', { old: old.source, source }, { signal }).finally(old.close)) };
  } catch (error) {
    if (isProblem(error)) return undefined;
    throw error;
  }
}
