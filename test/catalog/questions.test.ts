import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { diffOf, linesOf, summaryOf } from '../../activities/catalog/questions/diff.js';
import { graphOf } from '../../activities/catalog/questions/graph.js';
import { upgradePath } from '../../activities/catalog/questions/path.js';
import { parseRange } from '../../activities/catalog/questions/versions.js';
import { isProblem } from '../../api/problem.js';
import { Catalogs } from '../../starters/index.js';
import { newClient, problemOf, tempDir } from '../oci/setup.js';
import { hasDockerRegistry, NO_DOCKER_REGISTRY, startDockerRegistry } from '../support/registry.js';
import { spawnCli } from '../support/stack.js';
import { hasUpstream, NO_UPSTREAM, readUpstreamCatalog } from '../support/upstream.js';
import { entriesIn, fileOf } from './reading.js';
import { bundleEntry, catalogFiles, packageEntries, versions } from './support.js';

const graphsOf = (...entries: object[]) => graphOf(entriesIn(fileOf(catalogFiles(...entries)['catalog.json'])));
const deprecation = (schema: string, name?: string) => ({
  schema: 'olm.deprecations',
  package: 'p',
  entries: [{ reference: { schema, name }, message: 'Do not.' }],
});

function folderOf(files: Record<string, string | Buffer>) {
  const dir = tempDir();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

test.for([
  ['>=1.0.0 <1.2.0', ['1.0.0', '1.2.0-rc.1', '1.1.9+b'], ['1.2.0', '1.0.0-rc.1']],
  ['< 1.0.0 || >2.0.0 !2.5.0 !=2.6.0', ['0.9.0-a', '2.0.1'], ['1.5.0', '2.5.0', '2.6.0']],
  ['1.2.x', ['1.2.0', '1.2.99'], ['1.3.0', '1.1.9']],
  ['>1.2.x <=2.x', ['1.3.0', '2.9.0'], ['1.2.9', '3.0.0']],
  ['==1.0.0', ['1.0.0+build'], ['1.0.1', 'v1.0.0']],
] as const)('the range %s', ([range, inside, outside]) => {
  expect([...inside, ...outside].filter(parseRange(range)!)).toEqual(inside);
});

test.for(['', '^1.0.0', '~1.0.0', '>=v1.0.0', '>=1.0', '1.0.0 - 2.0.0', '>1.0.0 ||'])('"%s" is no range', (range) => {
  expect(parseRange(range)).toBeUndefined();
});

describe('path', () => {
  const entries = [
    { name: 'p.v1.1.0', replaces: 'p.v1.0.0' },
    { name: 'p.v1.2.0', replaces: 'p.v1.1.0', skips: ['old-name.v0.9.0'] },
    { name: 'p.v1.10.0', replaces: 'p.v1.2.0', skipRange: '>=1.1.0 <9.0.0' },
    { name: 'p.v2.0.0', replaces: 'p.v1.10.0', skipRange: '^0.1.0' },
  ];
  const catalog = [
    { schema: 'olm.package', name: 'p', defaultChannel: 'stable' },
    { schema: 'olm.channel', package: 'p', name: 'stable', entries },
    { schema: 'olm.channel', package: 'p', name: 'rescue', entries: [{ name: 'p.v1.1.0', skipRange: '<1.0.0' }] },
    ...['2.0.0', '1.10.0', '1.2.0', '1.1.0'].map((version) => bundleEntry('p', version)),
  ];

  test.for([
    ['1.0.0', [], '1.1.0 replaces, 1.10.0 skipRange, 2.0.0 replaces'],
    ['v0.9.0', [], '1.2.0 skips, 1.10.0 replaces, 2.0.0 replaces'],
    ['1.1.5-rc.1', [], '1.10.0 skipRange, 2.0.0 replaces'],
    ['p.v2.0.0', [], ''],
    ['1.1.0', [deprecation('olm.bundle', 'p.v1.10.0')], '1.2.0 replaces, 1.10.0 replaces, 2.0.0 replaces'],
  ] as const)('from %s, with the deprecations %j', async ([from, more, expected]) => {
    const [pack] = await graphsOf(...catalog, ...more);
    expect(
      upgradePath(pack!, from)
        .steps.map(({ version, by }) => `${version} ${by}`)
        .join(', '),
    ).toBe(expected);
  });

  test('says which channel to try, and what is wrong with a version or a channel', async () => {
    const [pack] = await graphsOf(...catalog);
    expect(await problemOf(() => upgradePath(pack!, '0.1.0'))).toMatchObject({ fix: 'Try --channel rescue.' });
    expect(upgradePath(pack!, '0.1.0', 'rescue').path).toEqual(['0.1.0', '1.1.0']);
    expect(await problemOf(() => upgradePath(pack!, '1.1'))).toMatchObject({ reason: 'InvalidInput' });
    expect((await problemOf(() => upgradePath(pack!, '1.1.0', 'beta'))).fix).toContain('rescue, stable');
  });

  test('every step is the best edge of the graph, and the path ends only where no edge leads up', () => {
    const minor = fc.nat(9);
    const entry = fc.record({
      at: minor,
      replaces: minor,
      skips: fc.array(minor, { maxLength: 2 }),
      range: fc.tuple(minor, minor),
      deprecated: fc.boolean(),
    });
    const name = (at: number) => `p.v1.${at}.0`;
    const property = fc.property(
      fc.uniqueArray(entry, { selector: ({ at }) => at, minLength: 1 }),
      minor,
      (given, from) => {
        const all = given.toSorted((a, b) => a.at - b.at);
        const edges = all.map(({ at, replaces, skips, range }) => ({
          name: name(at),
          replaces: name(replaces),
          skips: skips.map(name),
          skipRange: `>=1.${range[0]}.0 <1.${range[1]}.0`,
        }));
        const bundles = all.map(({ at, deprecated }) => ({
          name: name(at),
          version: `1.${at}.0`,
          image: '',
          ...(deprecated && { deprecated: 'yes' }),
        }));
        let path = [from];
        try {
          const pack = { name: 'p', defaultChannel: 'c', channels: [{ name: 'c', entries: edges }], bundles };
          path = upgradePath(pack, `1.${from}.0`).path.map((version) => Number(version.split('.')[1]));
        } catch (error) {
          if (!isProblem(error, 'NoUpgradePath')) throw error;
        }
        for (const [index, here] of path.entries()) {
          const next = all
            .filter(
              ({ replaces, skips, range }) =>
                replaces === here || skips.includes(here) || (range[0] <= here && here < range[1]),
            )
            .filter(({ at }) => at > here)
            .sort((a, b) => Number(a.deprecated) - Number(b.deprecated) || b.at - a.at);
          expect(path[index + 1]).toBe(next[0]?.at);
        }
      },
    );
    fc.assert(property, { seed: 20_261, numRuns: 1000 });
  });

  test('on the real catalogs', async ({ skip }) => {
    skip(!hasUpstream, NO_UPSTREAM);
    const graphs = (name: string) => graphOf(entriesIn({ kind: 'path', name: folderOf(readUpstreamCatalog(name)) }));
    const [[gatekeeper], community] = await Promise.all([graphs('gatekeeper-4.19'), graphs('community')]);
    const steps = (pack: any, from: string, channel?: string) =>
      upgradePath(pack, from, channel).steps.map(({ version, by }) => `${version} ${by}`);
    const named = (name: string) => community.find((pack) => pack.name === name)!;

    expect(steps(named('kube-green'), '0.5.2')).toEqual(['0.6.0 replaces', '0.7.0 replaces', '0.7.1 replaces']);
    expect(steps(named('cat-facts-operator'), '1.0.0')).toEqual(['1.1.1 skips', '1.1.2 replaces']);
    expect(steps(named('jumpstarter-operator'), '0.8.0')).toEqual([
      '0.8.1 skipRange',
      '0.9.0-rc.1 replaces',
      '0.9.0-rc.2 replaces',
      '0.9.0 replaces',
    ]);
    expect(steps(gatekeeper, '0.2.2')).toEqual(['3.21.0 skipRange']);
    expect(steps(gatekeeper, '0.1.0', '3.11')).toEqual(['3.11.2+0.1725401426.p skipRange']);
    expect(steps(gatekeeper, '3.11.2', '3.11')).toEqual(['3.11.2+0.1725401426.p skips']);

    const deprecated = { ...deprecation('olm.bundle', 'cat-facts-operator.v1.1.1'), package: 'cat-facts-operator' };
    const { 'cat-facts-operator/catalog.yaml': cats } = readUpstreamCatalog('community');
    const [edited] = await graphOf(
      entriesIn({ kind: 'path', name: folderOf({ cats: cats!, ...catalogFiles(deprecated) }) }),
    );
    expect(steps(edited, '1.0.0')).toEqual(['1.1.0 replaces', '1.1.1 replaces', '1.1.2 replaces']);
  });
});

test('diff names each kind of change, and nothing for the same catalog in another order', async () => {
  const [pack, stable, ...bundles] = packageEntries('p', versions(3)) as [any, any, any, any, any];
  const old = [pack, stable, ...bundles, deprecation('olm.bundle', 'p.v1.1.0'), ...packageEntries('gone', versions(1))];
  const now = await graphsOf(
    { ...pack, defaultChannel: 'fast' },
    { ...stable, entries: stable.entries.slice(1) },
    { ...stable, name: 'fast' },
    bundles[1],
    { ...bundles[2], image: 'example.com/other:1' },
    bundleEntry('p', '2.0.0'),
    deprecation('olm.channel', 'stable'),
    ...packageEntries('fresh', versions(2)),
  );
  const diff = diffOf(await graphsOf(...old), now);
  expect(linesOf(diff)).toEqual([
    'fresh: new package, with 2 versions',
    'gone: package removed',
    'p: versions added: 2.0.0',
    'p: versions removed: 1.0.0',
    'p: versions with a new image: 1.2.0',
    'p: channels added: fast',
    'p: channels changed: stable',
    'p: no longer deprecated: 1.1.0',
    'p: default channel: stable -> fast',
    'p: channel stable is deprecated: Do not.',
  ]);
  expect(summaryOf(diff)).toBe(
    '1 package added, 1 package removed, 1 package changed, 3 versions added, 2 versions removed, 1 deprecation added',
  );
  expect(diffOf(await graphsOf(...old), await graphsOf(...old.toReversed()))).toEqual([]);
});

test('a folder is read as an image is: with .indexignore, links, and the last of two entries', async () => {
  const files = {
    '.indexignore': '*.md',
    'README.md': 'a: [',
    'b/c': 'schema: olm.package\nname: p\ndefaultChannel: last',
  };
  const dir = folderOf({ ...files, 'b-c': 'schema: olm.package\nname: q', a: 'schema: olm.package\nname: p' });
  symlinkSync('..', join(dir, 'b/loop'));
  const catalogs = new Catalogs(newClient());
  expect(await catalogs.packages(dir)).toMatchObject([{ name: 'p', defaultChannel: 'last' }, { name: 'q' }]);
  symlinkSync('nowhere', join(dir, 'dangling'));
  expect((await problemOf(catalogs.packages(dir))).message).toBe('dangling is a link to nothing inside the folder');
});

test('the commands answer for a folder and an image, with no server', async ({ skip }) => {
  skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
  const registry = await startDockerRegistry();
  onTestFinished(() => registry.stop());
  const { image } = await registry.pushCatalog('old:1', catalogFiles(...packageEntries('lighthouse', ['1.0.0'])));
  const folder = 'examples/catalog/operators';
  const ask = (...args: string[]) => spawnCli(['catalog', ...args], { HOME: tempDir() }).ended;

  expect((await ask('packages', folder)).stdout).toMatch(/^lighthouse +stable +1\.1\.0 +2 +stable\ntugboat /m);
  expect((await ask('versions', folder, 'lighthouse')).stdout).toMatch(
    /^1\.0\.0 +lighthouse\.v1\.0\.0 +stable +It misses/m,
  );
  const path = await ask('path', folder, 'lighthouse', '--from', '1.0.0', '--json');
  expect(JSON.parse(path.stdout)).toEqual({ channel: 'stable', path: ['1.0.0', '1.1.0'] });
  expect(path.stderr).toContain('1.0.0 is deprecated: It misses');
  expect((await ask('diff', image, folder)).stdout).toMatch(
    /versions added: 1\.1\.0.*1\.0\.0 is deprecated.*tugboat: new/s,
  );
  expect(await ask('versions', folder, 'Light')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Try lighthouse'),
  });
  expect(await ask('packages', 'examples/operators')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no folder'),
  });
});
