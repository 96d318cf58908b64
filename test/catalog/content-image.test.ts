import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import yaml from 'js-yaml';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { openImage } from '../../activities/catalog/content/image.js';
import type { CatalogLimits } from '../../activities/catalog/content/limits.js';
import { ContentCache } from '../../clients/cache.js';
import type { OciClient } from '../../clients/oci/index.js';
import { collect, newClient, problemOf, tempDir } from '../oci/setup.js';
import {
  CATALOG_LABELS,
  hasDockerRegistry,
  layerOf,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  tarOf,
  type DockerRegistry,
  type LayerFiles,
} from '../support/registry.js';
import { hasUpstream, NO_UPSTREAM, readUpstreamCatalog, UPSTREAM_CATALOGS } from '../support/upstream.js';
import { entriesIn } from './reading.js';

let registry: DockerRegistry;
beforeAll(async () => {
  if (hasDockerRegistry) registry = await startDockerRegistry();
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => registry?.stop());

const pkg = (name: string) => `schema: olm.package\nname: ${name}\n`;
const BROKEN = 'a: [';

async function* readImageCatalog(given: { oci: OciClient; image: string; limits?: Partial<CatalogLimits> }) {
  const { source, close } = await openImage(given.oci, given.image, given.image.split('@')[1]!);
  try {
    yield* entriesIn(source, given.limits);
  } finally {
    await close();
  }
}

async function read(
  layers: (LayerFiles | Buffer)[],
  { labels = CATALOG_LABELS as Record<string, string>, limits = {} as Partial<CatalogLimits> } = {},
) {
  const blobs = await Promise.all(layers.map(async (layer) => (Buffer.isBuffer(layer) ? layer : layerOf(layer))));
  const { pinned } = await registry.pushImage('catalog', { layers: blobs, labels });
  return names(readImageCatalog({ oci: newClient(), image: pinned, limits }));
}

async function names(entries: AsyncIterable<object>) {
  return (await collect(entries)).map((entry) => (entry as { name: string }).name).sort();
}

describe('real catalogs', () => {
  test.for(Object.entries(UPSTREAM_CATALOGS))('reads all of %s', async ([name, counts], { skip }) => {
    skip(!hasUpstream, NO_UPSTREAM);
    const files = readUpstreamCatalog(name);
    const { pinned } = await registry.pushCatalog(name, files);
    const entries = await collect(readImageCatalog({ oci: newClient(), image: pinned }));

    const bundles = entries.filter((entry) => entry.schema === 'olm.bundle');
    expect({
      packages: entries.filter(({ schema }) => schema === 'olm.package').length,
      bundles: bundles.length,
    }).toEqual(counts);
    const expected = Object.entries(files)
      .flatMap(([path, bytes]): any[] =>
        path.endsWith('.json')
          ? JSON.parse(`[${bytes.toString().replaceAll('\n}\n{', '\n},{')}]`)
          : yaml.loadAll(bytes.toString(), null, { schema: yaml.CORE_SCHEMA }),
      )
      .filter((document) => document?.schema === 'olm.bundle');
    const essence = (bundle: any) =>
      JSON.stringify([bundle.name, bundle.image, bundle.properties.map((p: any) => [p.type, p.value])]);
    expect(bundles.map(essence)).toEqual(expected.map(essence));
  });
});

describe('layers', () => {
  test('reads tar, gzip and zstd layers whatever their media type says', async ({ skip }) => {
    skip(spawnSync('zstd', ['--version']).status !== 0, 'zstd is not installed');
    const input = await tarOf({ 'configs/c': pkg('zstd') + '# filler\n'.repeat(100_000) });
    const layers = [
      await tarOf({ 'configs/a': pkg('tar') }),
      { 'configs/b': pkg('gzip') },
      execFileSync('zstd', { input }),
    ];
    expect(await read(layers)).toEqual(['gzip', 'tar', 'zstd']);
    const cut = execFileSync('zstd', { input }).subarray(0, -20);
    expect(await problemOf(read([cut]))).toMatchObject({ reason: 'InvalidLayer' });
    const wide = execFileSync('zstd', ['--long=30'], { input });
    const skippable = Buffer.from('502a4d1802000000abcd', 'hex');
    const halves = [input.subarray(0, 700), input.subarray(700)].map((half) => execFileSync('zstd', { input: half }));
    expect(await read([Buffer.concat([skippable, halves[0]!, skippable, halves[1]!])])).toEqual(['zstd']);
    for (const layer of [wide, Buffer.concat([halves[0]!, skippable, wide])])
      expect((await problemOf(read([layer]))).message).toContain('window');
  });

  test.for(['gnu', 'posix'])('reads the long names of %s tar', async (format) => {
    const dir = tempDir();
    const folder = join(dir, 'configs', 'é'.repeat(100), 'x'.repeat(200));
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'a.yaml'), pkg('long'));
    expect(await read([execFileSync('tar', ['-c', `--format=${format}`, '-C', dir, '.'])])).toEqual(['long']);
  });

  const cases: [string, LayerFiles[], string[]][] = [
    ['an upper file replaces a lower one', [{ 'configs/a': BROKEN }, { './configs/a': pkg('new') }], ['new']],
    [
      'a whiteout removes a file and a tree',
      [
        { 'configs/a': BROKEN, 'configs/d/b': BROKEN, 'configs/c': pkg('c') },
        { 'configs/.wh.a': '', 'configs/.wh.d': '' },
      ],
      ['c'],
    ],
    [
      'a whiteout spares its own layer',
      [{ 'configs/a': BROKEN }, { 'configs/a': pkg('a'), 'configs/.wh.a': '' }],
      ['a'],
    ],
    [
      'an opaque folder keeps what came before its marker',
      [{ 'configs/d/old': BROKEN }, { 'configs/d/a': pkg('a'), 'configs/.wh..wh..opq': '' }],
      ['a'],
    ],
    ['a file replaces a folder', [{ 'configs/d/a': BROKEN }, { 'configs/d': pkg('d') }], ['d']],
    ['a folder entry keeps lower content', [{ 'configs/a': pkg('a') }, { 'configs/': '' }], ['a']],
    ['a folder with a longer name is not inside', [{ 'configs2/a': BROKEN, 'configs/.b': pkg('b') }], ['b']],
    [
      'symbolic links lead to files in any layer',
      [
        { 'data/a': pkg('a'), 'data/b': pkg('b') },
        { 'configs/a': { symlink: '../data/a' }, 'configs/b': { symlink: '/data/b' } },
      ],
      ['a', 'b'],
    ],
    [
      'a hard link outlives its target',
      [{ 'data/a': pkg('a'), 'configs/a': { hardLink: 'data/a' } }, { '.wh.data': '' }],
      ['a'],
    ],
    [
      'the catalog folder may be a link',
      [{ configs: { symlink: 'data' }, 'data/a': pkg('a'), 'data/self': { symlink: '.' } }],
      ['a'],
    ],
    ['names cannot leave the image', [{ '../../configs/a': pkg('a') }], ['a']],
    [
      '.indexignore counts wherever it stands',
      [
        { 'configs/README.md': BROKEN, 'configs/a': pkg('a') },
        { 'configs/.indexignore': '\uFEFF# docs\r\n  *.md  \r\n' },
      ],
      ['a'],
    ],
    [
      '! brings back a file in an excluded folder',
      [{ 'configs/.indexignore': '**/*\n!*.json', 'configs/d/a.json': pkg('a'), 'configs/d/b': BROKEN }],
      ['a'],
    ],
    [
      'an inner .indexignore applies below it, and wins',
      [
        {
          'configs/d/.indexignore': '/a\nobjects/\n!b',
          'configs/.indexignore': 'b',
          'configs/a': pkg('a'),
          'configs/d/a': BROKEN,
          'configs/d/b': pkg('b'),
          'configs/d/objects/x': BROKEN,
          'configs/d/e/a': pkg('e'),
        },
      ],
      ['a', 'b', 'e'],
    ],
  ];
  test.for(cases)('%s', async ([, layers, expected]) => {
    expect(await read(layers)).toEqual(expected);
  });

  test('never follows a link to a file of this machine', async () => {
    const path = join(tempDir(), 'local.yaml');
    writeFileSync(path, pkg('local'));
    const problem = await problemOf(read([{ 'configs/a': { symlink: path } }]));
    expect(problem.message).toBe('a is a link to nothing inside the image');
  });
});

describe('images', () => {
  test('takes any Linux entry of an index, and no attestation', async () => {
    const attestation = await registry.pushImage('multi:a', { layers: ['{}'] });
    const catalog = await registry.pushCatalog('multi:b', { a: pkg('a') });
    const entries = [
      { ...attestation, platform: 'unknown/unknown' },
      { ...catalog, platform: 'linux/s390x' },
    ];
    const { pinned } = await registry.pushIndex('multi', entries);
    expect(await names(readImageCatalog({ oci: newClient(), image: pinned }))).toEqual(['a']);
  });

  test('reads again without a request, and mends a damaged cache', async () => {
    const dir = tempDir();
    const oci = newClient({ cache: new ContentCache({ dir }) });
    const { pinned: image } = await registry.pushCatalog('again', { a: pkg('a') });
    await collect(readImageCatalog({ oci, image }));
    registry.requests.length = 0;
    expect(await names(readImageCatalog({ oci, image }))).toEqual(['a']);
    expect(registry.requests).toEqual([]);
    for (const name of readdirSync(join(dir, 'blobs'))) writeFileSync(join(dir, 'blobs', name), 'damaged');
    expect(await names(readImageCatalog({ oci, image }))).toEqual(['a']);
  });

  const good = { 'configs/a': pkg('a'), 'configs/b': pkg('b') };
  const sqlite = { 'operators.operatorframework.io.index.database.v1': '/index.db' };
  const zeros = { ...good, zeros: Buffer.alloc(2 ** 22) };
  const refusals: [string, () => Promise<unknown>, string, string][] = [
    ['no label', () => read([good], { labels: {} }), 'NotACatalog', 'lacks the label'],
    ['an SQLite index', () => read([good], { labels: sqlite }), 'NotACatalog', 'SQLite'],
    ['a missing folder', () => read([{ a: pkg('a') }]), 'NotACatalog', 'folder /configs'],
    ['no entries', () => read([{ 'configs/a': '', 'configs/b': 'schema: other' }]), 'NotACatalog', 'no package'],
    [
      'a broken file',
      () => read([{ 'configs/d/a.yaml': `${pkg('a')}---\na: b\n c: d\n` }]),
      'InvalidFile',
      'd/a.yaml, line 5',
    ],
    ['a layer that is no tar', () => read([Buffer.alloc(2000, 'x')]), 'InvalidLayer', 'not a sound tar'],
    ['a cut tar', async () => read([(await tarOf(good)).subarray(0, 520)]), 'InvalidLayer', 'not a sound tar'],
    ['a cut gzip', async () => read([(await layerOf(zeros)).subarray(0, -500)]), 'InvalidLayer', 'not a sound tar'],
    ['too many unpacked bytes', () => read([zeros], { limits: { unpackedBytes: 2 ** 20 } }), 'LimitExceeded', '1 MiB'],
    ['too many files', () => read([good], { limits: { imageEntries: 1 } }), 'LimitExceeded', '1 files'],
    [
      'too many implied folders',
      () => read([{ 'configs/a/b/c/d': '' }], { limits: { imageEntries: 3 } }),
      'LimitExceeded',
      '3 files',
    ],
    ['too deep a path', () => read([{ ...good, ['d/'.repeat(257)]: '' }]), 'LimitExceeded', '256 levels'],
    ['too many documents', () => read([good], { limits: { documents: 1 } }), 'LimitExceeded', '1 documents'],
    ['too long a name', () => read([{ 'configs/a': pkg('a'.repeat(1001)) }]), 'LimitExceeded', '1000 characters'],
    ['too large a catalog', () => read([good], { limits: { catalogBytes: 40 } }), 'LimitExceeded', '40 bytes'],
  ];
  test.for(refusals)('says why it refuses %s', async ([, work, reason, message]) => {
    expect(await problemOf(work)).toEqual({
      kind: 'blocked',
      reason,
      message: expect.stringContaining(message),
      fix: expect.any(String),
    });
  });
});
