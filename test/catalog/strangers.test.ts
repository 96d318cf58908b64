/** Images and registries that mean no good, for both kinds of catalog. */
import { createServer, get } from 'node:http';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { clusterCatalog, SERVING_ARGS } from '../clustercatalog/support.js';
import {
  hasDockerRegistry,
  listen,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { startStack, type Stack, type TestWorker } from '../support/stack.js';
import { CRAFTED, KINDS, observe, pushCrafted } from './crafted.js';
import { catalogFiles, catalogSource, objectsOf, packageEntries, versions } from './support.js';

let stack: Stack;
let registry: DockerRegistry;
let worker: TestWorker;

beforeAll(async () => {
  if (!hasDockerRegistry) return;
  [stack, registry] = await Promise.all([startStack({ crds: ['catalog', 'clustercatalog'] }), startDockerRegistry()]);
  worker = await stack.startWorker('catalog,clustercatalog', { args: SERVING_ARGS });
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

test.for(Object.keys(CRAFTED))('%s is refused by a worker that stays small, answers, and goes on', async (name) => {
  const image = await pushCrafted(registry, name);
  const sound = await registry.pushCatalog(`beside-${name}:1`, catalogFiles(...packageEntries(name, versions(1))));
  const stop = observe(worker);
  await stack.apply(catalogSource(`beside-${name}`, sound.image));
  for (const [lifecycle, manifest] of Object.entries(KINDS)) {
    await stack.apply(manifest(name, image));
    expect((await stack.untilState(`${lifecycle}/${name}`, 'Failed')).message).toContain(CRAFTED[name]![1]);
  }
  await stack.untilState(`catalog/beside-${name}`, 'Ready');

  const { peakMb, health } = await stop();
  expect(health).toEqual([200]);
  expect(peakMb).toBeLessThan(700);
});

test("a registry with another's manifest gets nothing from the cache, but its own content is read, even as text/plain", async () => {
  const { image, layers } = await registry.pushCatalog(
    'private:1',
    catalogFiles(...packageEntries('private', versions(1))),
  );
  await stack.apply(catalogSource('owner', image), clusterCatalog('owner', image));
  for (const lifecycle of Object.keys(KINDS)) await stack.untilState(`${lifecycle}/owner`, 'Ready');

  let hasLayer = false;
  const other = await listen(
    createServer(({ url, method, headers }, outgoing) => {
      if (!hasLayer && method === 'GET' && url!.endsWith(layers[0]!.digest)) outgoing.writeHead(403).end();
      else
        get(`http://${registry.host}${url}`, { headers }, (answer) =>
          answer.pipe(outgoing.writeHead(200, { 'content-type': 'text/plain' })),
        );
    }),
  );
  onTestFinished(other.close);
  for (const [lifecycle, manifest] of Object.entries(KINDS)) {
    await stack.apply(manifest('stranger', `${other.host}/private:1`));
    expect((await stack.untilState(`${lifecycle}/stranger`, 'Waiting')).message).toContain('403');
  }
  expect(await objectsOf(stack.kube, 'stranger')).toEqual({ packages: [], bundles: [] });

  hasLayer = true;
  expect(await stack.slipway.execute('syncCatalog', { name: 'stranger' })).toMatchObject({
    state: 'Ready',
    bundles: 1,
  });
});
