import { beforeEach, describe, expect, test } from 'vitest';
import { identifyMachine, powerCycle, powerOff, powerOn, type Bmc } from '../../activities/power/index.js';
import { isProblem } from '../../api/problem.js';
import type { Resources } from '../../sandbox/bmc/index.js';
import { hasUpstream, NO_UPSTREAM } from '../support/upstream.js';
import { callerOf, DUMPS, newBmc, readDump, resetsOf } from './rack.js';

beforeEach(({ skip }) => skip(!hasUpstream, NO_UPSTREAM));

const OPERATIONS = {
  'switching on': { operate: powerOn, on: false, starts: ['Pxe'], stops: 0 },
  'a power cycle': { operate: powerCycle, on: true, starts: ['Pxe'], stops: 1 },
  'switching off': { operate: powerOff, on: true, starts: [], stops: 1 },
};

/**
 * Runs an operation to its end, but cuts it at one moment: just before or just after a request or a record takes
 * effect. With `kill` the attempt can do nothing more; otherwise only that request or its reply is lost.
 */
async function runCut(dump: string, resources: Resources, name: keyof typeof OPERATIONS, at: number, kill: boolean) {
  const { operate, on } = OPERATIONS[name];
  const faults = DUMPS[dump]!;
  // TLS would take most of the time here, so only the run that is never cut has it.
  const bmc = await newBmc({ resources, faults, on, ...(at >= 0 && { tls: undefined }) });
  const caller = callerOf(bmc);
  const request = { id: 'first', uuid: bmc.machine.uuid, graceMs: faults.ignoresShutdown ? 0 : undefined };
  let life = new AbortController();
  let moments = 0;
  const cut = () => {
    if (moments++ === at && kill) life.abort(new Error('cut'));
    return moments - 1 === at || life.signal.aborted;
  };
  bmc.intercept = async ({ method }, answer) => {
    // A read changes nothing, so there is no moment after it.
    if (cut()) return 'drop';
    const answered = await answer();
    return method !== 'GET' && cut() ? 'drop' : answered;
  };
  for (let attempts = 0; attempts < 4; attempts++) {
    life = new AbortController();
    const attempt = caller({ signal: life.signal });
    const record: Bmc['record'] = async (next) => {
      if (!cut()) await attempt.record(next);
      if (moments - 1 === at || cut()) throw new Error('cut');
    };
    try {
      const { phase } = await operate({ ...attempt, record }, request);
      await bmc.stop();
      // With the BMC gone, it still knows that it is done.
      expect((await operate(caller(), request)).phase).toBe(phase);
      return { bmc, phase, moments };
    } catch (error) {
      if (isProblem(error) ? error.facts.kind !== 'fault' : (error as Error).message !== 'cut') throw error;
    }
  }
  throw new Error(`Cut at ${at}, it never ended`);
}

describe.for(Object.keys(DUMPS))('the dump %s', (dump) => {
  test.for(Object.keys(OPERATIONS) as (keyof typeof OPERATIONS)[])(
    '%s happens once, wherever it is cut',
    async (name) => {
      const resources = readDump(dump);
      const { starts, stops } = OPERATIONS[name];
      const { moments } = await runCut(dump, resources, name, -1, false);
      expect(moments).toBeGreaterThan(10);
      for (let at = -1; at < moments; at++) {
        for (const kill of [true, false]) {
          const { bmc, phase } = await runCut(dump, resources, name, at, kill);
          const { machine, faults, account } = bmc;
          const resets = resetsOf(bmc).join();
          expect({ at, kill, phase, starts: machine.starts, stops: machine.stops }).toEqual({
            at,
            kill,
            phase: starts.length > 0 ? 'SwitchedOn' : 'SwitchedOff',
            starts,
            stops: Array(stops).fill(faults.ignoresShutdown ? 'forced' : 'graceful'),
          });
          expect(resets).not.toMatch(/On,.*(Off|Shutdown)/);
          expect(machine.override.BootSourceOverrideEnabled).not.toBe('Once');
          expect([bmc.mostAtOnce, account.failedLogins]).toEqual([1, 0]);
          if (at < 0) expect(account.sessions.size).toBe(0);
        }
      }
    },
  );
});

test.for([
  ['dell-idrac9', '4c4c4544-0035-3410-8050-c6c04f314733', 5],
  ['hpe-ilo5', '34383350-3131-584d-5133-303230393953', 7],
  ['supermicro', '00000000-0000-0000-0000-7cc25550a8ff', 11],
  ['lenovo-xcc', '6173ecec-6ef5-11ee-834a-0a8fc3a58a71', 4],
  ['openbmc-gb200', '501f2928-84ea-8579-cf52-dc2dbd2e4656', 0],
  ['dmtf-rackmount1', '38947555-7742-3448-3784-823347823834', 2],
] as const)('%s tells its UUID and its network cards', async ([dump, uuid, cards]) => {
  const facts = await identifyMachine(callerOf(await newBmc({ resources: readDump(dump), faults: DUMPS[dump] }))());
  expect(facts).toEqual({
    uuid,
    power: 'Off',
    macAddresses: Array(cards).fill(expect.stringMatching(/^([\da-f]{2}:){5}[\da-f]{2}$/)),
  });
});

test('a machine that cannot boot as asked is not switched off', async () => {
  const bmc = await newBmc({ resources: readDump('lenovo-xcc'), on: true });
  const request = { id: 'a', uuid: bmc.machine.uuid, boot: { target: 'UefiHttp' } } as const;
  await expect(powerCycle(callerOf(bmc)(), request)).rejects.toThrow('does not offer the boot source UefiHttp');
  expect(resetsOf(bmc)).toEqual([]);
});
