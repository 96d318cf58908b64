import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { spawnCli, type Stack } from '../support/stack.js';

export const JOIN_STAGES = [
  'Check the Site',
  'Install the Kubernetes programs',
  'Install the container runtime',
  'Join the cluster',
];

interface Fire {
  /** Words in the command's output. The worker is killed at a seeded moment after each, or after a later one. */
  stages: string[];
  input?: string;
}

/** Runs one command, during which the Site's worker is killed and started again. */
export async function underFire(stack: Stack, args: string[], { stages, input }: Fire) {
  let worker = stack.workers.find((each) => !each.hasEnded()) ?? (await stack.startWorker('site'));
  const command = spawnCli([...args, '--timeout', '15m'], stack.env, input);
  let kills = 0;
  const waits = fc.sample(fc.noBias(fc.nat(1500)), { seed: 8, numRuns: stages.length });
  const hasEnded = () => command.child.exitCode !== null;
  for (const [index, waitMs] of waits.entries()) {
    const hasBegun = () => stages.slice(index).some((stage) => command.output().includes(stage));
    while (!hasBegun() && !hasEnded()) await sleep(50);
    await sleep(waitMs);
    if (hasEnded()) break;
    await worker.kill('SIGKILL');
    kills++;
    worker = await stack.startWorker('site');
  }
  return { ...(await command.ended), kills };
}
