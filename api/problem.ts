/**
 * What happens after a step fails.
 * - `fault`: a passing fault (network, 429, 5xx). The step is retried for ever.
 * - `waiting`: something is missing that may appear. The run stays open and looks again.
 * - `blocked`: only a person can mend it. The run fails.
 */
export type ProblemKind = 'fault' | 'waiting' | 'blocked';

export interface ProblemFacts {
  kind: ProblemKind;
  /** One CamelCase word: the condition's reason and the Temporal failure's type. */
  reason: string;
  /** What failed, and on which object. */
  message: string;
  /** What to do about it. */
  fix?: string;
  /** The least time to wait before the next attempt. */
  retryAfterMs?: number;
}

type Advice = Pick<ProblemFacts, 'fix' | 'retryAfterMs'>;

/**
 * An error whose text is fit for Temporal's history, a log and a condition. It has no `cause` on purpose: errors from
 * HTTP, SSH and parser libraries can quote credentials.
 */
export class Problem extends Error {
  override readonly name = 'Problem';
  readonly facts: ProblemFacts;

  constructor(facts: ProblemFacts) {
    super(explain(facts));
    this.facts = facts;
  }
}

export function fault(reason: string, message: string, advice: Advice = {}): Problem {
  return new Problem({ kind: 'fault', reason, message, ...advice });
}

export function waiting(reason: string, message: string, advice: Advice = {}): Problem {
  return new Problem({ kind: 'waiting', reason, message, ...advice });
}

export function pauseOf(id: string): Problem {
  return waiting('Paused', `${id} is paused`, { fix: `Run \`slipway resume ${id}\`.` });
}

export function blocked(reason: string, message: string, advice: Advice = {}): Problem {
  return new Problem({ kind: 'blocked', reason, message, ...advice });
}

export function isProblem(error: unknown, ...reasons: string[]): error is Problem {
  return error instanceof Problem && (reasons.length === 0 || reasons.includes(error.facts.reason));
}

/** The cause and the fix as one text. */
export function explain({ message, fix }: Pick<ProblemFacts, 'message' | 'fix'>): string {
  return fix === undefined ? message : `${message.replace(/\.$/, '')}. ${fix}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
