/**
 * Catalogs are strangers' input, so they are unpacked and parsed in a process of their own, with a cap on its memory
 * and its time. A thread would not do: one that runs out of memory inside `JSON.parse` takes the whole process along.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import pLimit from 'p-limit';
import { blocked, fault, Problem } from '../../../api/problem.js';
import { SharedCalls } from '../../../clients/shared-calls.js';
import { CATALOG_LIMITS, type CatalogLimits } from '../content/limits.js';
import type { OpenFile } from '../content/open-file.js';
import type { Message, Tasks } from './main.js';

export interface ReadOptions {
  signal?: AbortSignal | undefined;
  /** Gets what the task gives ahead of its result. */
  onItem?(this: void, item: unknown): void;
  /** Default: `CATALOG_LIMITS`. */
  limits?: Partial<CatalogLimits>;
}

const packageRoot = dirname(createRequire(import.meta.url).resolve('slipway/package.json'));
const program = join(packageRoot, 'dist/activities/catalog/reader/main.js');
const inTurn = pLimit(2);

/** Runs one of the reader's tasks. At most two run at once, and none waits for the network. */
export async function read<Name extends keyof Tasks>(
  task: Name,
  input: Parameters<Tasks[Name]>[0],
  options: ReadOptions = {},
): Promise<Awaited<ReturnType<Tasks[Name]>>> {
  // By way of a shared call, a caller who leaves does not wait for its turn first.
  const result = await new SharedCalls().run(task, (stop) => inTurn(run, task, input, options, stop), options.signal);
  return result as Awaited<ReturnType<Tasks[Name]>>;
}

async function run(
  task: string,
  input: { source: { name: string } },
  options: ReadOptions,
  stop: AbortSignal,
): Promise<unknown> {
  stop.throwIfAborted();
  const limits = { ...CATALOG_LIMITS, ...options.limits };
  const files: number[] = [];
  const order = JSON.stringify({ task, input, limits }, (key, value: unknown) =>
    key === 'file' ? { fd: 2 + files.push((value as OpenFile).fd) } : value,
  );
  const flags = [`--max-old-space-size=${limits.heapMib}`, '--min-semi-space-size=16', '--max-semi-space-size=16'];
  const child = spawn(process.execPath, [...flags, program, order], {
    stdio: ['ignore', 'pipe', 'pipe', ...files],
    env: { ...process.env, NODE_OPTIONS: '' },
    signal: stop,
    killSignal: 'SIGKILL',
  });
  const closed = once(child, 'close');
  // Without pipes it has not started, and the error that follows says why.
  if (!child.stdout) return closed;
  const pastLimit = (cause: string): Problem =>
    blocked('LimitExceeded', `Reading ${input.source.name} ${cause}`, {
      fix: 'Leave out what is not needed, or split the catalog into several images.',
    });

  let end: Message | undefined;
  let complaint = '';
  let [seconds, stalledSeconds] = [0, 0];
  child.stderr?.on('data', (text: Buffer) => (complaint = (complaint + text.toString()).slice(0, 10_000)));
  createInterface({ input: child.stdout }).on('line', (line) => {
    // A reader that is killed may leave half a line.
    if (!line.endsWith('\t')) return;
    const message = JSON.parse(line) as Message;
    if (message.kind === 'advanced') stalledSeconds = 0;
    else if (message.kind === 'item') options.onItem?.(message.item);
    else end = message;
  });
  // Ticks are counted, not the clock read: while the whole machine is paused, the reader is not to blame.
  const watchdog = setInterval(() => {
    const stalled = ++stalledSeconds > limits.stallSec;
    if (!stalled && ++seconds <= limits.readSec) return;
    const limit = stalled ? `${limits.stallSec} s for one MiB` : `${limits.readSec} s`;
    end ??= { kind: 'problem', facts: pastLimit(`takes longer than the limit of ${limit}`).facts };
    child.kill('SIGKILL');
  }, 1000);

  const [code, signal] = await closed.finally(() => clearInterval(watchdog));
  if (end?.kind === 'result') return end.result;
  if (end?.kind === 'problem') throw new Problem(end.facts);
  if (/out of memory|invalid size error/i.test(complaint))
    throw pastLimit(`takes more memory than the limit of ${limits.heapMib} MiB`);
  throw fault('ReaderEnded', `The process that reads ${input.source.name} ended early (${signal ?? `code ${code}`})`, {
    fix: "If this repeats, raise the worker's limit on memory.",
  });
}
