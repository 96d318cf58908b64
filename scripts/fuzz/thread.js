// Feeds one parser until it throws anything but its own refusal. `counts` has the input's number, then the refusals.
import { workerData } from 'node:worker_threads';
import { isProblem } from '../../dist/api/problem.js';
import { inputOf } from './mutate.js';
import { parsers } from './parsers.js';

const { name, seed, counts } = workerData;
const parser = parsers[name];

for (;;) {
  const input = inputOf(parser, seed, Atomics.add(counts, 0, 1) + 1);
  try {
    parser.parse(input);
  } catch (error) {
    // Not every kind of error keeps its text between threads.
    if (!isProblem(error)) throw new Error(error?.stack ?? String(error), { cause: error });
    counts[1]++;
  }
}
