import fc from 'fast-check';
import { expect, test } from 'vitest';
import { obstacleTo, type EtcdMember } from '../../activities/control-plane/quorum.js';

const clusters = fc
  .array(fc.constantFrom('healthy', 'healthy', 'healthy', 'dead', 'learning'), { minLength: 1, maxLength: 6 })
  .map((states) =>
    states.map((state, index) => ({
      id: `${index}`,
      name: `m${index}`,
      peerUrl: `url${index}`,
      isLearner: state === 'learning',
      isHealthy: state === 'healthy',
    })),
  );

function hasQuorum(members: EtcdMember[]) {
  const voters = members.filter(({ isLearner }) => !isLearner);
  return voters.filter(({ isHealthy }) => isHealthy).length * 2 > voters.length;
}

test('no change that is allowed loses the quorum, whichever members are dead or learning', () => {
  const allowed = { add: 0, stop: 0, remove: 0 };
  const changes = fc.constantFrom('add', 'stop', 'remove');
  const property = fc.property(clusters, changes, fc.nat(), (members, change, pick) => {
    const target = members[pick % members.length]!;
    if (obstacleTo(change, change === 'add' ? 'new' : target.peerUrl, members)) return;
    allowed[change]++;
    // The only member cannot be stopped without an outage, and whoever asks for its reboot asks for that.
    const voters = members.filter(({ isLearner }) => !isLearner).length;
    if (change === 'stop' && members.length === 1) return;
    const after = {
      // A newcomer may die as soon as it has been promoted. From one to two there is no other way.
      add: [...members, { ...target, isLearner: false, isHealthy: voters === 1 }],
      stop: members.map((member) => (member === target ? { ...member, isHealthy: false } : member)),
      remove: members.filter((member) => member !== target),
    };
    expect(hasQuorum(after[change])).toBe(true);
  });
  fc.assert(property, { seed: 13, numRuns: 3000 });
  expect(Math.min(...Object.values(allowed))).toBeGreaterThan(100);
});

test.for([
  ['remove', 'healthy', 'it is the last member'],
  ['stop', 'healthy healthy', 'with one of 2 voters away'],
  ['stop', 'healthy healthy dead', 'since m2 is not healthy'],
  ['remove', 'healthy healthy learning', 'm2 has not finished joining'],
  ['remove', 'dead dead healthy', 'etcd has no quorum: 1 of its 3'],
] as const)('to %s the first of %s is refused: %s', ([change, states, cause]) => {
  const members = states.split(' ').map((state, index) => ({
    id: '',
    name: `m${index}`,
    peerUrl: `url${index}`,
    isLearner: state === 'learning',
    isHealthy: state === 'healthy',
  }));
  expect(obstacleTo(change, 'url0', members)).toContain(cause);
});
