import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseChallenges } from '../../clients/oci/challenge.js';
import { formatReference, parseReference } from '../../clients/oci/index.js';
import { problemOf } from './setup.js';

const digest = `sha256:${'a'.repeat(64)}`;

test.for(
  Object.entries({
    os: 'docker.io/library/os:latest',
    'team/os:1': 'docker.io/team/os:1',
    'index.docker.io/os': 'docker.io/library/os:latest',
    'localhost/os': 'localhost/os:latest',
    'Host/os': 'HOST/os:latest',
    '[::1]:5000/a/b__c': '[::1]:5000/a/b__c:latest',
    [`a.b/os:1@${digest}`]: `a.b/os:1@${digest}`,
  }),
)('reads %s', ([text, full]) => {
  expect(formatReference(parseReference(text))).toBe(full);
});

test.for([
  '',
  'a'.repeat(64),
  'a.b/OS',
  'a.b/../c',
  'a.b/c:',
  'a.b:99999/c',
  'https://a.b/c',
  'a.b/c?d',
  'a.b/c@sha256:1',
  'me:hunter2@a.b/c',
  `a.b/${'c'.repeat(255)}`,
])('refuses %j', async (text) => {
  const problem = await problemOf(() => parseReference(text));
  expect(problem).toMatchObject({ kind: 'blocked', reason: 'InvalidReference' });
  expect(problem.message).not.toContain('hunter2');
});

test('reads back any reference that it wrote', () => {
  const references = fc.record({
    registry: fc.stringMatching(/^[a-z]{1,5}\.test(:[1-9]\d{0,3})?$/),
    repository: fc.stringMatching(/^[a-z0-9]{1,4}([/._-][a-z0-9]{1,4}){0,3}$/),
    tag: fc.stringMatching(/^\w[\w.-]{0,9}$/),
  });
  fc.assert(
    fc.property(references, (ref) => {
      expect(parseReference(formatReference(ref))).toEqual(ref);
    }),
    { seed: 1 },
  );
});

test('reads several challenges with any quoted value', () => {
  const property = fc.property(fc.string(), (value) => {
    expect(
      parseChallenges(`Basic realm=x, BEARER Realm = "${value.replace(/["\\]/g, '\\$&')}",scope="a:pull,push"`),
    ).toEqual([
      { scheme: 'basic', parameters: new Map([['realm', 'x']]) },
      { scheme: 'bearer', parameters: new Map(Object.entries({ realm: value, scope: 'a:pull,push' })) },
    ]);
  });
  fc.assert(property, { seed: 1 });
});
