import { randomUUID } from 'node:crypto';
import { open, rename, rm, writeFile } from 'node:fs/promises';
import { blocked } from '../api/problem.js';

type Write = (bytes: Parameters<typeof writeFile>[1]) => Promise<void>;

/** A file of mode 0600. It gets its name only when it is whole, so a failure leaves an earlier one as it was. */
export async function writePrivately<T>(file: string, work: (write: Write) => Promise<T>): Promise<T> {
  const partial = `${file}.${randomUUID()}`;
  const unwritable = (error: NodeJS.ErrnoException): never => {
    throw blocked('InvalidInput', `Cannot write ${file} (${error.code})`, { fix: 'Check the path.' });
  };
  await writeFile(partial, '', { mode: 0o600 }).catch(unwritable);
  try {
    const result = await work(async (bytes) => {
      const handle = await open(partial, 'w');
      await writeFile(handle, bytes)
        .then(() => handle.sync())
        .finally(() => handle.close());
    });
    await rename(partial, file).catch(unwritable);
    return result;
  } finally {
    await rm(partial, { force: true });
  }
}
