/** The pure rules. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hasDrifted } from '../../activities/addons/drift.js';
import { helmProblem } from '../../activities/addons/helm-problems.js';
import { whyNotReady } from '../../activities/addons/readiness.js';
import { object } from './support.js';

const seen = { observedGeneration: 2 };
const condition = (type: string, status = 'True') => ({ conditions: [{ type, status }] });

test.for([
  ['apps/v1 Deployment', {}, { observedGeneration: 1, updatedReplicas: 1, availableReplicas: 1 }, /not seen/],
  ['apps/v1 Deployment', {}, { ...seen, replicas: 2, updatedReplicas: 1, availableReplicas: 1 }, /old pods/],
  ['apps/v1 Deployment', { replicas: 0 }, seen, /^ready/],
  [
    'apps/v1 DaemonSet',
    {},
    { ...seen, desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberAvailable: 2 },
    /2 of 3/,
  ],
  ['apps/v1 StatefulSet', { replicas: 3 }, { ...seen, updatedReplicas: 1, readyReplicas: 3 }, /1 of 3/],
  [
    'apps/v1 StatefulSet',
    { replicas: 3, updateStrategy: { rollingUpdate: { partition: 2 } } },
    { ...seen, updatedReplicas: 1, readyReplicas: 3 },
    /^ready/,
  ],
  ['batch/v1 Job', {}, {}, /not Complete/],
  ['batch/v1 Job', {}, condition('Failed'), /failed/],
  ['v1 Pod', {}, { phase: 'Succeeded' }, /^ready/],
  ['example.com/v1 Widget', {}, condition('Ready', 'False'), /not Ready/],
  ['example.com/v1 Widget', {}, undefined, /^ready/],
] as const)('the readiness of a %s with %j and %j', ([type, spec, status, expected]) => {
  const [apiVersion, kind] = type.split(' ');
  expect(whyNotReady(object(apiVersion!, kind!, { name: 'a', generation: 2 }, { spec, status })) ?? 'ready').toMatch(
    expected,
  );
});

test('an object that equals its manifest has not drifted, and one whose text somebody replaced has', () => {
  const widget = (spec: unknown) => object('example.com/v1', 'Widget', 'w', { spec });
  fc.assert(
    fc.property(fc.jsonValue(), fc.string(), (rest, text) => {
      expect(hasDrifted(widget({ rest, text }), widget({ rest, text, added: 1 }), 'us')).toBe(false);
      expect(hasDrifted(widget({ rest, text }), widget({ rest, text: `${text}!` }), 'us')).toBe(true);
    }),
    { seed: 1 },
  );
});

test('whatever helm says of a release with secret values, no word of it is passed on', () => {
  const words = fc.constantFrom(
    'Error: ',
    'failed calling webhook ',
    'template: web/templates/a.yaml:3 ',
    'swordfish',
    '\n',
  );
  fc.assert(
    fc.property(fc.array(words), (said) => {
      expect(helmProblem({ namespace: 'a', name: 'b' }, said.join(''), true).message).not.toContain('swordfish');
    }),
    { seed: 1 },
  );
});
