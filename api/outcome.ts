import { z } from 'zod';
import { timestamp, type KubeObject } from './kubernetes.js';
import { blocked, type Problem, type ProblemFacts } from './problem.js';
import { shorten } from './runs.js';

export const pausedAnnotation = 'slipway.dev/paused';

/** Holds an object's Outcome as JSON where its CRD may have no room for one. */
export const statusAnnotation = 'slipway.dev/status';

export const outcomeSchema = z.object({
  state: z.enum(['Working', 'Retrying', 'Waiting', 'Failed', 'Ready']),
  reason: z.string(),
  message: z.string(),
  fix: z.string().optional(),
  /** The hash of the inputs that this is the outcome of. */
  inputs: z.string(),
  /** When the state last changed. */
  since: z.string(),
});

/** How the last pass over an object ended. Kubernetes is the record, so this outlives Temporal's history. */
export type Outcome = z.infer<typeof outcomeSchema>;

export type NewOutcome = Omit<Outcome, 'since'>;

/** An object's row in `slipway status`. */
export interface Summary {
  state: Outcome['state'] | 'Pending' | 'Paused' | 'Deleting';
  reason?: string;
  message: string;
  fix?: string;
  since?: string;
  /** Things worth knowing that stop nothing. */
  warnings?: string[];
  /** For an object made of others. */
  parts?: (Summary & { id: string })[];
}

/** What a watch concludes from stored objects alone. */
export interface Verdict {
  inputs: string;
  paused: boolean;
  /** `settled` is Ready or Failed for these inputs. `drifted` is Ready, but what was made has changed since. */
  state: 'settled' | 'unsettled' | 'drifted';
  /** For an object made of others: changes when one of those has news for its run. */
  parts?: number;
}

export function isPaused({ metadata }: KubeObject): boolean {
  const value = metadata.annotations?.[pausedAnnotation];
  return value !== undefined && value !== 'false';
}

/** On what `slipway move` leaves behind: the server that has it now. */
export const movedToAnnotation = 'slipway.dev/moved-to';

/** Why an object must stay paused, if another cluster's workers run it now. */
export function movedAway({ metadata }: KubeObject): Problem | undefined {
  const server = metadata.annotations?.[movedToAnnotation];
  if (server === undefined) return undefined;
  return blocked('Moved', `It has moved to ${server}`, {
    fix: `Manage it there. Only if no copy is left there, remove the annotation ${movedToAnnotation} here.`,
  });
}

/** The outcome in the status annotation. One that somebody has mangled counts as none, so the work is done again. */
export function storedOutcome<T extends Outcome>({ metadata }: KubeObject, schema: z.ZodType<T>): T | undefined {
  const text = metadata.annotations?.[statusAnnotation];
  try {
    return text === undefined ? undefined : schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function outcomeOf({ kind, reason, message, fix }: ProblemFacts, inputs: string): NewOutcome {
  const state = ({ fault: 'Retrying', waiting: 'Waiting', blocked: 'Failed' } as const)[kind];
  return { state, reason, message: shorten(message, 4000), ...(fix !== undefined && { fix }), inputs };
}

/** Dates an outcome. The time stays while the state does, so that an equal outcome needs no write. */
export function dated<T extends NewOutcome>(next: T, old: Outcome | undefined): T & { since: string } {
  return { ...next, since: old?.state === next.state && old.inputs === next.inputs ? old.since : timestamp() };
}

export function isSettled(outcome: Outcome | undefined, inputs: string): boolean {
  return outcome?.inputs === inputs && (outcome.state === 'Ready' || outcome.state === 'Failed');
}

/** The row of an object with the given outcome. Pass none if it is the outcome of older inputs. */
export function summaryOf(object: KubeObject, outcome: Outcome | undefined): Summary {
  if (!outcome) {
    return { state: 'Pending', message: 'No worker has reported on it yet', since: object.metadata.creationTimestamp };
  }
  const { state, reason, message, fix, since } = outcome;
  return { state, reason, message, fix, since };
}
