/** The reader's task for a ClusterCatalog: the files from which it is served. */
import { once } from 'node:events';
import { fdatasync, fstatSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { createGzip } from 'node:zlib';
import { formatBytes } from '../../../clients/yaml/limits.js';
import { headerOf } from '../content/header.js';
import { noCatalog, tooLarge, type Reading } from '../content/limits.js';
import { documentsOf, type Source } from '../content/source.js';
import { goJson } from './go-json.js';
import { FILES, indexRow, type Inventory } from './served-files.js';

const BATCH_LENGTH = 2 ** 19;

export async function render({ source, dir }: { source: Source; dir: string }, reading: Reading): Promise<Inventory> {
  const create = (name: string): number => openSync(join(dir, name), 'ax');
  const files = {
    plain: create(FILES.plain),
    gzip: create(FILES.gzip),
    index: create(FILES.index),
    inventory: create(FILES.inventory),
  };
  const gzip = createGzip({ level: 1, chunkSize: BATCH_LENGTH });
  gzip.on('data', (chunk: Buffer) => {
    try {
      writeFileSync(files.gzip, chunk);
    } catch (error) {
      gzip.destroy(error as Error);
    }
  });
  const compressed = finished(gzip);
  compressed.catch(() => undefined);

  const batch: Buffer[] = [];
  let [size, written] = [0, 0];
  const flush = async (): Promise<void> => {
    const bytes = Buffer.concat(batch.splice(0));
    writeFileSync(files.plain, bytes);
    written = size;
    // Another thread compresses meanwhile, if this one lets it have the next batch.
    gzip.write(bytes);
    await (gzip.writableLength > 16 * BATCH_LENGTH ? Promise.race([compressed, once(gzip, 'drain')]) : nextTurn());
  };

  const counts = { packages: 0, bundles: 0 };
  const rows: Buffer[] = [];
  const most = 2 * reading.limits.catalogBytes;
  for await (const { value, origin } of documentsOf(source, reading, { order: 'path', exactIntegers: false })) {
    const header = headerOf(value, origin);
    if (header.schema === 'olm.package') counts.packages++;
    if (header.schema === 'olm.bundle') counts.bundles++;
    const line = Buffer.from(`${goJson(value)}\n`);
    rows.push(indexRow(header, line.length));
    batch.push(line);
    size += line.length;
    if (size > most) throw tooLarge(`As JSON, ${source.name}`, formatBytes(most));
    if (size - written >= BATCH_LENGTH) await flush();
  }
  // An empty catalog would tell every extension that its package is gone.
  if (rows.length === 0) throw noCatalog(source.name, 'it holds no document, and an empty catalog is not served');

  await flush();
  gzip.end();
  writeFileSync(files.index, Buffer.concat(rows));
  await compressed;
  const sizes = { plain: size, gzip: fstatSync(files.gzip).size, index: fstatSync(files.index).size };
  const inventory = { ...counts, sizes };
  writeFileSync(files.inventory, JSON.stringify(inventory));
  // Otherwise a power cut could leave a damaged catalog under its final name.
  await Promise.all(Object.values(files).map((fd) => promisify(fdatasync)(fd)));
  return inventory;
}
