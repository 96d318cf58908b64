/** The reader's process. It does the one task in its argument, and answers in lines of JSON. */
import { writeFileSync } from 'node:fs';
import { blocked, isProblem, type ProblemFacts } from '../../../api/problem.js';
import { shorten } from '../../../api/runs.js';
import type { CatalogLimits, Reading } from '../content/limits.js';
import { diskProblem } from '../content/open-file.js';

/** Imported on demand: the start of this process is part of the time to Serving. */
const tasks = {
  draft: async () => (await import('./draft.js')).draft,
  render: async () => (await import('./render.js')).render,
  graph: async () => (await import('./graph.js')).graph,
  sumUp: async () => (await import('./graph.js')).sumUp,
};

export type Tasks = { [Name in keyof typeof tasks]: Awaited<ReturnType<(typeof tasks)[Name]>> };

export type Message =
  | { kind: 'advanced' }
  | { kind: 'item'; item: unknown }
  | { kind: 'result'; result: unknown }
  | { kind: 'problem'; facts: ProblemFacts };

/** Fails once the worker is gone, and so ends this process too. */
function send(message: Message): void {
  writeFileSync(1, `${JSON.stringify(message)}\t\n`);
}

function factsOf(error: unknown): ProblemFacts {
  if (isProblem(error)) return { ...error.facts, message: shorten(error.facts.message, 4000) };
  if (error instanceof Error && 'syscall' in error) return factsOf(diskProblem(error));
  // The message may quote the catalog.
  return blocked('InvalidFile', `The catalog cannot be read (${error instanceof Error ? error.name : 'no reason'})`, {
    fix: 'Check it with `opm validate`.',
  }).facts;
}

const { task, input, limits } = JSON.parse(process.argv[2] ?? '') as {
  task: keyof Tasks;
  input: never;
  limits: CatalogLimits;
};
const run = await tasks[task]();
let unreported = 0;
const reading: Reading = {
  limits,
  advance(bytes) {
    if ((unreported += bytes) < 2 ** 20) return;
    unreported = 0;
    send({ kind: 'advanced' });
  },
};
try {
  send({ kind: 'result', result: await run(input, reading, (item) => send({ kind: 'item', item })) });
} catch (error) {
  send({ kind: 'problem', facts: factsOf(error) });
}
process.exit();
