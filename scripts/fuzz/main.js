// `npm run fuzz -- [PARSER...] [--seconds 600] [--seed 1]`. A parser runs in a thread, which this one watches.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Worker } from 'node:worker_threads';
import { inputOf } from './mutate.js';
import { parsers } from './parsers.js';

/** Processor time, so that a busy machine is not taken for a hang. */
const HANG_SEC = 5;
const HEAP_MIB = 256;

const processorSec = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;

/** Runs until `end`, or until an input hangs or crashes, and then gives what was wrong. */
async function firstFinding(workerData, end) {
  const resourceLimits = { maxOldGenerationSizeMb: HEAP_MIB, stackSizeMb: 1 };
  const thread = new Worker(new URL('thread.js', import.meta.url), { workerData, resourceLimits });
  let finding;
  thread.on('error', (error) => (finding = `crash: ${error.message}`));
  for (let last, since, isStuck; !finding && (isStuck || Date.now() < end); await sleep(100)) {
    const number = Atomics.load(workerData.counts, 0);
    isStuck = number === last;
    if (!isStuck) [last, since] = [number, processorSec()];
    else if (processorSec() - since > HANG_SEC) finding = `hang: more than ${HANG_SEC} s of processor time`;
  }
  await thread.terminate();
  return finding;
}

async function fuzz(name, seed, seconds) {
  const counts = new Uint32Array(new SharedArrayBuffer(8));
  const [end, before] = [Date.now() + seconds * 1000, processorSec()];
  let findings = 0;
  while (Date.now() < end) {
    const finding = await firstFinding({ name, seed, counts }, end);
    if (!finding) break;
    findings++;
    const file = join(mkdtempSync(join(tmpdir(), 'slipway-fuzz-')), `${name}-${seed}-${counts[0]}`);
    writeFileSync(file, inputOf(parsers[name], seed, counts[0]));
    console.log(`${file}: ${finding.split('\n', 4).join('\n').slice(0, 1000)}`);
  }
  const time = `${seconds} s (${Math.round(processorSec() - before)} s of processor time)`;
  console.log(`${name}, seed ${seed}: ${counts[0]} inputs in ${time}, ${counts[1]} refused, ${findings} findings`);
  if (findings > 0) process.exitCode = 1;
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: 'string', default: '600' }, seed: { type: 'string', default: '1' } },
});
if (!(values.seconds > 0) || !positionals.every((name) => Object.hasOwn(parsers, name))) {
  console.error(`Give a number for --seconds, and any of these parsers: ${Object.keys(parsers).join(', ')}`);
  process.exit(2);
}
for (const name of positionals.length > 0 ? positionals : Object.keys(parsers))
  await fuzz(name, values.seed, Number(values.seconds));
