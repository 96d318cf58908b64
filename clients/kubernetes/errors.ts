import type { V1Status } from '@kubernetes/client-node';
import { fault, Problem, waiting, type ProblemFacts } from '../../api/problem.js';

/** A refusal by the API server, classed by what should happen next. */
export class KubeError extends Problem {
  readonly status: number;

  constructor(status: number, facts: ProblemFacts) {
    super(facts);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is KubeError {
  return error instanceof KubeError && statuses.includes(error.status);
}

export interface Refusal {
  /** The verb and the object, such as `create Package etcd`. */
  action: string;
  status: number;
  body: string;
  retryAfter?: string;
  /** The request carried a Secret, whose values the answer may quote. */
  confidential: boolean;
}

export function kubeError({ action, status, body, retryAfter, confidential }: Refusal): KubeError {
  const answer = parseStatus(body);
  const said = typeof answer.message === 'string' ? answer.message.slice(0, 20_000) : `HTTP ${status}`;
  // Two permanent refusals come as a 500: an object too large for etcd, and an apply that does not fit the schema.
  const tooLarge = status === 413 || /request is too large|message larger than max/.test(said);
  const invalid = [400, 405, 415, 422].includes(status) || said.includes('failed to create typed patch object');
  const fields = answer.details?.causes?.flatMap(({ field }) => field ?? []).join(', ');
  const cause =
    confidential && invalid
      ? `${fields || 'a field'} is not valid (values must be strings, base64 in data)`
      : readable(said);
  const error = (facts: Omit<ProblemFacts, 'message'>, why = cause): KubeError =>
    new KubeError(status, { ...facts, message: `Cannot ${action}: ${why.slice(0, 2000)}` });

  if (tooLarge)
    return error({ kind: 'blocked', reason: 'TooLarge' }, 'it is larger than Kubernetes can store (about 1.5 MiB)');
  if (invalid) return error({ kind: 'blocked', reason: 'Invalid' });
  if (status === 401)
    return error({ kind: 'fault', reason: 'Unauthorized', fix: "Check the kubeconfig's credentials." });
  if (status === 403)
    return error({ kind: 'waiting', reason: 'Forbidden', fix: 'Grant that right, or lift what forbids it.' });
  if (status === 404 && answer.details?.name) return error({ kind: 'waiting', reason: 'NotFound' });
  if (status === 404) {
    const fix = 'Install its CRD, for instance with `slipway crds | slipway apply -f -`.';
    return error({ kind: 'waiting', reason: 'KindNotServed', fix }, 'the API server does not serve this kind');
  }
  if (status === 409) return error({ kind: 'fault', reason: 'Conflict' });
  return error({
    kind: 'fault',
    reason: 'KubernetesUnavailable',
    retryAfterMs: /^\d+$/.test(retryAfter ?? '') ? Math.min(Number(retryAfter), 3600) * 1000 : undefined,
  });
}

/** No answer came. `why` is the network's error code, or a few words. */
export function unreachable(action: string, origin: string, why: string): Problem {
  const server = `the API server at ${origin}`;
  if (why === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return fault(
      'KubernetesUnreachable',
      `Cannot ${action}: the certificate of ${server} is for other names (${why})`,
      {
        fix: "Use an address that it covers, or set the kubeconfig's tls-server-name.",
      },
    );
  }
  if (/CERT|UNABLE_TO_VERIFY|INVALID_CA|UNKNOWN_CA|ERR_OSSL/.test(why)) {
    const cause = /ALERT|OSSL/.test(why)
      ? `the kubeconfig's client certificate or key is not good for ${server}`
      : `the certificate of ${server} is not trusted`;
    return fault('KubernetesCertificate', `Cannot ${action}: ${cause} (${why})`, {
      fix: 'Check the certificates in the kubeconfig, and whether one has expired.',
    });
  }
  return fault('KubernetesUnreachable', `Cannot ${action}: ${server} is unreachable (${why})`, {
    fix: 'Check that it runs, and the address in the kubeconfig.',
  });
}

export function answerTooLarge(action: string, maxBytes: number): Problem {
  return waiting('AnswerTooLarge', `Cannot ${action}: the answer is past the limit of ${maxBytes / 2 ** 20} MiB`, {
    fix: 'Check that the kubeconfig leads to a Kubernetes API server, and what that holds.',
  });
}

/** Without the Go internals that the complaints about an object hold. */
function readable(message: string): string {
  return message
    .replace(/^failed to create typed patch object \([^)]*\): /, '')
    .replace(/\[(.*), <nil>: Invalid value: "?null"?: some validation rules were not checked[^\]]*\]$/s, '$1')
    .replace(/expected string, got &value\.valueUnstructured{Value:([^{}]*)}/g, 'must be text, so put $1 in quotes')
    .replace(/&value\.valueUnstructured{Value:([^{}]*)}/g, '$1');
}

function parseStatus(body: string): V1Status {
  try {
    return (JSON.parse(body) as V1Status | null) ?? {};
  } catch {
    return {};
  }
}
