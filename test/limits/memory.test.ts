/** Each input has a process of its own. Those of catalogs meet the reader's cap in test/catalog/strangers.test.ts. */
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { CASES } from './past-a-limit.js';

const program = fileURLToPath(new URL('past-a-limit.js', import.meta.url));

test.for(Object.entries(CASES))('%s: refused with 128 MiB of heap', async ([name, [words]]) => {
  const args = ['--max-old-space-size=128', program, name];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: {}, timeout: 30_000 });
  const { said, peakMib } = JSON.parse(stdout);
  expect(said).toMatch(new RegExp(`^(Problem|KubeError): .*${words as string}`));
  // Buffers are outside the heap.
  expect(peakMib).toBeLessThan(384);
});
