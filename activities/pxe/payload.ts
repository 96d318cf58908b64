import { keyOf, type ObjectRef, type Secret } from '../../api/kubernetes.js';
import { blocked, isProblem, waiting, type ProblemFacts } from '../../api/problem.js';
import { secretValue } from '../../clients/kubernetes/index.js';
import { decodeText } from '../../clients/yaml.js';
import { isMapping } from './butane/config.js';
import { translateButane } from './butane/index.js';

/** What a machine gets from an Ignition Secret, or why it cannot. */
export interface Payload {
  body?: string;
  problem?: ProblemFacts;
  warnings: string[];
}

/** The least that Ignition accepts. It fails the boot on a 404. */
const emptyConfig = '{"ignition":{"version":"3.0.0"}}';

/** A store replaces an object when it changes, so each version of a Secret is translated once. */
const translated = new WeakMap<Secret, Payload>();

/** `name` is that of the reference, if there is one; `secret` is what it leads to. */
export function payloadOf({ namespace, name }: Partial<ObjectRef>, secret: Secret | undefined): Payload {
  if (!name) return { body: emptyConfig, warnings: [] };
  const label = `The Secret ${keyOf({ namespace, name })}`;
  if (!secret) {
    const fix = 'Create it, with the key "ignition".';
    return { problem: waiting('SecretMissing', `${label} does not exist`, { fix }).facts, warnings: [] };
  }
  const payload = translated.get(secret) ?? read(secret, label);
  translated.set(secret, payload);
  return payload;
}

export function isPayloadProblem({ reason }: ProblemFacts): boolean {
  return ['SecretMissing', 'SecretKeyMissing', 'InvalidIgnition'].includes(reason);
}

function read(secret: Secret, label: string): Payload {
  const bytes = secretValue(secret, 'ignition');
  if (!bytes) {
    const { facts } = waiting('SecretKeyMissing', `${label} has no key "ignition"`, { fix: 'Add that key.' });
    return { problem: facts, warnings: [] };
  }
  try {
    const text = decodeText(bytes, 'ignition');
    if (secretValue(secret, 'format')?.toString().trim() !== 'fcos') return { body: checkedJson(text), warnings: [] };
    const { config, warnings } = translateButane(text);
    return { body: JSON.stringify(config), warnings: warnings.slice(0, 10) };
  } catch (error) {
    if (!isProblem(error)) throw error;
    const { message, fix } = error.facts;
    return {
      problem: blocked('InvalidIgnition', `${label} cannot be served. ${message}`, { fix }).facts,
      warnings: [],
    };
  }
}

function checkedJson(text: string): string {
  let config: unknown;
  try {
    config = JSON.parse(text);
  } catch {
    const fix = 'Correct it or, if it is Butane, add the key "format" with the value "fcos".';
    throw blocked('InvalidFile', 'Its key "ignition" is not JSON', { fix });
  }
  if (isMapping(config) && isMapping(config.ignition) && typeof config.ignition.version === 'string') return text;
  throw blocked('InvalidFile', 'Its JSON has no ignition.version', { fix: 'Add one, such as "3.4.0".' });
}
