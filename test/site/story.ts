import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { spawnCli } from '../support/stack.js';
import type { SiteLab } from './lab.js';

/** One `slipway apply`, during which the worker is killed and started again after each of some seeded waits. */
export async function applyUnderFire({ stack, file }: SiteLab, name: string, seed: number, onKill = () => {}) {
  let worker = await stack.startWorker('site');
  const apply = spawnCli(['apply', '-f', '-', '--timeout', '12m'], stack.env, file(name));
  let kills = 0;
  for (const waitMs of fc.sample(fc.noBias(fc.integer({ min: 1500, max: 9000 })), { seed, numRuns: 4 })) {
    if (await Promise.race([apply.ended, sleep(waitMs)])) break;
    await worker.kill('SIGKILL');
    kills++;
    onKill();
    worker = await stack.startWorker('site');
  }
  return { ...(await apply.ended), kills };
}
