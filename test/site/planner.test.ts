/** The pure planner, round after round, against a model of machines whose steps come in a seeded order. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mostUnavailable } from '../../activities/site/plan/planner.js';
import { previewMachines } from '../../activities/site/preview.js';
import { fleet, NAMES } from './model.js';

const rollouts = fc.record({
  maxParallel: fc.integer({ min: 1, max: 4 }),
  maxFailed: fc.nat(2),
  maxUnavailable: fc.constantFrom(1, 1, 2, '50%'),
  prune: fc.boolean(),
  upgrade: fc.constantFrom('Manual', 'Automatic'),
});
const wishes = ['edit', 'version', 'approve', 'replace', 'upgrade', 'reboot', 'cancel'] as const;
const troubles = ['sync', 'power', 'break', 'crash'] as const;
const scripts = <T extends string>(verbs: readonly T[], maxLength: number) =>
  fc.array(fc.tuple(fc.constantFrom(...verbs), fc.constantFrom(...NAMES)), { maxLength, size: 'max' });
const steps = Array.from({ length: 20 }, () => 'step' as const);

test('under random edits, requests and failures it keeps to the limits, and finishes once they end', () => {
  let turnsGiven = 0;
  const property = fc.property(rollouts, scripts([...steps, ...wishes, ...troubles], 200), (rollout, script) => {
    const world = fleet(rollout);
    world.settle();
    const hasTurn = (name: string) => Boolean(world.machines.get(name)?.spec.operation?.turn);
    const serves = (name: string) => Boolean(world.nodes.get(name)?.ready && !world.nodes.get(name)?.cordoned);
    const approved = new Set<string>();

    for (const [verb, name] of script) {
      world.actions[verb](name);
      if (verb === 'approve' || verb === 'replace') approved.add(name);
      const before = NAMES.filter(hasTurn);
      const { halted, machines } = world.round();
      const given = NAMES.filter((each) => hasTurn(each) && !before.includes(each));
      const typeOf = (each: string) => world.machines.get(each)?.spec.operation?.type;

      if (
        given.some(
          (each) => typeOf(each) !== 'Join' && serves(each) && world.machines.get(each)!.status?.kubernetesVersion,
        )
      ) {
        turnsGiven++;
        const out = NAMES.filter((each) => {
          const { status } = world.machines.get(each) ?? {};
          const isTaken = hasTurn(each) && typeOf(each) !== 'Join' && (status?.phase ?? 'Pending') !== 'Pending';
          return isTaken || (status?.kubernetesVersion && !serves(each));
        });
        const percent = Math.max(1, Math.floor(world.wanted.size / 2));
        expect(out.length).toBeLessThanOrEqual(
          rollout.maxUnavailable === '50%' ? percent : Number(rollout.maxUnavailable),
        );
        expect(halted).toBe(false);
      }
      if (given.some((each) => typeOf(each) === 'Join')) {
        expect(machines.filter(({ progress }) => progress === 'working').length).toBeLessThanOrEqual(
          rollout.maxParallel,
        );
        expect(halted).toBe(false);
      }
      for (const each of NAMES) {
        const losesHost = typeOf(each) === 'Remove' && world.machines.get(each)!.status?.host;
        if (losesHost && !rollout.prune) expect(approved).toContain(each);
      }
    }

    world.mend();
    world.settle();
    for (const name of world.wanted) expect([name, serves(name)]).toEqual([name, true]);
  });
  fc.assert(property, { seed: 12, numRuns: 100 });
  expect(turnsGiven).toBeGreaterThan(50);
});

test('a dry run names just the operations that the run then carries out', () => {
  const told: [RegExp, string][] = [
    [/^provision/, 'Join'],
    [/^drain and upgrade/, 'Upgrade'],
    [/^drain and reboot/, 'Reboot'],
    [/^drain, reset and provision/, 'Replace'],
    [/^drain and remove$/, 'Remove'],
  ];
  const kinds = new Set<string>();
  const property = fc.property(rollouts, scripts(wishes, 8), (rollout, script) => {
    const world = fleet(rollout);
    world.settle();
    for (const [verb, name] of script) world.actions[verb](name);
    const foretold = previewMachines(world.view()).flatMap((line) => {
      const [, name, what] = /^machine (\w+): (.*)$/.exec(line)!;
      return told.flatMap(([pattern, type]) => (pattern.test(what!) ? (kinds.add(type), `${name} ${type}`) : []));
    });

    world.done.length = 0;
    world.settle();
    expect(world.done.toSorted()).toEqual(foretold.toSorted());
  });
  fc.assert(property, { seed: 12, numRuns: 300 });
  expect(kinds.size).toBe(told.length);
});

test('a machine that is down leaves no room for another, and needs none itself', () => {
  const world = fleet({ maxParallel: 10, maxFailed: 1 });
  world.settle();
  world.actions.crash('d');
  for (const name of ['a', 'd']) world.actions.reboot(name);
  world.round();
  NAMES.forEach(world.actions.step);

  const [a, , , d] = world.round().machines;
  expect(a!.heldBy?.message).toContain('maxUnavailable is 1, and out of service are: d');
  expect(d!.operation?.turn).toBe(true);
});

test.for([
  [undefined, 50, 1],
  [3, 50, 3],
  ['10%', 59, 5],
  ['10%', 3, 1],
] as const)('maxUnavailable %s of %i machines is %i', ([maxUnavailable, machines, most]) => {
  expect(mostUnavailable({ maxParallel: 1, maxFailed: 1, prune: false, maxUnavailable }, machines)).toBe(most);
});
