import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { isProblem } from '../../api/problem.js';
import { ContentCache } from '../../clients/cache.js';
import { OciClient, type OciOptions } from '../../clients/oci/index.js';

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** A client for one test, with an empty cache and nothing from this machine's Docker config or environment. */
export function newClient(options: Partial<OciOptions> = {}) {
  const dir = tempDir();
  const oci = new OciClient({ cache: new ContentCache({ dir }), dockerConfigDir: dir, env: {}, ...options });
  onTestFinished(() => oci.close());
  return oci;
}

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The facts of the `Problem` that the work must end in. */
export async function problemOf(work: Promise<unknown> | (() => unknown)) {
  try {
    await (typeof work === 'function' ? work() : work);
  } catch (error) {
    if (isProblem(error)) return error.facts;
    throw error;
  }
  throw new Error('Expected a Problem, but the work succeeded');
}
