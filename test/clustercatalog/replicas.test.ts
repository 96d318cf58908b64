/** What replicas answer while they are killed, and while all that they depend on is away. */
import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { catalogFinalizer, clusterCatalogs, nameLabel, type ClusterCatalog } from '../../api/clustercatalog/index.js';
import { Stores } from '../../clients/kubernetes/index.js';
import { freePort } from '../../sandbox/ports.js';
import { catalogFiles, packageEntries, versions } from '../catalog/support.js';
import { makeCertificate } from '../support/certificates.js';
import { startRelay } from '../support/relay.js';
import { eventually } from '../support/stack.js';
import { CATALOG_URL, clusterCatalog, missing, startWorld, type Replica, type World } from './support.js';

let world: World;
beforeAll(async () => {
  if (!missing) world = await startWorld();
});
beforeEach(({ skip }) => skip(Boolean(missing), missing || ''));
afterEach(async () => {
  world?.registry.setOutage(false);
  await Promise.all(world?.stack.workers.map((worker) => worker.kill()) ?? []);
});
afterAll(() => world?.stop());

/** Version N of a catalog has N bundles. */
const push = (name: string, count: number) =>
  world.registry.pushCatalog(`${name}:1`, catalogFiles(...packageEntries('p', versions(count))));
const versionIn = (body: Buffer) => String(body).split('"olm.bundle"').length - 1;
const bothReplicas = () => Promise.all(['a', 'b'].map((cache) => world.startReplica(cache)));

async function watch(name: string, listener: (object: ClusterCatalog) => void) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const store = new Stores(world.stack.kube, { signal: stop.signal }).of(clusterCatalogs);
  await store.ready;
  store.onChange((object) => object?.metadata.name === name && listener(object));
}

test('at every change of the status, no replica answers with an older digest, although they are killed', async () => {
  const replicas = await bothReplicas();
  const versionOf = new Map<string, number>();
  const answers: Promise<{ named: number; status?: number; got: number }>[] = [];
  await watch('moving', ({ status }) => {
    const named = versionOf.get(status?.resolvedSource?.image.ref ?? '');
    for (const replica of named ? replicas : []) {
      const answer = replica.get('moving').catch(() => ({ status: undefined, body: Buffer.alloc(0) }));
      answers.push(answer.then(({ status: code, body }) => ({ named: named!, status: code, got: versionIn(body) })));
    }
  });

  for (let version = 1; version <= 5; version++) {
    const { pinned, image } = await push('moving', version);
    versionOf.set(pinned, version);
    // Version 2 loses a replica while its layer is fetched, and version 4 the other while its status is written.
    const fetching =
      version === 2 &&
      world.registry.interceptOnce(
        { path: /moving\/blobs/ },
        async (_, outgoing) => (await replicas[0]!.kill(), outgoing.destroy()),
      );
    if (version === 1) await world.stack.apply(clusterCatalog('moving', image));
    const writing =
      version === 4 && world.stack.proxy.holdOnce({ method: 'PATCH', path: /clustercatalogs\/moving\/status/ });
    const synced = world.sync('moving');
    if (writing) await writing.reached.then(() => replicas[1]!.kill()).then(() => writing.release());
    expect(await synced).toMatchObject({ state: 'Ready', bundles: version });
    await world.until('moving', 'Ready');
    if (fetching) expect(fetching.fired).toBe(true);
    for (const [index, replica] of replicas.entries())
      if (replica.hasEnded()) replicas[index] = await world.startReplica('ab'[index]!);
    for (const replica of replicas)
      await eventually(async () => expect(versionIn((await replica.get('moving')).body)).toBe(version));
  }

  const all = await Promise.all(answers);
  expect(all.filter(({ status, got, named }) => status === 404 || (status === 200 && got < named))).toEqual([]);
  expect(new Set(all.filter(({ status }) => status === 200).map(({ named }) => named)).size).toBe(5);
}, 600_000);

test('a replica whose watch lags answers with the digest that the status names now', async () => {
  const [old, now] = [await push('lagging', 1), await push('lagging', 2)];
  const frozen = world.stack.proxy.holdOnce({ method: 'GET', path: /clustercatalogs\?.*watch=/ });
  await adopted('lagging', old, { 'slipway.dev/paused': 'true' });
  const replica = await world.startReplica('a');
  await frozen.reached;
  expect(versionIn((await replica.fetch('lagging')).body)).toBe(1);

  const status = { resolvedSource: { image: { ref: now.pinned } } };
  await world.stack.kube.patch(clusterCatalogs, { name: 'lagging' }, { status }, { subresource: 'status' });
  expect(versionIn((await replica.fetch('lagging')).body)).toBe(2);
  frozen.release();
});

test('after a restart with the registry away a replica serves from its cache, and without one says 503', async () => {
  const before = await bothReplicas();
  await world.stack.apply(clusterCatalog('restarted', (await push('restarted', 1)).image));
  await world.until('restarted', 'Ready');
  for (const replica of before) await eventually(async () => expect((await replica.get('restarted')).status).toBe(200));
  const { metadata } = await world.read('restarted');

  await push('restarted', 2);
  world.registry.setOutage(true);
  await Promise.all(before.map((replica) => replica.kill()));
  rmSync(before[1]!.cacheDir, { recursive: true });
  const [kept, emptied] = (await bothReplicas()) as [Replica, Replica];
  expect(versionIn((await kept.get('restarted')).body)).toBe(1);
  expect((await emptied.get('restarted')).status).toBe(503);

  world.registry.setOutage(false);
  await eventually(async () => expect(versionIn((await emptied.get('restarted')).body)).toBe(1));
  rmSync(kept.cacheDir, { recursive: true });
  await eventually(async () => expect(versionIn((await kept.get('restarted')).body)).toBe(1));
  expect((await world.read('restarted')).metadata).toEqual(metadata);
});

test('it serves without Temporal and the API server, and takes a new certificate once that is whole', async () => {
  const { stack } = world;
  await adopted('alone', await push('alone', 1), { 'slipway.dev/paused': 'true' });
  const first = makeCertificate(stack.dir, 'first', { alsoFor: ['127.0.0.1'] });
  const second = makeCertificate(stack.dir, 'second', { alsoFor: ['127.0.0.1'] });
  const file = (name: string) => join(stack.dir, name);
  const relay = await startRelay(Number(new URL(stack.cluster.url).port));
  const replica = await world.startReplica('a', {
    args: ['--catalog-tls-cert', file('first.crt'), '--catalog-tls-key', file('first.key')],
    env: { TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` },
    apiUrl: `https://127.0.0.1:${relay.port}`,
    until: 'Listening',
  });
  await eventually(async () => expect((await fetch(`${replica.healthUrl}/readyz/boot`)).status).toBe(200));
  await relay.stop();
  const served = (ca: Buffer) =>
    eventually(async () => expect((await replica.get('alone', 'all', { ca })).status).toBe(200));
  await served(first.cert);

  copyFileSync(file('second.crt'), file('first.crt'));
  await eventually(() => expect(replica.log()).toContain('The last certificate stays in use'));
  await served(first.cert);
  copyFileSync(file('second.key'), file('first.key'));
  await served(second.cert);
});

/** An object as catalogd leaves it. */
async function adopted(name: string, { image, pinned }: { image: string; pinned: string }, annotations = {}) {
  const metadata = { name, annotations, labels: { [nameLabel]: name }, finalizers: [catalogFinalizer] };
  await world.stack.apply({ ...clusterCatalog(name, image), metadata });
  const since = '2026-01-02T03:04:05Z';
  const common = { status: 'True', message: '', observedGeneration: 1, lastTransitionTime: since };
  const status = {
    conditions: [
      { ...common, type: 'Progressing', reason: 'Succeeded' },
      { ...common, type: 'Serving', reason: 'Available' },
    ],
    resolvedSource: { type: 'Image', image: { ref: pinned } },
    urls: { base: `https://catalogd-service.olmv1-system.svc/catalogs/${name}` },
    lastUnpacked: since,
  };
  await world.stack.kube.patch(clusterCatalogs, { name }, { status }, { subresource: 'status' });
  return status;
}

test("catalogd's object is adopted at its digest with no gap in Serving despite a kill, and can be deleted", async () => {
  const { resolvedSource, lastUnpacked } = await adopted('inherited', await push('inherited', 1));
  await push('inherited', 2);
  const seen: unknown[] = [];
  await watch('inherited', ({ status }) => seen.push(status));

  await Promise.all([world.killAtStatusOf('inherited'), world.startReplica('a', { until: 'Listening' })]);
  const replicas = await bothReplicas();
  await world.until('inherited', 'Ready');

  const serving = expect.objectContaining({ type: 'Serving', status: 'True', lastTransitionTime: lastUnpacked });
  await eventually(() => expect(seen.at(-1)).toMatchObject({ urls: { base: `${CATALOG_URL}/catalogs/inherited` } }));
  for (const status of seen) expect(status).toMatchObject({ resolvedSource, lastUnpacked, conditions: [{}, serving] });
  for (const replica of replicas)
    await eventually(async () => expect(versionIn((await replica.get('inherited')).body)).toBe(1));
  await world.stack.kube.delete(clusterCatalogs, { name: 'inherited' });
  await eventually(async () => expect(await world.read('inherited')).toBeUndefined());
});

test("catalogd's webhook, left behind, is named as the cause", async () => {
  const name = 'catalogd-mutating-webhook-configuration';
  const kind = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    plural: 'mutatingwebhookconfigurations',
    namespaced: false,
  };
  const webhook = {
    name: 'inject-metadata-name.olm.operatorframework.io',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://127.0.0.1:${await freePort()}` },
    objectSelector: { matchLabels: { test: 'webhook' } },
    rules: [
      {
        apiGroups: ['olm.operatorframework.io'],
        apiVersions: ['v1'],
        operations: ['CREATE'],
        resources: ['clustercatalogs'],
      },
    ],
  };
  await world.stack.apply({ apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name }, webhooks: [webhook] });
  const input = JSON.stringify({
    ...clusterCatalog('', `${world.registry.host}/a:1`),
    metadata: { name: 'refused', labels: { test: 'webhook' } },
  });
  await eventually(async () =>
    expect(await world.stack.cli(['apply', '--dry-run', '-f', '-'], { input })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(name),
    }),
  );
});
