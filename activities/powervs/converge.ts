import { setTimeout as sleep } from 'node:timers/promises';
import { delayMs } from '../../api/backoff.js';
import type { Changes, PowerVSCluster } from '../../api/powervs/index.js';
import { waiting } from '../../api/problem.js';
import { hasStatus, type IbmCloud } from '../../clients/ibmcloud/index.js';

/** What every step in IBM Cloud works with. */
export interface Work<Input extends PowerVSCluster = PowerVSCluster> {
  cloud: IbmCloud;
  input: Input;
  signal: AbortSignal;
  note(this: void, text: string): void;
}

export interface Write {
  /** Begins with a verb, and names this write alone. */
  says: string;
  send(): Promise<void>;
}

/** What a fresh read shows to be missing. */
export interface Plan {
  writes: Write[];
  left?: string[];
  /** What IBM Cloud must finish before another write, or before the step counts as done. */
  busy?: string;
}

/** Reads, and writes only what is missing. No create is idempotent, so this is how every attempt begins. */
export async function converge({ input }: Work, plan: () => Promise<Plan>): Promise<Changes> {
  const { writes, left = [] } = await plan();
  const made: string[] = [];
  for (const write of writes) {
    if (input.dryRun || (await send(write, plan))) made.push(write.says);
  }
  return { writes: made, left };
}

export function together(...all: Changes[]): Changes {
  return { writes: all.flatMap(({ writes }) => writes), left: all.flatMap(({ left }) => left) };
}

const looks = { initialMs: 100, factor: 1.5, maxMs: 10_000 };
const PATIENCE_MS = 120_000;

/** Like `converge`, for a load balancer: it takes one write at a time, and is busy for a while after each. */
export async function convergeSlowly(work: Work, plan: () => Promise<Plan>): Promise<Changes> {
  if (work.input.dryRun) return converge(work, plan);
  const made = new Set<string>();
  const giveUpAt = Date.now() + PATIENCE_MS;
  for (let look = 1; ; look++) {
    const { writes, left = [], busy } = await plan();
    const [write] = writes;
    if (!write && !busy) return { writes: [...made], left };
    const state = busy ?? `The load balancer has yet to ${write?.says}`;
    if (Date.now() > giveUpAt)
      throw waiting('LoadBalancerBusy', state, { fix: 'If this lasts, look at it in the IBM Cloud console.' });
    work.note(state);
    try {
      if (write && !busy && (await send(write, plan))) made.add(write.says);
    } catch (error) {
      // The provider writes to it too, so it can turn busy right after a read.
      if (!hasStatus(error, 409)) throw error;
    }
    await sleep(delayMs(looks, look), undefined, { signal: work.signal });
  }
}

/** False if the write was refused because someone, perhaps an earlier attempt, has just made it. */
async function send(write: Write, plan: () => Promise<Plan>): Promise<boolean> {
  try {
    await write.send();
    return true;
  } catch (error) {
    if (!hasStatus(error, 400, 409, 422)) throw error;
    if ((await plan()).writes.some(({ says }) => says === write.says)) throw error;
    return false;
  }
}
