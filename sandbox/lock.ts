import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export type LockAttempt = { release: () => void } | { heldBy: number };

/**
 * Each contender leaves a claim named after its process, then looks for others. Two can both back off, but never both
 * win, and the claim of a process that died is simply ignored.
 */
export function tryLock(folder: string): LockAttempt {
  mkdirSync(folder, { recursive: true });
  const ours = `${process.pid}-${randomUUID()}`;
  const withdraw = (claim: string): void => rmSync(join(folder, claim), { force: true });
  writeFileSync(join(folder, ours), '');

  for (const claim of readdirSync(folder)) {
    const pid = Number.parseInt(claim, 10);
    if (claim === ours || !(pid > 0)) continue;
    if (isAlive(pid)) {
      withdraw(ours);
      return { heldBy: pid };
    }
    withdraw(claim);
  }
  return { release: () => withdraw(ours) };
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
