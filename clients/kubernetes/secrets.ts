import { keyOf, secrets, type ObjectRef, type Secret } from '../../api/kubernetes.js';
import { waiting } from '../../api/problem.js';
import type { Kube } from './client.js';

export function secretValue(secret: Secret | undefined, key: string): Buffer | undefined {
  const value = secret?.data && Object.hasOwn(secret.data, key) ? secret.data[key] : undefined;
  return value === undefined ? undefined : Buffer.from(value, 'base64');
}

/** One value of a Secret. A missing Secret or key is something to wait for. */
export async function readSecretValue(kube: Pick<Kube, 'get'>, ref: ObjectRef, key: string): Promise<Buffer> {
  const secret = await kube.get(secrets, ref);
  if (!secret)
    throw waiting('SecretMissing', `The Secret ${keyOf(ref)} does not exist`, {
      fix: `Create it, with the key "${key}".`,
    });
  const value = secretValue(secret, key);
  if (!value)
    throw waiting('SecretKeyMissing', `The Secret ${keyOf(ref)} has no key "${key}"`, { fix: 'Add that key.' });
  return value;
}
