/** The pure planner, round after round, against a model of hosts whose runs end in a seeded order. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { factsAfter } from '../../activities/site/machine-source.js';
import { standingOf, type Setting } from '../../activities/site/machine.js';
import type { MachineRecord } from '../../activities/site/records.js';
import { admit } from '../../activities/site/rollout.js';
import type { HostEvent } from '../../activities/host/source.js';
import type { KubeNode } from '../../api/node/objects.js';
import { blocked } from '../../api/problem.js';

const NAMES = ['a', 'b', 'c', 'd', 'e', 'f'];
const READY = { status: { conditions: [{ type: 'Ready', status: 'True' }] } } as KubeNode;

function model(rollout: { maxParallel: number; maxFailed: number; prune: boolean }) {
  const wanted = new Set(NAMES.slice(0, 4));
  const records = new Map<string, MachineRecord>();
  const [joined, off, broken] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const cleaned: string[] = [];
  const state = { version: 'v1.34.0', syncs: 0, clock: 0 };

  async function round() {
    const setting: Setting = {
      id: 'site/a/b',
      prune: rollout.prune,
      basis: { kubernetesVersion: state.version, controlPlane: {} },
      attemptOf: () => `${state.syncs} ${state.version}`,
      now: new Date(++state.clock),
    };
    const view = (name: string) => ({
      name,
      wanted: wanted.has(name) ? { name, ssh: { address: name, secret: 'ssh' } } : undefined,
      record: records.get(name),
      node: joined.has(name) ? READY : null,
    });
    const names = NAMES.filter((name) => wanted.has(name) || records.has(name));
    const standings = new Map(names.map((name) => [name, standingOf(view(name), setting)]));
    const waited = names.filter((name) => standings.get(name)!.next);
    const halted = await admit(standings, rollout, setting.id, async ({ order }) =>
      off.has(order.machine.name) ? undefined : { key: 'key', trusted: true },
    );
    for (const [name, { write }] of standings) {
      if (write) records.set(name, write);
      if (write === null) records.delete(name);
    }
    const where = (key: 'active' | 'busy' | 'write') => names.filter((name) => standings.get(name)![key]);
    const admitted = waited.filter((name) => standings.get(name)!.active);
    return { standings, halted, admitted, active: where('active'), busy: where('busy'), written: where('write') };
  }

  function finish(name: string) {
    const record = records.get(name)!;
    const tell = (event: HostEvent) => (record.facts = factsAfter(event, record));
    if (record.order.goal === 'clean') {
      if (joined.delete(name)) cleaned.push(name);
      return tell({ type: 'released' });
    }
    tell({ type: 'claiming' });
    if (broken.has(name)) return tell({ type: 'problem', problem: blocked('JoinFailed', 'It failed').facts });
    joined.add(name);
    return tell({ type: 'ready', node: READY, healthy: true });
  }
  return { wanted, records, joined, off, broken, cleaned, state, round, finish };
}

const happenings = fc.array(
  fc.tuple(
    fc.constantFrom('finish', 'finish', 'finish', 'list', 'power', 'break', 'replace', 'approve', 'sync', 'upgrade'),
    fc.constantFrom(...NAMES),
  ),
  { maxLength: 80, size: 'max' },
);
const rollouts = fc.record({
  maxParallel: fc.integer({ min: 1, max: 3 }),
  maxFailed: fc.integer({ min: 0, max: 2 }),
  prune: fc.boolean(),
});
const toggle = (set: Set<string>, name: string) => set.delete(name) || set.add(name);

test('whatever happens, the limits hold, nothing is cleaned unasked, and the Site settles once all is mended', async () => {
  const property = fc.asyncProperty(rollouts, happenings, async (rollout, events) => {
    const site = model(rollout);
    const mayBeCleaned = new Set<string>();
    for (const [what, name] of events) {
      const { active, admitted, busy, halted } = await site.round();
      if (admitted.length > 0) expect(busy.length).toBeLessThanOrEqual(rollout.maxParallel);
      if (halted) expect(admitted).toEqual([]);

      const record = site.records.get(name);
      if (what === 'finish' && active.length > 0) site.finish(active.includes(name) ? name : active[0]!);
      if (what === 'list') toggle(site.wanted, name);
      if (what === 'power') toggle(site.off, name);
      if (what === 'break') toggle(site.broken, name);
      if (what === 'sync') site.state.syncs++;
      if (what === 'upgrade') site.state.version += '1';
      if (what === 'replace' && record && site.wanted.has(name)) record.request = { replace: true };
      if (what === 'approve' && record && !site.wanted.has(name)) record.request = { remove: true };
      if (record?.request.replace || record?.request.remove || (rollout.prune && !site.wanted.has(name)))
        mayBeCleaned.add(name);
      expect(site.cleaned.filter((each) => !mayBeCleaned.has(each))).toEqual([]);
    }

    site.off.clear();
    site.broken.clear();
    site.state.syncs++;
    for (const [name, record] of site.records) if (!site.wanted.has(name)) record.request = { remove: true };
    for (let rounds = 0; rounds < 40; rounds++) (await site.round()).active.forEach(site.finish);
    const { standings, written } = await site.round();
    expect([...standings].map(([name, { row }]) => `${name} ${row.state}`)).toEqual(
      [...site.wanted].toSorted().map((name) => `${name} Ready`),
    );
    expect([written, site.joined]).toEqual([[], site.wanted]);
  });
  await fc.assert(property, { seed: 8, numRuns: 300 });
});

test('replacing every machine never has more than maxParallel + maxFailed out of service', async () => {
  const property = fc.asyncProperty(
    rollouts,
    fc.subarray(NAMES),
    fc.infiniteStream(fc.nat()),
    async (rollout, bad, picks) => {
      const site = model(rollout);
      while (site.joined.size < site.wanted.size) (await site.round()).active.forEach(site.finish);
      for (const record of site.records.values()) record.request = { replace: true };
      for (const name of bad) site.broken.add(name);
      for (let rounds = 0; rounds < 30; rounds++) {
        const { active } = await site.round();
        if (active.length > 0) site.finish(active[picks.next().value % active.length]!);
        expect(site.wanted.size - site.joined.size).toBeLessThanOrEqual(
          rollout.maxParallel + (bad.length > 0 ? rollout.maxFailed : 0),
        );
      }
    },
  );
  await fc.assert(property, { seed: 8, numRuns: 200 });
});
