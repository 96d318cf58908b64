import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { bundles, catalogSources } from '../../api/catalog/index.js';
import {
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack, type TestWorker } from '../support/stack.js';
import {
  catalogFiles,
  catalogSource,
  contentOf,
  objectsOf,
  packageEntries,
  removeCatalog,
  versions,
} from './support.js';

let stack: Stack;
let registry: DockerRegistry;
let worker: TestWorker;
let undisturbed: Awaited<ReturnType<typeof contentOf>>;

const startWorker = () => stack.startWorker('catalog', { viaProxy: true, args: ['--sweep-interval', '3s'] });
const midPublish = () => stack.proxy.holdOnce({ method: 'POST', path: /bundlemetadata$/, skip: 30 });
const intervalOf = (name: string) =>
  stack.client.schedule
    .getHandle(`catalog/${name}`)
    .describe()
    .then(
      ({ spec }) => spec.intervals?.[0]?.every,
      () => undefined,
    );

/** The same content each time, in a layer that no cache has yet. */
async function applyCatalog(name: string, spec?: object) {
  const padding = { schema: 'padding', text: randomBytes(20_000).toString('hex') };
  const { image } = await registry.pushCatalog(
    `${name}:1`,
    catalogFiles(...packageEntries('ship', versions(80)), padding),
  );
  await stack.apply(catalogSource(name, image, spec));
}

async function expectSameEnd(name: string) {
  await stack.untilState(`catalog/${name}`, 'Ready');
  expect(await contentOf(stack.kube, name)).toEqual(undisturbed);
  expect((await stack.kube.list(bundles)).map(({ metadata }) => metadata.name)).toEqual(
    Object.keys(undisturbed.bundles),
  );
  await removeCatalog(stack, name);
}

beforeAll(async () => {
  if (!hasDockerRegistry) return;
  [stack, registry] = await Promise.all([startStack({ crds: ['catalog'] }), startDockerRegistry()]);
  worker = await startWorker();
  await applyCatalog('calm');
  await stack.untilState('catalog/calm', 'Ready');
  undisturbed = await contentOf(stack.kube, 'calm');
  await removeCatalog(stack, 'calm');
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

test.for(['SIGKILL', 'SIGTERM'] as const)(
  'a worker that gets %s mid-publish leaves the rest to the next',
  async (signal) => {
    const held = midPublish();
    await applyCatalog('killed');
    await held.reached;
    expect((await worker.kill(signal)).code).toBe(signal === 'SIGTERM' ? 0 : null);
    held.release();
    expect((await objectsOf(stack.kube, 'killed')).packages).toEqual([]);

    worker = await startWorker();
    expect(Object.keys(undisturbed.bundles)).toHaveLength(80);
    await expectSameEnd('killed');
  },
);

test('an API server that restarts mid-publish is waited for, and the watches come back', async () => {
  const held = midPublish();
  await applyCatalog('restarted');
  await held.reached;
  const restarting = stack.cluster.restart();
  held.release();
  await restarting;
  await expectSameEnd('restarted');

  await applyCatalog('afterwards');
  await expectSameEnd('afterwards');
});

test('a download that is cut is resumed', async () => {
  const cut = registry.cutDownloadOnce();
  await applyCatalog('cut');
  await expectSameEnd('cut');

  expect(cut.fired).toBe(true);
  expect(registry.requests.some(({ range }) => range)).toBe(true);
});

test.for([
  { method: 'POST', path: /bundlemetadata$/, skip: 10 },
  { method: 'POST', path: /packages$/ },
  { method: 'PATCH', path: /catalogsources\/dropped\/status$/, skip: 1 },
  { method: 'PATCH', path: /catalogsources\/dropped$/, skip: 1 },
])('a lost reply to $method $path changes nothing', async (match) => {
  const dropped = stack.proxy.dropReplyOnce(match);
  await applyCatalog('dropped');
  await expectSameEnd('dropped');

  expect(dropped.fired).toBe(true);
});

test('a CatalogSource deleted mid-publish leaves nothing', async () => {
  const held = midPublish();
  await applyCatalog('doomed');
  await held.reached;
  await stack.kube.delete(catalogSources, { name: 'doomed' });

  expect(await stack.client.workflow.getHandle('catalog/doomed').result()).toMatchObject({ state: 'Deleted' });
  held.release();
  await eventually(async () => expect(await stack.kube.list(bundles)).toEqual([]));
});

test('a Temporal that loses its database mid-publish gets its run, Schedule and search attributes back', async () => {
  const held = midPublish();
  await applyCatalog('forgotten', { pollingInterval: '24h' });
  await held.reached;
  await stack.temporal.restart({ empty: true });
  held.release();

  await eventually(async () => expect(await stack.runs("SlipwayObject = 'catalog/forgotten'")).not.toEqual([]));
  await eventually(async () => expect(await intervalOf('forgotten')).toBe(86_400_000));
  await expectSameEnd('forgotten');
});

test('a restart starts no run for what is settled, and catches up on what changed while no worker ran', async () => {
  const { image } = await registry.pushCatalog('small:1', catalogFiles(...packageEntries('small', versions(2))));
  const names = ['settled', 'damaged', 'deleted', 'retimed', 'unpolled'];
  for (const name of names) await stack.apply(catalogSource(name, image, { pollingInterval: '240h' }));
  for (const name of names) await stack.untilState(`catalog/${name}`, 'Ready');
  await eventually(async () => expect(await Promise.all(names.map(intervalOf))).toEqual(names.map(() => 864e6)));
  await worker.kill('SIGTERM');
  const settled = await stack.client.workflow.getHandle('catalog/settled').describe();

  await stack.kube.delete(bundles, (await objectsOf(stack.kube, 'damaged')).bundles[0].metadata);
  await stack.kube.delete(catalogSources, { name: 'deleted' });
  await stack.apply(
    catalogSource('retimed', image, { pollingInterval: '480h' }),
    catalogSource('unpolled', image),
    catalogSource('new', image, { pollingInterval: '120h' }),
  );
  worker = await startWorker();

  await eventually(async () => {
    expect((await objectsOf(stack.kube, 'damaged')).bundles).toHaveLength(2);
    expect((await objectsOf(stack.kube, 'deleted')).bundles).toEqual([]);
    expect(await Promise.all(['deleted', 'retimed', 'unpolled', 'new'].map(intervalOf))).toEqual([
      undefined,
      1728e6,
      undefined,
      432e6,
    ]);
  });
  expect((await stack.client.workflow.getHandle('catalog/settled').describe()).runId).toBe(settled.runId);
});
