import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { spawnCli } from '../support/stack.js';
import type { SiteLab } from './lab.js';

const STAGES = [
  'Check the Site',
  'Install the Kubernetes programs',
  'Install the container runtime',
  'Join the cluster',
];

interface Onlookers {
  onOutput?: (text: string) => void;
  onKill?: (pid: number) => void;
}

/** One `slipway apply`, during which the worker is killed and started again at a seeded moment of each stage. */
export async function applyUnderFire({ stack, file }: SiteLab, name: string, { onOutput, onKill }: Onlookers = {}) {
  let worker = await stack.startWorker('site');
  const apply = spawnCli(['apply', '-f', '-', '--timeout', '12m'], stack.env, file(name));
  if (onOutput) for (const stream of [apply.child.stdout, apply.child.stderr]) stream.on('data', onOutput);
  let kills = 0;
  const waits = fc.sample(fc.noBias(fc.nat(1500)), { seed: 8, numRuns: STAGES.length });
  const hasEnded = () => apply.child.exitCode !== null;
  for (const [index, waitMs] of waits.entries()) {
    const hasBegun = () => STAGES.slice(index).some((stage) => apply.output().includes(stage));
    while (!hasBegun() && !hasEnded()) await sleep(50);
    await sleep(waitMs);
    if (hasEnded()) break;
    await worker.kill('SIGKILL');
    kills++;
    onKill?.(worker.pid);
    worker = await stack.startWorker('site');
  }
  return { ...(await apply.ended), kills };
}
