import { setTimeout as sleep } from 'node:timers/promises';
import type { Runs } from '../../activities/runs.js';
import { keyOf, type ObjectRef } from '../../api/kubernetes.js';
import type { Lifecycle } from '../../api/lifecycles.js';
import type { Verdict } from '../../api/outcome.js';
import { messageOf } from '../../api/problem.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { followInterval, listFollowedIntervals } from '../schedules.js';
import { Sender } from './sender.js';
import type { Watch } from './watched.js';

export interface WatcherOptions {
  lifecycle: Lifecycle;
  runs: Runs;
  signal: AbortSignal;
  sweepMs: number;
  warn(this: void, message: string, workflowId?: string): void;
}

/** The stores of different kinds do not move in step, so what looks like drift gets this long to prove itself. */
const driftGraceMs = 1000;
const wakeGapMs = 200;

export type Reaction = 'signal' | 'ensure' | 'confirm-drift' | 'wake' | 'none';

/** What a new verdict calls for. A run's own status writes leave the inputs alone, and so signal nothing. */
export function reactionTo(verdict: Verdict, last: Verdict | undefined): Reaction {
  const changed = verdict.inputs !== last?.inputs || verdict.paused !== last.paused;
  if (verdict.paused) return changed && last ? 'signal' : 'none';
  if (verdict.state === 'drifted') return 'confirm-drift';
  // An open run may be at work on other inputs, or be held by the pause.
  if (verdict.state === 'settled')
    return changed && last && (last.state !== 'settled' || last.paused) ? 'signal' : 'none';
  if (changed) return 'signal';
  if (last.state !== 'unsettled') return 'ensure';
  return verdict.parts === last.parts ? 'none' : 'wake';
}

/** Turns a lifecycle's watch into runs and Schedules, until the signal ends it. */
export class Watcher {
  readonly #watch: Watch;
  readonly #options: WatcherOptions;
  readonly #sender: Sender;
  readonly #known = new Map<string, { verdict: Verdict; intervalMs?: number }>();
  readonly #touched = new Map<string, ObjectRef>();
  readonly #drifting = new Set<string>();
  readonly #waking = new Set<string>();

  constructor(watch: Watch, options: WatcherOptions) {
    this.#watch = watch;
    this.#options = options;
    this.#sender = new Sender(options.signal, (key, error) => options.warn(`Cannot ${key} yet: ${messageOf(error)}`));
  }

  async run(): Promise<void> {
    const { signal, sweepMs, warn } = this.#options;
    await this.#watch.ready;
    for (const ref of this.#watch.refs()) this.#look(ref, { atStart: true });
    this.#watch.onChange((ref) => this.#touch(ref));
    for (let first = true; !signal.aborted; first = false) {
      await (first ? this.#restoreSchedules() : this.#sweep()).catch((error: unknown) => {
        if (!signal.aborted) warn(`The sweep failed: ${messageOf(error)}`);
      });
      await sleep(sweepMs * (0.8 + Math.random() / 5), undefined, { signal }).catch(() => undefined);
    }
  }

  /** A burst of events is judged once. */
  #touch(ref: ObjectRef): void {
    if (this.#touched.size === 0) {
      setImmediate(() => {
        const refs = [...this.#touched.values()];
        this.#touched.clear();
        for (const each of refs) this.#look(each, { atStart: false });
      });
    }
    this.#touched.set(keyOf(ref), ref);
  }

  #look(ref: ObjectRef, { atStart }: { atStart: boolean }): void {
    const key = keyOf(ref);
    const last = this.#known.get(key);
    const verdict = this.#watch.judge(ref);
    const intervalMs = this.#watch.intervalMs?.(ref);
    this.#known.set(key, { verdict, intervalMs });

    const reaction = reactionTo(verdict, last?.verdict);
    if (reaction === 'signal') this.#signal(ref);
    if (reaction === 'ensure') this.#ensure(ref);
    if (reaction === 'wake') this.#wake(ref);
    if (reaction === 'confirm-drift' && !this.#drifting.has(key)) {
      this.#drifting.add(key);
      setTimeout(() => {
        this.#drifting.delete(key);
        if (this.#watch.judge(ref).state === 'drifted') this.#signal(ref);
      }, driftGraceMs).unref();
    }
    if (!atStart && intervalMs !== last?.intervalMs) this.#schedule(ref);
  }

  /** The verdict is taken again when the call is made, which may be much later. */
  #signal(ref: ObjectRef): void {
    const { runs } = this.#options;
    const request = this.#watch.request(ref);
    this.#sender.send(`signal ${request.id}`, () => {
      const { state, parts: _, ...seen } = this.#watch.judge(ref);
      return state === 'settled' || seen.paused
        ? runs.signalIfOpen(request.id, 'changed', seen)
        : runs.signalOrStart(request, seen);
    });
  }

  /** Each signal is history, so those of one moment are sent as one. */
  #wake(ref: ObjectRef): void {
    const { id } = this.#watch.request(ref);
    if (this.#waking.has(id)) return;
    this.#waking.add(id);
    setTimeout(() => {
      this.#waking.delete(id);
      this.#sender.send(`wake ${id}`, () => this.#options.runs.signalIfOpen(id, 'changed', { onlyParts: true }));
    }, wakeGapMs).unref();
  }

  /** Starts a run if the object needs one and has none. A run that is waiting is left to its backoff. */
  #ensure(ref: ObjectRef): void {
    const request = this.#watch.request(ref);
    this.#sender.send(`start ${request.id}`, async () => {
      const { state, paused } = this.#watch.judge(ref);
      if (state !== 'settled' && !paused) await this.#options.runs.startUnlessOpen(request);
    });
  }

  #schedule(ref: ObjectRef): void {
    const request = this.#watch.request(ref);
    this.#sender.send(`schedule ${request.id}`, () =>
      followInterval(this.#options.runs, request, this.#watch.intervalMs?.(ref)),
    );
  }

  /** Mends what no event tells of: a Temporal that lost its data, a terminated run, a change outside Kubernetes. */
  async #sweep(): Promise<void> {
    const { runs, warn } = this.#options;
    const refs = this.#watch.refs();
    const keys = new Set(refs.map(keyOf));
    for (const key of this.#known.keys()) if (!keys.has(key)) this.#known.delete(key);

    const settled: ObjectRef[] = [];
    for (const ref of refs) {
      const { state, paused } = this.#known.get(keyOf(ref))?.verdict ?? this.#watch.judge(ref);
      if (paused) continue;
      if (state === 'settled') settled.push(ref);
      else this.#ensure(ref);
    }
    await runs.searchable({ refresh: true });
    await this.#restoreSchedules();
    if (!this.#watch.recheck) return;
    await forEachAtOnce(settled, 8, async (ref) => {
      try {
        if (await this.#watch.recheck?.(ref)) await runs.signalOrStart(this.#watch.request(ref));
      } catch (error) {
        warn(`Cannot check again: ${messageOf(error)}`, this.#watch.request(ref).id);
      }
    });
  }

  async #restoreSchedules(): Promise<void> {
    if (!this.#watch.intervalMs) return;
    const existing = await listFollowedIntervals(this.#options.runs, this.#options.lifecycle);
    for (const ref of [...this.#watch.refs(), ...[...existing.values()].map((schedule) => schedule.ref)]) {
      const schedule = existing.get(keyOf(ref));
      if (!schedule?.byHand && schedule?.intervalMs !== this.#watch.intervalMs(ref)) this.#schedule(ref);
    }
  }
}
