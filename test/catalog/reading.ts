/** The reader's parts in the test's own process. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CATALOG_LIMITS, type CatalogLimits } from '../../activities/catalog/content/limits.js';
import type { Source } from '../../activities/catalog/content/source.js';
import { entriesOf } from '../../activities/catalog/content/validate.js';
import { collect, tempDir } from '../oci/setup.js';

export function entriesIn(source: Source, limits: Partial<CatalogLimits> = {}) {
  return entriesOf(source, { limits: { ...CATALOG_LIMITS, ...limits }, advance() {} }, 'archive');
}

export function fileOf(text: string, name = 'render'): Source {
  const path = join(tempDir(), name);
  writeFileSync(path, text);
  return { kind: 'path', name: path };
}

export const entriesOfText = (text: string, limits = {}) => collect(entriesIn(fileOf(text), limits));
