import {
  CancellationScope,
  condition,
  isCancellation,
  proxyActivities,
  setHandler,
  type ActivityFunctionWithOptions,
  type ActivityInterfaceFor,
} from '@temporalio/workflow';
import { defaultBackoff, delayMs, type Backoff } from '../../api/backoff.js';
import { activityQueue } from '../../api/lifecycles.js';
import { blocked, explain, fault, pauseOf, Problem, type ProblemFacts } from '../../api/problem.js';
import { shorten, type Progress, type RunRequest, type Seen, type StepProgress } from '../../api/runs.js';
import { siteAbove, workerLifecycleOf } from '../../api/targets.js';
import { display } from './display.js';
import { factsOf } from './failures.js';
import { changed, pause, progress, resume } from './messages.js';

export type Activity<Input, Output> = ActivityFunctionWithOptions<(input: Input) => Promise<Output>>;

/** A lifecycle's activities, to be handed to `run.step`. */
export function activitiesOf<T>(): ActivityInterfaceFor<T> {
  return proxyActivities<T>({
    // Every activity heartbeats, so a dead worker is noticed after the shorter of the two.
    startToCloseTimeout: '2h',
    heartbeatTimeout: '8s',
    // A pass that is cut short must not write beside the next one.
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
    // A few quick attempts ride out a blip. Longer waits happen in the workflow, where a change can interrupt them.
    retry: { initialInterval: '300ms', maximumAttempts: 3 },
  });
}

export interface Patience {
  backoff?: Backoff;
  /** When to give up, in milliseconds since 1970. The run then fails as `TimedOut`, with the last problem. */
  deadline?: number;
}

/** Writes a problem to the object that the pass saw. */
export type Report<S extends Seen> = Activity<{ seen: S; problem: ProblemFacts }, void>;

const stepsShown = 100;

/** One open run: its steps, its waits, and the signals that interrupt them. */
export class Run<S extends Seen = Seen> {
  readonly #request: RunRequest;
  readonly #taskQueue: string;
  readonly #report?: Report<S>;
  readonly #inFlight = new Set<Promise<unknown>>();
  #progress: Progress;
  #dirty = false;
  #paused = false;
  #seen?: S;
  #notice?: Partial<Seen>;
  #scope?: CancellationScope;

  constructor(request: RunRequest, report?: Report<S>) {
    this.#request = request;
    this.#taskQueue = activityQueue(workerLifecycleOf(request.id));
    this.#report = report;
    this.#progress = { id: request.id, state: 'running', step: 'Start', steps: [], attempt: 1 };
    setHandler(changed, (notice) => {
      this.#dirty = true;
      if (notice) this.#notice = notice;
      if (notice?.inputs && this.#seen && notice.inputs !== this.#seen.inputs) this.#scope?.cancel();
    });
    setHandler(pause, () => void (this.#paused = true));
    setHandler(resume, () => {
      this.#paused = false;
      this.#dirty = true;
    });
    setHandler(progress, () => this.#progress);
  }

  /** Something has changed since this pass began, so another will follow. */
  get dirty(): boolean {
    return this.#dirty;
  }

  /** Notes what the pass has read: problems are reported on it. A paused object ends the pass here. */
  observe<T extends S>(seen: T): T {
    this.#seen = seen;
    if (seen.paused) {
      const { id } = this.#request;
      throw new Problem({ ...pauseOf(siteAbove(id) ?? id).facts, retryAfterMs: 300_000 });
    }
    return seen;
  }

  /** Runs one activity under the name that an operator sees. Steps may run side by side. */
  step<Input, Output>(name: string, activity: Activity<Input, Output>, input: Input, stage?: string): Promise<Output> {
    const summary = shorten(stage ? `${stage}: ${name}` : name, 120);
    return this.track(name, () => activity.executeWithOptions({ summary, taskQueue: this.#taskQueue }, [input]), stage);
  }

  /** Shows other work, such as a child workflow, as a step. */
  async track<T>(name: string, work: () => Promise<T>, stage?: string): Promise<T> {
    await this.unpaused();
    if (this.#notice?.paused) throw fault('Superseded', 'The object was paused');

    const step: StepProgress = { name, ...(stage && { stage }), state: 'running', startedAt: Date.now() };
    const others = this.#progress.steps.filter((other) => other.name !== name || other.stage !== stage);
    const steps = [...others, step].slice(-stepsShown);
    this.show({ state: 'running', step: stage ? `${stage}: ${name}` : name, steps, nextRetryAt: undefined });
    const call = work();
    this.#inFlight.add(call);
    try {
      const result = await call;
      step.state = 'done';
      return result;
    } catch (error) {
      step.state = 'failed';
      throw error;
    } finally {
      step.endedAt = Date.now();
      this.#inFlight.delete(call);
    }
  }

  /**
   * Repeats `work` where it stands until it succeeds or a person must act. Without this, a step that fails makes the
   * whole pass begin again. A change still does.
   */
  async keepTrying<T>(
    work: () => Promise<T>,
    { backoff = defaultBackoff, deadline = Infinity }: Patience = {},
  ): Promise<T> {
    let reported: string | undefined;
    for (let failures = 1; ; failures++) {
      try {
        const result = await work();
        if (failures > 1) this.show({ problem: undefined, attempt: 1 });
        return result;
      } catch (error) {
        const problem = factsOf(error);
        if (problem.kind === 'blocked' || problem.reason === 'Superseded') throw error;
        if (Date.now() >= deadline) throw blocked('TimedOut', `Timed out. ${problem.message}`, { fix: problem.fix });
        if (explain(problem) !== reported && (await this.report(problem))) reported = explain(problem);
        await this.backOff(problem, failures, { backoff, deadline });
        // Starting over now and then lets a long wait continue as a new run before its history grows large.
        if (this.#dirty || failures === 100) throw fault('Superseded', 'The object changed');
      }
    }
  }

  /** Runs one pass. However it ends, none of its steps is still running afterwards. */
  async pass<T>(work: () => Promise<T>): Promise<T> {
    this.#dirty = false;
    this.#seen = this.#notice = undefined;
    this.#progress.steps = [];
    const outer = CancellationScope.current();
    const scope = (this.#scope = new CancellationScope());
    try {
      return await scope.run(work);
    } catch (error) {
      scope.cancel();
      await Promise.allSettled(this.#inFlight);
      throw isCancellation(error) && !outer.consideredCancelled ? fault('Superseded', 'The object changed') : error;
    } finally {
      this.#scope = undefined;
    }
  }

  /** Writes the problem to the object. False if that could not be done just now. */
  async report(problem: ProblemFacts): Promise<boolean> {
    if (!this.#report || !this.#seen || problem.reason === 'Paused') return true;
    const options = { summary: `Report on the object: ${problem.reason}`, taskQueue: this.#taskQueue };
    try {
      await this.#report.executeWithOptions(options, [{ seen: this.#seen, problem }]);
      return true;
    } catch (error) {
      return factsOf(error).kind === 'blocked';
    }
  }

  /** Waits before the next attempt, or until something changes. */
  async backOff(
    problem: ProblemFacts,
    failures: number,
    { backoff = defaultBackoff, deadline = Infinity }: Patience,
  ): Promise<void> {
    const wantedMs = Math.max(delayMs(backoff, failures), problem.retryAfterMs ?? 0);
    const waitMs = Math.max(1, Math.min(wantedMs, deadline - Date.now()));
    const state = problem.reason === 'Paused' ? 'paused' : problem.kind === 'waiting' ? 'waiting' : 'retrying';
    this.show({ state, problem, attempt: failures + 1, nextRetryAt: Date.now() + waitMs });
    await condition(() => this.#dirty, waitMs, { summary: shorten(explain(problem), 120) });
  }

  /** Holds while the `pause` signal is in force. */
  async unpaused(): Promise<void> {
    if (!this.#paused) return;
    this.show({ state: 'paused', nextRetryAt: undefined });
    await condition(() => !this.#paused);
  }

  show(change: Partial<Progress>): void {
    this.#progress = { ...this.#progress, ...change };
    display(this.#request.summary, this.#progress);
  }
}
