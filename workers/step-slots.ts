import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ActivitySlotInfo, CustomSlotSupplier, SlotPermit, WorkerTuner } from '@temporalio/worker';

/** For each lifecycle. */
export const slotLimits = { working: 100, withWaiting: 1000, waitingAfterMs: 500 };

const lookEveryMs = 20;
const leastFreeBytes = 256 * 2 ** 20;

/**
 * Decides when a worker takes another step from a lifecycle's queue. A step that waits for a silent registry, host, BMC
 * or API server uses next to nothing, so it must not keep the next one out. Whatever it waits for, it shows as a step
 * that has grown old while the process has time and memory to spare.
 */
export class StepSlots implements CustomSlotSupplier<ActivitySlotInfo> {
  readonly type = 'custom';
  /** When each slot's step began. Infinity while the slot's poll has brought none. */
  readonly #began = new Map<SlotPermit, number>();
  readonly #hasSpare: () => boolean;

  constructor(hasSpare: () => boolean = spareCapacity()) {
    this.#hasSpare = hasSpare;
  }

  async reserveSlot(_: unknown, signal: AbortSignal): Promise<SlotPermit> {
    for (;;) {
      signal.throwIfAborted();
      const permit = this.tryReserveSlot();
      if (permit) return permit;
      await sleep(lookEveryMs);
    }
  }

  tryReserveSlot(): SlotPermit | null {
    if (!this.#hasRoom()) return null;
    const permit = {};
    this.#began.set(permit, Infinity);
    return permit;
  }

  markSlotUsed({ permit }: { permit: SlotPermit }): void {
    if (this.#began.has(permit)) this.#began.set(permit, performance.now());
  }

  releaseSlot({ permit }: { permit: SlotPermit }): void {
    this.#began.delete(permit);
  }

  #hasRoom(): boolean {
    const { working, withWaiting, waitingAfterMs } = slotLimits;
    if (this.#began.size < working) return true;
    if (this.#began.size >= withWaiting || !this.#hasSpare()) return false;
    const since = performance.now() - waitingAfterMs;
    return [...this.#began.values()].filter((began) => began > since).length < working;
  }
}

/** Whether the event loop has lately been idle for half of the time, and memory is left. */
function spareCapacity(): () => boolean {
  let last = performance.eventLoopUtilization();
  let hasSpare = false;
  return () => {
    const { idle, active } = performance.eventLoopUtilization(last);
    if (idle + active >= 100) {
      last = performance.eventLoopUtilization();
      hasSpare = idle > active && process.availableMemory() > leastFreeBytes;
    }
    return hasSpare;
  };
}

/** For a worker that runs steps and nothing else. */
export function stepTuner(): WorkerTuner {
  const unused = { type: 'fixed-size', numSlots: 2 } as const;
  return {
    activityTaskSlotSupplier: new StepSlots(),
    workflowTaskSlotSupplier: unused,
    localActivityTaskSlotSupplier: unused,
    nexusTaskSlotSupplier: unused,
  };
}
