/** Small images that would take a worker's memory or its time, and the means to see whether they do. */
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { clusterCatalog } from '../clustercatalog/support.js';
import { CATALOG_LABELS, layerOf, tarOf, type DockerRegistry } from '../support/registry.js';
import type { TestWorker } from '../support/stack.js';
import { catalogSource } from './support.js';

/** The manifest for each lifecycle that reads catalogs. */
export const KINDS = { catalog: catalogSource, clustercatalog: clusterCatalog };

const PACKAGE = 'schema: olm.package\nname: p\n';
const withFile = (text: string) => layerOf({ 'configs/a': text });

/** By name: the layer, and what the refusal says. */
export const CRAFTED: Record<string, [() => Promise<Buffer>, string]> = {
  'wide-window': [
    async () => {
      const tar = await tarOf({ 'configs/a': PACKAGE + '# filler\n'.repeat(100_000) });
      const frame = (input: Buffer, args: string[]) => execFileSync('zstd', args, { input });
      return Buffer.concat([frame(tar.subarray(0, 512), []), frame(tar.subarray(512), ['--long=30'])]);
    },
    'window is larger than the limit of 128 MiB',
  ],
  'deep-folders': [
    () =>
      layerOf(Object.fromEntries(Array.from({ length: 6000 }, (_, n) => [`configs/${n}/${'d/'.repeat(2000)}f`, '']))),
    'limit of 256 levels',
  ],
  'many-objects': [() => withFile(`{"schema":"x","a":[${'{},'.repeat(1e7)}{}]}`), 'limit of 1000000 values'],
  'trailing-comma': [() => withFile(`{"schema":"x","a":"${'x'.repeat(25 * 2 ** 20)}",}`), 'not valid JSON at column'],
  'many-yaml-objects': [
    () => withFile(`schema: x\na: [${'{},'.repeat(1e7)}{}]`),
    'more memory than the limit of 256 MiB',
  ],
};

export async function pushCrafted(registry: DockerRegistry, name: string) {
  return (await registry.pushImage(`${name}:1`, { layers: [await CRAFTED[name]![0]()], labels: CATALOG_LABELS })).image;
}

/** The /proc files of a worker and of its readers. */
export function procFiles({ pid }: TestWorker, name: string) {
  const read = (path: string) => {
    try {
      return readFileSync(`/proc/${path}`, 'utf8');
    } catch {
      return '';
    }
  };
  return [pid, ...(read(`${pid}/task/${pid}/children`).match(/\d+/g) ?? [])].map((each) => read(`${each}/${name}`));
}

/** Until `stop`, notes the peak memory of the worker and its readers together, and how `/healthz` answers. */
export function observe(worker: TestWorker) {
  const seen = { peakMb: 0, readers: 0, slowestHealthMs: 0, health: [] as Promise<number>[] };
  const memory = setInterval(() => {
    const peaks = procFiles(worker, 'status').flatMap((text) => {
      // Between fork and exec a child shows its parent's memory.
      const mb = Number(/VmHWM:\s*(\d+)/.exec(text)?.[1] ?? 0) / 1024;
      return /^Threads:\s*1$/m.test(text) ? [] : mb;
    });
    seen.peakMb = Math.max(
      seen.peakMb,
      peaks.reduce((sum, mb) => sum + mb, 0),
    );
    seen.readers = Math.max(seen.readers, peaks.length - 1);
  }, 50);
  const check = async () => {
    const start = performance.now();
    const status = await fetch(`${worker.healthUrl}/healthz`).then(
      (answer) => answer.status,
      () => 0,
    );
    seen.slowestHealthMs = Math.max(seen.slowestHealthMs, performance.now() - start);
    return status;
  };
  seen.health.push(check());
  const health = setInterval(() => seen.health.push(check()), 500);
  return async () => {
    [memory, health].forEach(clearInterval);
    const answers = [...new Set(await Promise.all(seen.health))];
    return { ...seen, health: answers };
  };
}
