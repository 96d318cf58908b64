/** What real BMCs do to their clients. All are off by default, and a test may change them at any time. */
export interface BmcFaults {
  /** A change of power takes effect only after so many reads of the System. */
  slowPower?: number;
  /** Meanwhile it reports the old state, not `PoweringOn` or `PoweringOff`. */
  hidesTransitions?: boolean;
  /** The operating system does not react to `GracefulShutdown`. */
  ignoresShutdown?: boolean;
  /** Answers 409 to `On` when on, and to a shutdown when off. */
  refusesSameState?: boolean;
  /** Answers 409 to so many more requests for `On`. */
  conflictsLeft?: number;
  /** Answers writes with 202 and a task, which ends in this state. */
  tasks?: 'Completed' | 'Exception';
  /** `required`: 428 without `If-Match`. `strong`: also 412 with `W/`. `refused`: 412 with any. */
  etags?: 'required' | 'strong' | 'refused';
  /** Whether a PATCH must or must not hold `BootSourceOverrideMode`. */
  bootMode?: 'required' | 'refused';
  /** Refuses a PATCH while the machine is on, as iLO does during POST. */
  lockedWhileOn?: boolean;
  /** Shows `Once` as `Continuous`, and never uses it up. */
  keepsOverride?: boolean;
  /** Answers 406 to `Accept-Encoding`. */
  refusesEncoding?: boolean;
  /** Takes no Basic login. */
  sessionsOnly?: boolean;
  /** Answers 503 to a login while so many sessions are open. */
  sessionLimit?: number;
  /** Locks the account for good after so many wrong passwords in a row. */
  lockoutAfter?: number;
}

export interface Call {
  method: string;
  path: string;
  headers: Record<string, string | string[] | undefined>;
  body: unknown;
}

export interface Answer {
  status: number;
  headers?: Record<string, string>;
  body?: unknown;
}

export function refusal(status: number, id: string, headers?: Record<string, string>): Answer {
  const info = [{ MessageId: `Base.1.8.${id}`, Message: `The simulated BMC says ${id}.` }];
  const error = { code: 'Base.1.8.GeneralError', message: 'See ExtendedInfo.', '@Message.ExtendedInfo': info };
  return { status, headers, body: { error } };
}
