import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { bundles, catalogSources, packages } from '../../api/catalog/index.js';
import { ownerReferenceTo } from '../../api/kubernetes.js';
import { recordHistory } from '../support/histories.js';
import {
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack } from '../support/stack.js';
import {
  bundleEntry,
  catalogFiles,
  catalogSource,
  contentOf,
  contentWrites,
  eventsOf,
  objectsOf,
  packageEntries,
  readyCondition,
  versions,
} from './support.js';

let stack: Stack;
let registry: DockerRegistry;

beforeAll(async () => {
  if (!hasDockerRegistry) return;
  [stack, registry] = await Promise.all([startStack({ crds: ['catalog'] }), startDockerRegistry()]);
  await stack.startWorker('catalog', { viaProxy: true, args: ['--sweep-interval', '2s'] });
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

async function publish(name: string, entries: object[], spec?: object) {
  const { image } = await registry.pushCatalog(`${name}:1`, catalogFiles(...entries));
  await stack.apply(catalogSource(name, image, spec));
  return stack.untilState(`catalog/${name}`, 'Ready');
}

test('bundles are written before their package, and a settled catalog has no open run', async () => {
  await publish('order', packageEntries('order', versions(20)));

  expect(contentWrites(stack).map(({ path }) => path.split('/').at(-1))).toEqual([
    ...Array(20).fill('bundlemetadata'),
    'packages',
  ]);
  expect(await readyCondition(stack.kube, 'order')).toMatchObject({ status: 'True', reason: 'ContentsAvailable' });
  await recordHistory(stack.client, 'catalog-published', 'catalog/order');
});

test('an object that is deleted or edited by hand comes back, and keeps a label that somebody added', async () => {
  await publish('drift', packageEntries('drift', versions(3)));
  const before = await contentOf(stack.kube, 'drift');

  await stack.kube.delete(bundles, { name: 'drift.v1.0.0' });
  await stack.kube.patch(
    packages,
    { name: 'drift' },
    { metadata: { labels: { team: 'a' } }, spec: { defaultChannel: 'x', icon: { mediatype: 'a/b' } } },
  );

  await eventually(async () => expect(await contentOf(stack.kube, 'drift')).toEqual(before));
  expect((await stack.kube.get(packages, { name: 'drift' }))?.metadata.labels).toEqual({ team: 'a' });
});

test('names that Kubernetes refuses, or that two packages share, get hashed ones beside the true name', async () => {
  const shared = { name: 'shared.v1' };
  const entries = [
    ...packageEntries('Odd_Name', ['1.0.0+build']),
    bundleEntry('left', '1.0.0', shared),
    bundleEntry('right', '1.0.0', shared),
  ];
  await publish('names', entries);

  const objects = await objectsOf(stack.kube, 'names');
  const named = [...objects.packages, ...objects.bundles].map(({ metadata }) => [
    metadata.name.replace(/[0-9a-f]{12}$/, '#'),
    metadata.annotations['slipway.dev/name'],
  ]);
  expect(named).toEqual([
    ['odd-name-#', 'Odd_Name'],
    ['odd-name.v1.0.0-build-#', 'Odd_Name.v1.0.0+build'],
    ['shared.v1', 'shared.v1'],
    ['shared.v1-#', 'shared.v1'],
  ]);
  expect(objects.packages[0].spec.channels[0].entries).toEqual([{ name: 'Odd_Name.v1.0.0+build' }]);
});

test('bundles too large to store are reported, and the rest is published', async () => {
  const large = (version: string, bytes: number) =>
    bundleEntry('large', version, { properties: [{ type: 'big', value: 'x'.repeat(bytes) }] });
  const status = await publish('large', [
    large('2.0.0', 1_300_000),
    large('3.0.0', 1_800_000),
    large('4.0.0', 4_000_000),
    ...packageEntries('large', versions(2)),
  ]);

  expect(Object.keys((await contentOf(stack.kube, 'large')).bundles)).toEqual(['large.v1.0.0', 'large.v1.1.0']);
  expect(
    status.warnings!.filter((line) => /^Not published: bundle large.v[234].0.0: it is larger than/.test(line)),
  ).toHaveLength(3);
  expect((await readyCondition(stack.kube, 'large'))?.message).toContain('large.v4.0.0');
});

test("objects that upstream's controller made are adopted under their names", async () => {
  const { image } = await registry.pushCatalog('adopt:1', catalogFiles(...packageEntries('adopt', versions(1))));
  const paused = catalogSource('adopt', image);
  const [source] = await stack.apply({
    ...paused,
    metadata: { name: 'adopt', annotations: { 'slipway.dev/paused': 'true' } },
  });
  const spec = {
    catalogSource: 'adopt',
    defaultChannel: 'stable',
    description: '',
    icon: {},
    channels: [{ name: 'stable', entries: [{ name: 'adopt.v1.0.0' }] }],
  };
  const made = (name: string) => ({
    apiVersion: packages.apiVersion,
    kind: 'Package',
    metadata: { name, ownerReferences: [ownerReferenceTo(source!)] },
    spec,
  });
  const [kept] = await stack.apply(made('adopt'), made('adopt-stale'));

  await stack.slipway.resume('catalog/adopt');
  await stack.untilState('catalog/adopt', 'Ready');

  expect(
    (await objectsOf(stack.kube, 'adopt')).packages.map(({ metadata }) => [metadata.uid, metadata.generation]),
  ).toEqual([[kept!.metadata.uid, 1]]);
  expect(await stack.slipway.execute('syncCatalog', { name: 'adopt' })).toMatchObject({ updated: 0 });
});

test('a CatalogSource made anew takes the plain names of its predecessor', async () => {
  await publish('anew', packageEntries('anew', versions(2)));
  await stack.kube.delete(catalogSources, { name: 'anew' });
  await publish('anew', packageEntries('anew', versions(1)));

  expect((await objectsOf(stack.kube, 'anew')).bundles.map(({ metadata }) => metadata.name)).toEqual(['anew.v1.0.0']);
});

test('deprecations show on the objects that they name, and go when they are withdrawn; broken rules are warnings', async () => {
  const deprecations = {
    schema: 'olm.deprecations',
    package: 'old',
    entries: [
      { reference: { schema: 'olm.package' }, message: 'Use new.' },
      { reference: { schema: 'olm.channel', name: 'stable' }, message: 'Frozen.' },
      { reference: { schema: 'olm.bundle', name: 'old.v1.0.0' }, message: 'Leaks.' },
    ],
  };
  const status = await publish('old', [
    ...packageEntries('old', versions(2)),
    deprecations,
    bundleEntry('old', '9.0.0'),
  ]);
  const marks = async () => {
    const objects = await objectsOf(stack.kube, 'old');
    return [...objects.packages, ...objects.bundles].map(({ metadata: { annotations } }) =>
      [annotations['slipway.dev/deprecated'], annotations['slipway.dev/deprecated-channels']].filter(Boolean),
    );
  };
  expect(await marks()).toEqual([['Use new.', '{"stable":"Frozen."}'], ['Leaks.'], [], []]);
  expect(status.warnings).toEqual(['package old: bundle old.v9.0.0 is in no channel']);
  expect((await stack.kube.get(catalogSources, { name: 'old' }))?.status).toMatchObject({ warnings: status.warnings });

  await registry.pushCatalog('old:1', catalogFiles(...packageEntries('old', versions(2))));
  await stack.slipway.execute('syncCatalog', { name: 'old' });
  expect(await marks()).toEqual([[], [], []]);
});

test('a poll of an unchanged tag costs one manifest request; a moved tag writes the new bundle and its package alone', async () => {
  await publish('polled', [...packageEntries('polled', versions(3)), ...packageEntries('still', versions(2))], {
    pollingInterval: '24h',
  });
  const schedule = stack.client.schedule.getHandle('catalog/polled');
  await eventually(() => schedule.describe());
  const poll = async () => {
    const before = (await schedule.describe()).info.numActionsTaken;
    stack.proxy.clear();
    registry.requests.length = 0;
    await schedule.trigger('ALLOW_ALL');
    const { info } = await eventually(async () => {
      const now = await schedule.describe();
      expect(now.info.numActionsTaken).toBeGreaterThan(before);
      return now;
    });
    return stack.client.workflow.getHandle(info.recentActions.at(-1)!.action.workflow.workflowId).result();
  };

  expect(await poll()).toMatchObject({ state: 'Ready', bundles: 5 });
  expect(registry.requests).toMatchObject([{ kind: 'manifest', method: 'HEAD' }]);
  expect(contentWrites(stack)).toEqual([]);

  await registry.pushCatalog(
    'polled:1',
    catalogFiles(...packageEntries('polled', versions(4)), ...packageEntries('still', versions(2))),
  );
  const summary = '1 package changed, 1 version added';
  expect(await poll()).toMatchObject({ bundles: 6, created: 1, updated: 1, pruned: 0, changes: { summary } });
  await eventually(async () =>
    expect(await eventsOf(stack.kube, 'polled')).toContainEqual(expect.stringContaining(summary)),
  );
  expect(contentWrites(stack).map(({ method, path }) => `${method} ${path.split('v1beta1/')[1]}`)).toEqual([
    'POST bundlemetadata',
    'PATCH packages/polled',
  ]);
});

test('a short pollingInterval notices a moved tag by itself', async () => {
  await publish('quick', packageEntries('quick', versions(1)), { pollingInterval: '2s' });
  await registry.pushCatalog('quick:1', catalogFiles(...packageEntries('quick', versions(2))));

  await eventually(async () => expect((await objectsOf(stack.kube, 'quick')).bundles).toHaveLength(2));
  await stack.kube.delete(catalogSources, { name: 'quick' });
  await eventually(() =>
    expect(stack.client.schedule.getHandle('catalog/quick').describe()).rejects.toThrow(/not found|completed/i),
  );
});

test('a change of state leaves an Event', async () => {
  await publish('evented', packageEntries('evented', versions(1)));
  const events = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true };

  await eventually(async () =>
    expect(await stack.kube.list(events, { fieldSelector: 'involvedObject.name=evented' })).toMatchObject([
      { type: 'Normal', reason: 'ContentsAvailable' },
    ]),
  );
});
