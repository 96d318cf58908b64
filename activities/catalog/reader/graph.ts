/** The reader's tasks for questions to a catalog. */
import type { CatalogChanges } from '../../../api/catalog/index.js';
import type { Reading } from '../content/limits.js';
import type { Source } from '../content/source.js';
import { entriesOf } from '../content/validate.js';
import { capped } from '../lines.js';
import { diffOf, linesOf, summaryOf } from '../questions/diff.js';
import { graphOf, type PackageGraph } from '../questions/graph.js';

export function graph({ source }: { source: Source }, reading: Reading): Promise<PackageGraph[]> {
  return graphOf(entriesOf(source, reading, 'path'));
}

export async function sumUp(
  { old, source }: { old: Source; source: Source },
  reading: Reading,
): Promise<Omit<CatalogChanges, 'from'>> {
  const diff = diffOf(await graph({ source: old }, reading), await graph({ source }, reading));
  return { summary: summaryOf(diff), details: capped(linesOf(diff)) };
}
