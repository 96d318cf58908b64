import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { spawnCli } from '../support/stack.js';
import type { SiteLab } from './lab.js';

interface Onlookers {
  onOutput?: (text: string) => void;
  onKill?: (pid: number) => void;
}

/** One `slipway apply`, during which the worker is killed and started again after each of some seeded waits. */
export async function applyUnderFire({ stack, file }: SiteLab, name: string, { onOutput, onKill }: Onlookers = {}) {
  let worker = await stack.startWorker('site');
  const apply = spawnCli(['apply', '-f', '-', '--timeout', '12m'], stack.env, file(name));
  if (onOutput) for (const stream of [apply.child.stdout, apply.child.stderr]) stream.on('data', onOutput);
  let kills = 0;
  for (const waitMs of fc.sample(fc.noBias(fc.integer({ min: 1500, max: 9000 })), { seed: 8, numRuns: 4 })) {
    if (await Promise.race([apply.ended, sleep(waitMs)])) break;
    await worker.kill('SIGKILL');
    kills++;
    onKill?.(worker.pid);
    worker = await stack.startWorker('site');
  }
  return { ...(await apply.ended), kills };
}
