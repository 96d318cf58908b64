import { z } from 'zod';
import { fault, Problem, type ProblemFacts } from '../../api/problem.js';

/** A refusal by IBM Cloud, classed by what should happen next. */
export class IbmError extends Problem {
  readonly status: number;

  constructor(status: number, facts: ProblemFacts) {
    super(facts);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is IbmError {
  return error instanceof IbmError && statuses.includes(error.status);
}

/** Undefined if the thing is gone. Any other failure proves nothing, and is thrown on. */
export async function unlessGone<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, 404, 410)) return undefined;
    throw error;
  }
}

/** What the SDK throws. Without a status no answer came, and `statusText` is the network's error code. */
interface SdkError {
  status?: number;
  statusText?: string;
  headers?: Record<string, string | undefined>;
  result?: unknown;
}

export interface Failed {
  /** The verb and the object, such as `create the SSH key demo-key`. */
  action: string;
  url: string;
  /** Cut out of whatever the server said. */
  secrets: string[];
}

export function problemOf(error: unknown, { action, url, secrets }: Failed): Problem {
  const { status, statusText = 'an unreadable answer', headers, result } = error as SdkError;
  const { host } = new URL(url);
  if (status === undefined) {
    return fault('IBMCloudUnreachable', `Cannot ${action}: the request to ${host} failed (${statusText})`, {
      fix: /CERT|SIGNATURE/.test(statusText)
        ? "Give the worker the CA's certificate with --ca-file."
        : "If this lasts, check the worker's network, HTTPS_PROXY and --ibm-endpoint.",
    });
  }
  const said = secrets.reduce((text, secret) => text.replaceAll(secret, '[hidden]'), explanation(result));
  const message = `Cannot ${action}: ${host} answered ${status}${said && ` (${said.slice(0, 500)})`}`;
  return new IbmError(status, { message, ...classOf(status, headers?.['retry-after']) });
}

function classOf(status: number, retryAfter: string | undefined): Omit<ProblemFacts, 'message'> {
  if (status === 429) return { kind: 'fault', reason: 'RateLimited', retryAfterMs: retryAfterMs(retryAfter) };
  if (status === 408 || status >= 500)
    return { kind: 'fault', reason: 'IBMCloudUnavailable', retryAfterMs: retryAfterMs(retryAfter) };
  if (status === 409) return { kind: 'fault', reason: 'IBMCloudBusy' };
  if (status === 401 || status === 403) {
    return {
      kind: 'blocked',
      reason: 'AccessDenied',
      fix: "Grant that access to the owner of the worker's IC_API_KEY, then run the command again.",
    };
  }
  if (status === 404 || status === 410 || status < 400) {
    return {
      kind: 'blocked',
      reason: 'NotFoundInIBMCloud',
      fix: "Check the region, the endpoints, and that IC_API_KEY is of the cluster's account.",
    };
  }
  return {
    kind: 'blocked',
    reason: 'RefusedByIBMCloud',
    fix: 'Mend what IBM Cloud names, then run the command again.',
  };
}

/** The header holds seconds or a date. An hour is the most that is believed. */
function retryAfterMs(header: string | undefined): number | undefined {
  const ms = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return ms > 0 ? Math.min(ms, 3_600_000) : undefined;
}

const words = z.union([z.string(), z.number()]).optional().catch(undefined);
const cause = z.object({
  code: words,
  errorCode: words,
  error_code: words,
  description: words,
  message: words,
  errorMessage: words,
});

/** Each service spells its errors in its own way, and a gateway answers in HTML. */
function explanation(body: unknown): string {
  const causes = z.object({ errors: z.array(cause) }).safeParse(body).data?.errors ?? [
    cause.safeParse(body).data ?? {},
  ];
  return causes.map((each) => Object.values(each).filter(Boolean).join(': ')).join('; ');
}
