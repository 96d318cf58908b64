import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { jobName, unpackJob } from '../../activities/catalog/job/manifest.js';
import { progressOf } from '../../activities/catalog/job/progress.js';
import { candidateNames } from '../../activities/catalog/names.js';
import { Outline } from '../../activities/catalog/outline.js';
import { warningsOf } from '../../activities/catalog/rules.js';
import { isObjectName } from '../../api/kubernetes.js';
import { entriesIn, fileOf } from './reading.js';
import { bundleEntry, catalogFiles, packageEntries, versions } from './support.js';

const seeded = { seed: 20261, numRuns: 500 };
const anyName = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.stringMatching(/^[a-zA-Z.+_-]{1,12}$/),
  fc.string({ minLength: 230, maxLength: 300 }),
);
const identity = fc.record({ package: anyName, name: anyName });
const objectName = fc.stringMatching(/^[a-z]([a-z.-]{0,3}[a-z]){0,60}$/, { size: 'max' }).filter(isObjectName);

test('any entry gets valid names, and its own when that is valid', () => {
  fc.assert(
    fc.property(objectName, identity, (catalog, entry) => {
      const names = candidateNames(catalog, entry);
      expect(names.map(isObjectName)).toEqual([true, true]);
      expect(names[0] === entry.name).toBe(isObjectName(entry.name));
    }),
    seeded,
  );
});

test('a prefix alone would be ambiguous, and the hashed names are not', () => {
  const second = (catalog: string, pack: string, name: string) => candidateNames(catalog, { package: pack, name })[1];

  expect(new Set([second('a', 'b-c', 'x'), second('a-b', 'c', 'x'), second('a', 'b-c', 'X')]).size).toBe(3);
  // Objects in clusters bear this name: it can never change.
  expect(candidateNames('community', { package: 'etcd', name: 'etcd.v1+b' })).toMatchInlineSnapshot(`
    [
      "etcd.v1-b-a0f88334063a",
      "etcd.v1-b-612e2bde791d",
    ]
  `);
});

test("a Job's name fits a label, and differs by catalog and by digest", () => {
  fc.assert(
    fc.property(objectName, (name) => {
      const names = [
        jobName({ name, digest: 'a' }),
        jobName({ name, digest: 'b' }),
        jobName({ name: `${name}x`, digest: 'a' }),
      ];
      expect(names.every((each) => isObjectName(each) && each.length <= 63)).toBe(true);
      expect(new Set(names).size).toBe(3);
    }),
    seeded,
  );
});

test('a Job renders the pinned digest, over plain HTTP only for a listed registry', () => {
  const digest = `sha256:${'a'.repeat(64)}`;
  const catalog = {
    target: { name: 'a' },
    name: 'a',
    uid: 'u',
    image: 'lab:5000/a:1',
    digest,
    inputs: '',
    paused: false,
  };
  const argsWith = (plainHttpRegistries: string[]) =>
    (
      unpackJob(catalog, { namespace: 'n', opmImage: 'opm', plainHttpRegistries }) as any
    ).spec.template.spec.initContainers[0].command.slice(4);

  expect(argsWith([])).toEqual([`lab:5000/a@${digest}`]);
  expect(argsWith(['LAB:5000'])).toEqual(['--use-http', `lab:5000/a@${digest}`]);
});

const opmSays = (text: string) => `2026/01/02 03:04:05 render reference "lab/a@sha256:0": ${text}`;
const pullFails = (cause: string) => opmSays(`failed to pull image "lab/a@sha256:0": ${cause}`);

test.for([
  [1, pullFails('initializing source docker://lab/a: pinging container registry lab: dial tcp: i/o timeout'), 'fault'],
  [1, pullFails('reading manifest sha256:0 in lab/a: manifest unknown'), 'fault'],
  [1, pullFails('writing blob: happened during read: unexpected EOF'), 'fault'],
  [1, pullFails('reading blob sha256:1: fetching blob: received unexpected HTTP status: 502 Bad Gateway'), 'fault'],
  [1, opmSays('error resolving name for image ref lab/a: unexpected status: 503'), 'fault'],
  [1, opmSays('failed to unpack image "lab/a": failed to apply layer: write /tmp/a: no space left on device'), 'fault'],
  [137, '', 'fault'],
  [1, pullFails('choosing image instance: no image found in image index for architecture "amd64"'), 'blocked'],
  [1, opmSays(`object '{"timeout":"30s","access":"denied"}' is missing root schema field`), 'blocked'],
  [1, opmSays('render "lab/a": image type could not be determined, found labels\n  timeout=1'), 'blocked'],
  [1, opmSays('error converting YAML to JSON: yaml: line 3: mapping values are not allowed'), 'blocked'],
] as const)('a pod that exits with %i and "%s" counts as %s', ([exitCode, message, kind]) => {
  const job: any = { metadata: { namespace: 'n', name: 'j' } };
  const pod: any = { status: { initContainerStatuses: [{ state: { terminated: { exitCode, message } } }] } };

  expect(progressOf(job, pod)).toMatchObject({ state: 'over', problem: { facts: { kind } } });
});

describe('the rules of opm validate', () => {
  async function warnings(entries: object[]) {
    const outline = new Outline();
    for await (const entry of entriesIn(fileOf(catalogFiles(...entries)['catalog.json'], 'c.json'))) outline.add(entry);
    return warningsOf(outline);
  }
  const [pack, channel, first, second] = packageEntries('p', versions(2)) as [any, any, any, any];
  const graph = (...entries: object[]) => [pack, { ...channel, entries }, first, second];
  const bundle = (more: object) => [pack, channel, first, { ...second, ...more }];
  const identity = (value: object) =>
    bundle({ properties: [{ type: 'olm.package', value: { packageName: 'p', version: '1.1.0', ...value } }] });
  const deprecated = (...entries: object[]) => [
    pack,
    channel,
    first,
    second,
    { schema: 'olm.deprecations', package: 'p', entries },
  ];
  const [a, b, c] = ['p.v1.0.0', 'p.v1.1.0', 'p.v1.2.0'];

  test('a valid catalog has no warning, in whatever order its entries stand', async () => {
    const entries = packageEntries('p', versions(5));
    const shuffled = fc.shuffledSubarray(entries, { minLength: entries.length });
    await fc.assert(
      fc.asyncProperty(shuffled, async (order) => {
        expect(await warnings(order)).toEqual([]);
      }),
      { ...seeded, numRuns: 50 },
    );
  });

  test.for(['<1.1.0', '>=1.0.0 <1.1.0', '>= 1.0.x || 2.x', '>1.0.0-rc.1+b'])(
    'the skipRange %s is fine',
    async (skipRange) => {
      expect(await warnings(graph({ name: a }, { name: b, skips: [a, 'unknown'], skipRange }))).toEqual([]);
    },
  );

  test.for<[string, object[]]>([
    ['c.json:5: olm.package p is defined twice', [pack, channel, first, second, pack]],
    ['olm.bundle has no name', [...bundle({}), { ...first, name: '' }]],
    ['no olm.package', [channel, first, second]],
    ['not a DNS label', packageEntries('p_q', ['1.0.0'])],
    ['it has no channel', [pack]],
    ['defaultChannel "x"', [{ ...pack, defaultChannel: 'x' }, channel, first, second]],
    ['icon is not base64', [{ ...pack, icon: { base64data: '<svg>' } }, channel, first, second]],
    ['channel empty has no entries', [...bundle({}), { ...channel, name: 'empty', entries: [] }]],
    [`lists ${a} twice`, graph({ name: a }, { name: a }, { name: b, replaces: a })],
    [`lists ${b}, which has no bundle`, [pack, channel, first]],
    ['empty name in the skips', graph({ name: a }, { name: b, replaces: a, skips: [''] })],
    ['no version range', graph({ name: a }, { name: b, replaces: a, skipRange: '^1.0.0' })],
    ['several heads', graph({ name: a }, { name: b, skipRange: '<1.1.0' })],
    ['no head', graph({ name: a, replaces: b }, { name: b, replaces: a })],
    [
      'cycle',
      [
        ...graph({ name: a, replaces: b }, { name: b, replaces: a }, { name: c, replaces: b }),
        bundleEntry('p', '1.2.0'),
      ],
    ],
    [
      `no upgrade path to its head: ${a}`,
      [...graph({ name: a }, { name: b, replaces: a }, { name: c, skips: [b] }), bundleEntry('p', '1.2.0')],
    ],
    ['is in no channel', graph({ name: a })],
    ['0 olm.package properties', bundle({ properties: [] })],
    ['names another package', identity({ packageName: 'q' })],
    ['not strict semver', identity({ version: 'v1.1.0' })],
    [`same version as ${a}`, identity({ version: '1.0.0' })],
    ['must be named p-v1.1.0-2', identity({ release: '2' })],
    ['has no image', bundle({ image: '' })],
    ['malformed image', bundle({ relatedImages: [{ image: 'A B' }] })],
    ['has no message', deprecated({ reference: { schema: 'olm.package' }, message: '' })],
    ['must have no name', deprecated({ reference: { schema: 'olm.package', name: 'p' }, message: 'm' })],
    ['names nothing', deprecated({ reference: { schema: 'olm.channel', name: 'x' }, message: 'm' })],
    ['given twice', deprecated(...Array(2).fill({ reference: { schema: 'olm.package' }, message: 'm' }))],
  ])('warns: %s', async ([text, entries]) => {
    expect(await warnings(entries)).toEqual([expect.stringContaining(text)]);
  });
});
