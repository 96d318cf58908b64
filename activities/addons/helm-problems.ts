/** Helm's complaints as Problems. Pure. */
import { blocked, fault, waiting, type Problem } from '../../api/problem.js';
import type { ObjectRef } from '../../api/kubernetes.js';

const passing = [
  [/no matches for kind|resource mapping not found/, waiting, 'KindNotServed', 'a kind is not served yet'],
  [/failed calling webhook/, waiting, 'WebhookNotReady', 'a webhook does not answer'],
  [/namespaces? "[^"]*" not found|being terminated/, waiting, 'NotFound', 'a namespace is missing'],
  [/is forbidden/, waiting, 'Forbidden', 'the API server forbids something'],
  [/deadline exceeded|timed out/, waiting, 'HelmTimedOut', 'a hook or a request took too long'],
  [/another operation|release: already exists/, fault, 'Conflict', 'another operation is in progress'],
  [
    /unreachable|connection (refused|reset|lost)|\bEOF\b|i\/o timeout|unable to handle the request|too many requests|etcdserver: (?!request is too large)|an error on the server/i,
    fault,
    'KubernetesUnavailable',
    'the API server did not answer',
  ],
] as const;

/**
 * A template can turn a value into anything, so no masking is safe. Where helm's words may hold a secret, only the kind of
 * the fault and the template's place are told.
 */
export function helmProblem({ namespace, name }: ObjectRef, said: string, hasSecrets: boolean): Problem {
  const words = said.slice(Math.max(0, said.search(/^Error: /m))).replace(/^Error: /, '');
  const isTemplate = /execution error|parse error|template: |meet the specifications/.test(words);
  const [, make = blocked, reason = 'HelmFailed', gist = isTemplate ? 'the chart refuses its values' : 'it failed'] =
    passing.find(([pattern]) => !isTemplate && pattern.test(words)) ?? [];
  const subject = `Helm release ${namespace}/${name}`;
  const advice = make === blocked ? 'Correct the chart or its values, or run `slipway sync` to try again.' : undefined;
  if (!hasSecrets && !/kind[= ]"?Secret/i.test(words))
    return make(reason, `${subject}: ${words.trim().replace(/\s+/g, ' ').slice(0, 2000)}`, { fix: advice });
  const place = /\btemplates\/[\w./-]+\.(?:ya?ml|tpl|txt)(?::\d+)*/.exec(words)?.[0];
  return make(reason, `${subject}: ${gist}${place ? ` at ${place}` : ''}. Helm's words may hold a secret`, {
    fix: `Read them with \`helm history ${name} -n ${namespace}\`, or \`helm template\` with the same values.`,
  });
}

/** Hides the values in a short text, such as an object's name. */
export function masked(text: string, values: unknown): string {
  if (typeof values === 'object' && values !== null) return Object.values(values).reduce<string>(masked, text);
  const value = typeof values === 'string' || typeof values === 'number' ? String(values) : '';
  return value.length < 4 ? text : text.replaceAll(value, '***');
}
