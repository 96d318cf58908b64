/** slipway checks no signatures. So it reads no image of which containers-policy.json(5) demands one. */
import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { waiting } from '../../api/problem.js';
import { networkErrorCode } from '../http.js';
import { decodeText } from '../yaml/encoding.js';
import { formatReference, type Reference } from './reference.js';

const requirements = z.array(z.object({ type: z.string() })).min(1);
const policySchema = z.object({
  default: requirements,
  transports: z.object({ docker: z.record(z.string(), requirements).optional() }).nullish(),
});

/** A file that is not there demands nothing. */
export async function checkPolicy(file: string, ref: Reference): Promise<void> {
  let policy: z.infer<typeof policySchema>;
  try {
    policy = policySchema.parse(JSON.parse(decodeText(await readFile(file), file)));
  } catch (error) {
    if (networkErrorCode(error) === 'ENOENT') return;
    throw waiting('InvalidPolicy', `${file} cannot be read as a signature policy`, { fix: 'Correct or remove it.' });
  }
  const scoped = new Map(Object.entries(policy.transports?.docker ?? {}));
  const demands =
    scopesOf(ref)
      .map((scope) => scoped.get(scope))
      .find(Boolean) ?? policy.default;
  const unmet = demands.find(({ type }) => type !== 'insecureAcceptAnything');
  if (!unmet) return;
  throw waiting('RefusedByPolicy', `${file} says "${unmet.type}" of ${formatReference(ref)}`, {
    fix: 'slipway checks no signatures: verify the image yourself, and accept it in the policy by its digest.',
  });
}

/** The most specific first. */
function scopesOf(ref: Reference): string[] {
  const path = [ref.registry, ...ref.repository.split('/')];
  const labels = ref.registry.replace(/:\d+$/, '').split('.');
  return [
    formatReference(ref.digest ? { ...ref, tag: undefined } : ref),
    ...path.map((_, index) => path.slice(0, path.length - index).join('/')),
    ...labels.slice(1).map((_, index) => `*.${labels.slice(index + 1).join('.')}`),
    '',
  ];
}
