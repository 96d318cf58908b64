import fc from 'fast-check';
import { expect, test } from 'vitest';
import { delayMs } from '../../api/backoff.js';
import { formatDuration, parseDuration } from '../../api/duration.js';
import { withCondition } from '../../api/kubernetes.js';
import type { Verdict } from '../../api/outcome.js';
import { idOf, parseId } from '../../api/targets.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { reactionTo } from '../../starters/watches/watcher.js';
import { settingsFrom } from '../../workers/flags/index.js';

const seeded = { seed: 20262, numRuns: 300 };
const name = fc.stringMatching(/^[a-z]([a-z0-9-]{0,8}[a-z0-9])?$/);

test('a duration is the sum of its parts', () => {
  fc.assert(
    fc.property(fc.nat(99), fc.nat(99), fc.nat(99), (h, m, s) => {
      expect(parseDuration(`${h}h${m}m${s}s`)).toBe(((h * 60 + m) * 60 + s) * 1000);
    }),
    seeded,
  );
  expect(['1.5h', ' 45m ', '0', '250ms'].map(parseDuration)).toEqual([5_400_000, 2_700_000, 0, 250]);
});

test.for(['', '5', 'h', '-1h', '1h 30m', '1hour', 'x1h'])('"%s" is no duration', (text) => {
  expect(parseDuration(text)).toBeUndefined();
});

test('a duration as printed reads back within a twentieth', () => {
  fc.assert(
    fc.property(fc.nat(2 ** 31 - 1), (ms) => {
      expect(Math.abs(parseDuration(formatDuration(ms))! - ms)).toBeLessThanOrEqual(ms / 20);
    }),
    seeded,
  );
});

test('backoff grows, stays under its cap, and spreads by a fifth', () => {
  const backoff = { initialMs: 1000, factor: 2, maxMs: 60_000 };

  expect([1, 2, 3, 7, 5000].map((failures) => delayMs(backoff, failures, 0))).toEqual([
    1000, 2000, 4000, 60_000, 60_000,
  ]);
  expect(delayMs(backoff, 1, 1)).toBe(800);
});

test('an ID gives back its target', () => {
  const ref = fc.record({ namespace: name, name });
  const targets = fc.oneof(
    fc.record({ lifecycle: fc.constantFrom('catalog', 'powervs'), target: fc.record({ name }) }),
    fc.record({ lifecycle: fc.constantFrom('pxe', 'tenant', 'node', 'site'), target: ref }),
    fc.record({
      lifecycle: fc.constantFrom('catalog', 'tenant', 'node'),
      target: fc.record({ site: ref, part: name }),
    }),
  );
  fc.assert(
    fc.property(targets, (given) => {
      expect(parseId(idOf(given.lifecycle, given.target))).toEqual(given);
    }),
    seeded,
  );
});

test.for(['community', 'catalog/', 'catalog/a/b', 'pxe/a', 'node/a/..', 'site/a/b/pxe/c'])(
  '"%s" is refused as an ID',
  (id) => {
    expect(() => parseId(id)).toThrow(/slipway status/);
  },
);

test("a condition's time moves only with its status, and other conditions stay", () => {
  const old = { type: 'Ready', status: 'False', reason: 'A', message: '', lastTransitionTime: 'then' } as const;
  const other = { ...old, type: 'Other' };

  expect(withCondition([other, old], { type: 'Ready', status: 'False', reason: 'B', message: '' })).toEqual([
    other,
    { ...old, reason: 'B' },
  ]);
  expect(
    withCondition([old], { type: 'Ready', status: 'True', reason: 'B', message: '' })[0]!.lastTransitionTime,
  ).not.toBe('then');
});

const verdict = (state: Verdict['state'], inputs = 'a', paused = false) => ({ state, inputs, paused });

test.for([
  ['a settled object at start', verdict('settled'), undefined, 'none'],
  ['a paused object at start', verdict('unsettled', 'a', true), undefined, 'none'],
  ['a new object', verdict('unsettled'), undefined, 'signal'],
  ["a run's own status write", verdict('unsettled'), verdict('unsettled'), 'none'],
  ['an edit', verdict('unsettled', 'b'), verdict('settled'), 'signal'],
  ['an edit that is taken back mid-run', verdict('settled'), verdict('unsettled', 'b'), 'signal'],
  ['an outcome that is removed', verdict('unsettled'), verdict('settled'), 'ensure'],
  ['a pause', verdict('unsettled', 'a', true), verdict('unsettled'), 'signal'],
  ['a resume', verdict('settled'), verdict('settled', 'a', true), 'signal'],
  ['drift', verdict('drifted'), verdict('settled'), 'confirm-drift'],
] as const)('the reaction to %s', ([, now, last, reaction]) => {
  expect(reactionTo(now, last)).toBe(reaction);
});

test('a flag wins over its variable, and a bad value names both', () => {
  const env = {
    SLIPWAY_LIFECYCLES: 'pxe, catalog',
    SLIPWAY_CACHE_DIR: '/a',
    SLIPWAY_DRY_RUN: 'false',
    SLIPWAY_LISTEN: '[::1]:80,:81',
  };

  expect(settingsFrom({ cacheDir: '/b' }, env)).toMatchObject({
    lifecycles: ['catalog', 'pxe'],
    cacheDir: '/b',
    dryRun: false,
    listen: [
      { host: '::1', port: 80 },
      { host: undefined, port: 81 },
    ],
  });
  expect(() => settingsFrom({ healthListen: '8081' }, env)).toThrow(
    '--health-listen (or SLIPWAY_HEALTH_LISTEN) must be HOST:PORT',
  );
});

test('work side by side keeps to its bound, and a failure waits for what is in flight', async () => {
  const count = { running: 0, most: 0, begun: 0 };
  const work = async (item: number) => {
    count.begun++;
    count.most = Math.max(count.most, ++count.running);
    await new Promise(setImmediate);
    count.running--;
    if (item === 10) throw new Error('ten');
  };

  await expect(forEachAtOnce(Array(100).keys(), 4, work)).rejects.toThrow('ten');
  expect(count).toMatchObject({ running: 0, most: 4 });
  expect(count.begun).toBeLessThan(16);
});
