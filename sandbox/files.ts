import { existsSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';

/** Writes a private file that a kill or a power cut leaves either whole or as it was. */
export async function writeWhole(file: string, text: string): Promise<void> {
  await writeFile(`${file}.new`, text, { mode: 0o600, flush: true });
  await rename(`${file}.new`, file);
}

export async function readOrCreate(file: string, create: () => string): Promise<string> {
  if (!existsSync(file)) await writeWhole(file, create());
  return readFile(file, 'utf8');
}
