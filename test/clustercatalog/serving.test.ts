/** Two replicas with caches of their own, on OLM's unmodified CRD. The tests play operator-controller. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { catalogFinalizer, clusterCatalogs, nameLabel } from '../../api/clustercatalog/index.js';
import { freePort } from '../../sandbox/ports.js';
import { catalogFiles, eventsOf, packageEntries, versions } from '../catalog/support.js';
import { recordHistory } from '../support/histories.js';
import { layerOf, sha256 } from '../support/registry.js';
import { eventually } from '../support/stack.js';
import { readFolder, readUpstreamCatalog, upstream } from '../support/upstream.js';
import { CATALOG_URL, clusterCatalog, missing, startWorld, type Replica, type World } from './support.js';

let world: World;
let replicas: Replica[];
let unattended: { code: number | null; stderr: string }[];
let conf: string;

beforeAll(async () => {
  if (missing) return;
  world = await startWorld();
  const input = JSON.stringify(
    clusterCatalog('early', `${world.registry.host}/early:1`, {}, { availabilityMode: 'Unavailable' }),
  );
  unattended = [];
  for (const flag of ['--no-wait', '--timeout=10s'])
    unattended.push(await world.stack.cli(['apply', flag, '-f', '-'], { input }));
  conf = join(world.stack.dir, 'registries.conf');
  const mirror = `{ location = "${world.registry.host}/mirror", pull-from-mirror = "tag-only" }`;
  writeFileSync(conf, `[[registry]]\nlocation = "away.test"\nblocked = true\nmirror = [${mirror}]`);
  await startReplicas();
});
beforeEach(({ skip }) => skip(Boolean(missing), missing || ''));
afterAll(() => world?.stop());

const small = (count: number) => catalogFiles(...packageEntries('p', versions(count)));
const statuses = (name: string) => Promise.all(replicas.map(async (replica) => (await replica.fetch(name)).status));
const linesOf = (body: Buffer) => String(body).split('\n').slice(0, -1);
const patch = (name: string, change: object) => world.stack.kube.patch(clusterCatalogs, { name }, change);

async function startReplicas() {
  replicas = await Promise.all(
    ['a', 'b'].map((cache) => world.startReplica(cache, { args: ['--registries-conf', conf] })),
  );
}

async function serve(name: string, files: Record<string, string | Buffer>, image = {}) {
  const pushed = await world.registry.pushCatalog(`${name}:1`, files);
  await world.stack.apply(clusterCatalog(name, pushed.image, image));
  await world.until(name, 'Ready');
  return pushed;
}

test('apply says so while no worker runs the lifecycle', () => {
  const stderr = expect.stringContaining('No worker runs the clustercatalog lifecycle');
  expect(unattended).toMatchObject([
    { code: 0, stderr },
    { code: 1, stderr },
  ]);
});

describe("the body is catalogd's, byte for byte", () => {
  test.for([
    ['community-v4.21', 'd726dda345321a56', 12_468_495, 33],
    ['okderators', 'e4f09e5b80fde7c3', 4_831_625, 16],
    ['gatekeeper-4.19', '80a0d6f3703c6875', 263_792, 1],
    ['gatekeeper-4.22', '644d287ee73a5f47', 48_529, 1],
  ] as const)('%s, plain and in gzip, also from a tar in reverse order', async ([name, sum, bytes, packages]) => {
    const files = readUpstreamCatalog(name);
    await Promise.all([
      // The largest is still being unpacked when its first status is written.
      name === 'community-v4.21' && world.killAtStatusOf(name).then(startReplicas),
      serve(name, files),
      serve(`${name}-reversed`, Object.fromEntries(Object.entries(files).reverse())),
    ]);

    for (const replica of replicas) {
      for (const each of [name, `${name}-reversed`]) {
        const plain = await replica.fetch(each);
        const gzip = await replica.fetch(each, 'all', { headers: { 'accept-encoding': 'gzip' } });
        expect([plain.body, gunzipSync(gzip.body)].map((body) => [sha256(body).slice(7, 23), body.length])).toEqual([
          [sum, bytes],
          [sum, bytes],
        ]);
      }
      expect(linesOf((await replica.fetch(name, 'metas?schema=olm.package')).body)).toHaveLength(packages);
    }
  });

  test('odd files, keys and numbers', async () => {
    await serve('odd', readFolder(upstream('catalog/served/odd')));
    expect(String((await replicas[0]!.fetch('odd')).body)).toBe(
      readFileSync(upstream('catalog/served/odd.jsonl'), 'utf8'),
    );
    expect(String((await replicas[1]!.fetch('odd', 'metas?name=caps')).body)).toBe('{"NAME":"caps","Schema":"y"}\n');
  });
});

test('the routes filter, refuse, cut ranges and know what a client has', async () => {
  const { digest } = await serve('routes', small(2));
  const get = (route: string, headers = {}, method = 'GET') => replicas[0]!.fetch('routes', route, { headers, method });
  const all = await get('all?ignored=1');
  const modified = new Date((await world.read('routes')).status!.lastUnpacked!).toUTCString();
  const headers = {
    'content-type': 'application/jsonl',
    'content-length': String(all.body.length),
    'last-modified': modified,
    'accept-ranges': 'bytes',
    vary: 'Accept-Encoding',
    etag: `"${digest}"`,
  };
  expect(all.headers).toMatchObject(headers);
  expect(await replicas[1]!.fetch('routes', 'all', { method: 'HEAD' })).toMatchObject({
    headers,
    body: Buffer.alloc(0),
  });

  const [pack, channel, first, second] = linesOf(all.body);
  for (const [query, lines] of Object.entries({
    '': [pack, channel, first, second],
    'package=p': [channel, first, second],
    'schema=olm.bundle&name=p.v1.1.0&package=': [second],
    'name=stable&name=p': [channel],
    'name=none': [],
  })) {
    expect(linesOf((await get(`metas?${query}`)).body), query).toEqual(lines);
    expect(linesOf(gunzipSync((await get(`metas?${query}`, { 'accept-encoding': 'zstd, gzip' })).body))).toEqual(lines);
  }
  expect(await get('all', { range: 'bytes=2-9', 'accept-encoding': 'gzip' })).toMatchObject({
    status: 206,
    headers: { 'content-range': `bytes 2-9/${all.body.length}` },
    body: all.body.subarray(2, 10),
  });
  expect((await get('all', { 'accept-encoding': 'gzip;q=0' })).body).toEqual(all.body);

  for (const [status, answer] of [
    [304, get('all', { 'if-none-match': headers.etag })],
    [304, get('metas', { 'if-modified-since': modified })],
    [200, get('all', { 'if-none-match': headers.etag, 'accept-encoding': 'gzip' })],
    [200, get('all', { 'if-none-match': '"old"', 'if-modified-since': modified })],
    [200, get('all', { range: 'bytes=2-9', 'if-range': '"old"' })],
    [200, get('metas', { range: 'bytes=2-9' })],
    [416, get('all', { range: 'bytes=99999-' })],
    [400, get('metas?version=1')],
    [400, replicas[0]!.fetch('Not_A_Name')],
    [404, get('all/')],
    [404, replicas[0]!.fetch('nobody')],
    [405, get('all', {}, 'POST')],
  ] as const)
    expect((await answer).status).toBe(status);
});

test('a poll writes nothing until the tag moves, sums up the change despite a kill, and serves on when a push is broken', async () => {
  const { stack, registry } = world;
  const old = await serve('polled', readUpstreamCatalog('gatekeeper-4.19'), { pollIntervalMinutes: 600 });
  const first = await world.read('polled');
  expect(first).toMatchObject({
    metadata: { labels: { [nameLabel]: 'polled' }, finalizers: [catalogFinalizer] },
    status: {
      resolvedSource: { type: 'Image', image: { ref: old.pinned } },
      urls: { base: `${CATALOG_URL}/catalogs/polled` },
    },
  });
  expect(await world.conditions('polled')).toEqual({ Progressing: 'True Succeeded 1', Serving: 'True Available 1' });
  expect(await statuses('polled')).toEqual([200, 200]);
  const schedule = stack.client.schedule.getHandle('clustercatalog/polled');
  await eventually(async () => expect((await schedule.describe()).spec.intervals).toMatchObject([{ every: 36e6 }]));

  stack.proxy.clear();
  registry.requests.length = 0;
  expect(await world.sync('polled')).toEqual({
    state: 'Ready',
    digest: old.digest,
    url: first.status!.urls!.base,
    packages: 1,
    bundles: 41,
  });
  expect(stack.writes().filter(({ path }) => path.includes('/polled'))).toEqual([]);
  expect(registry.requests.filter(({ path }) => path.includes('/polled/'))).toMatchObject([{ method: 'HEAD' }]);

  const moved = await registry.pushCatalog('polled:1', readUpstreamCatalog('gatekeeper-4.22'));
  await Promise.all([world.killAtStatusOf('polled').then(startReplicas), schedule.trigger()]);
  const summary = '1 package changed, 36 versions removed';
  await eventually(async () =>
    expect(await eventsOf(stack.kube, 'polled')).toContainEqual(expect.stringContaining(summary)),
  );
  expect((await world.until('polled', 'Ready')).run?.result).toMatchObject({
    digest: moved.digest,
    changes: {
      from: old.digest,
      summary,
      details: expect.arrayContaining([expect.stringMatching(/versions removed: 0\.2\.2, /)]),
    },
  });
  await recordHistory(stack.client, 'clustercatalog-updated', 'clustercatalog/polled');
  const { conditions: _, ...second } = (await world.read('polled')).status!;
  expect(second.lastUnpacked! > first.status!.lastUnpacked!).toBe(true);

  await registry.pushCatalog('polled:1', { 'a.yaml': 'a: [' });
  await expect(world.sync('polled')).rejects.toThrow('a.yaml, line');
  expect(await world.conditions('polled')).toEqual({ Progressing: 'True Retrying 1', Serving: 'True Available 1' });
  await patch('polled', { spec: { source: { image: { ref: `${registry.host}/elsewhere:1` } } } });
  await world.until('polled', 'Waiting');
  await recordHistory(stack.client, 'clustercatalog-waiting', 'clustercatalog/polled');
  expect(await world.conditions('polled')).toEqual({ Progressing: 'True Retrying 2', Serving: 'True Available 1' });
  expect((await world.read('polled')).status).toMatchObject(second);
  for (const replica of replicas) expect(sha256((await replica.fetch('polled')).body)).toContain('644d287ee73a5f47');

  await stack.kube.delete(clusterCatalogs, { name: 'polled' });
  await eventually(() => expect(schedule.describe()).rejects.toThrow());
});

const unlabelled = async (name: string) =>
  world.registry.pushImage(name, { layers: [await layerOf({ motd: 'hello' })] });

test.concurrent.for<[string, () => Promise<string> | string, string, string]>([
  ['no-image', () => `${world.registry.host}/none:1`, 'True Retrying 1', 'was not found'],
  ['registry-away', async () => `127.0.0.1:${await freePort()}/none:1`, 'True Retrying 1', 'ECONNREFUSED'],
  [
    'broken',
    async () => (await world.registry.pushCatalog('broken:1', { a: 'a: [' })).image,
    'True Retrying 1',
    'a, line',
  ],
  [
    'empty',
    async () => (await world.registry.pushCatalog('empty:1', { a: '' })).image,
    'True Retrying 1',
    'empty catalog',
  ],
  ['unlabelled-tag', async () => (await unlabelled('tag:1')).image, 'True Retrying 1', 'lacks the label'],
  ['unlabelled-digest', async () => (await unlabelled('digest:1')).pinned, 'False Blocked 1', 'lacks the label'],
  ['no-host', () => 'team/catalog:1', 'False Blocked 1', 'names no registry'],
  ['n'.repeat(64), () => `${world.registry.host}/none:1`, 'False Blocked 1', 'at most 63'],
])('a first pull that fails is not Serving, and says why: %s', async ([name, push, progressing, cause], { expect }) => {
  await world.stack.apply(clusterCatalog(name, await push()));
  await eventually(async () =>
    expect((await world.read(name)).status).toEqual({
      conditions: [expect.objectContaining({ message: expect.stringContaining(cause) })],
    }),
  );
  expect(await world.conditions(name)).toEqual({ Progressing: progressing });
  expect(await statuses(name)).toEqual([404, 404]);
  await world.stack.kube.delete(clusterCatalogs, { name });
  await eventually(async () => expect(await world.read(name)).toBeUndefined());
});

test('an edit of the priority or the label leaves the tag where it was, and sync moves it', async () => {
  const { pinned } = await serve('steady', small(1));
  const moved = await world.registry.pushCatalog('steady:1', small(2));

  await patch('steady', { spec: { priority: 5 } });
  await world.until('steady', 'Ready');
  expect(await world.conditions('steady')).toEqual({ Progressing: 'True Succeeded 2', Serving: 'True Available 2' });
  await patch('steady', { metadata: { labels: { [nameLabel]: 'other' } } });
  await eventually(async () => expect((await world.read('steady')).metadata.labels).toEqual({ [nameLabel]: 'steady' }));
  await world.until('steady', 'Ready');
  expect((await world.read('steady')).status?.resolvedSource?.image.ref).toBe(pinned);

  expect(await world.stack.cli(['sync', 'clustercatalog/steady'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('1 version added'),
  });
  expect((await world.read('steady')).status?.resolvedSource?.image.ref).toBe(moved.pinned);
});

test('Unavailable and deletion take the content, the status and the finalizer away', async () => {
  await serve('shy', small(1));
  await patch('shy', { spec: { availabilityMode: 'Unavailable' } });
  await world.until('shy', 'Ready');
  expect(await world.conditions('shy')).toEqual({
    Progressing: 'True Succeeded 2',
    Serving: 'False UserSpecifiedUnavailable 2',
  });
  const { metadata, status } = await world.read('shy');
  expect([metadata.finalizers, Object.keys(status!), await statuses('shy')]).toEqual([
    undefined,
    ['conditions'],
    [404, 404],
  ]);

  await patch('shy', { metadata: { finalizers: ['example.com/other'] }, spec: { availabilityMode: 'Available' } });
  await world.until('shy', 'Ready');
  expect(await statuses('shy')).toEqual([200, 200]);
  await world.stack.kube.delete(clusterCatalogs, { name: 'shy' });
  await eventually(async () => expect((await world.read('shy')).metadata.finalizers).toEqual(['example.com/other']));
  expect(await world.conditions('shy')).toEqual({ Progressing: 'True Succeeded 3', Serving: 'False Unavailable 4' });
  expect(await statuses('shy')).toEqual([404, 404]);
});

test("a tag-only mirror serves every replica, and the status names the spec's repository", async () => {
  const { digest } = await world.registry.pushCatalog('mirror/team/catalog:1', small(1));
  await world.stack.apply(clusterCatalog('mirrored', 'away.test/team/catalog:1'));
  await world.until('mirrored', 'Ready');
  expect((await world.read('mirrored')).status?.resolvedSource?.image.ref).toBe(`away.test/team/catalog@${digest}`);
  expect(await statuses('mirrored')).toEqual([200, 200]);
});

test('a digest wins over the tag beside it', async () => {
  const { digest, image, pinned } = await world.registry.pushCatalog('both:1', small(1));
  await world.registry.pushCatalog('both:1', small(2));
  await world.stack.apply(clusterCatalog('both', `${image}@${digest}`));
  await world.until('both', 'Ready');
  expect((await world.read('both')).status?.resolvedSource?.image.ref).toBe(pinned);
});
