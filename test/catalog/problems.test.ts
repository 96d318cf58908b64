import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { CATALOG_LIMITS } from '../../activities/catalog/content/limits.js';
import { catalogSources } from '../../api/catalog/index.js';
import { recordHistory } from '../support/histories.js';
import {
  dockerConfigJson,
  hasDockerRegistry,
  layerOf,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack } from '../support/stack.js';
import { catalogFiles, catalogSource, objectsOf, packageEntries, readyCondition, versions } from './support.js';

const password = 'MARKER-right-password';
const wrongPassword = 'MARKER-wrong-password';
let stack: Stack;
let registry: DockerRegistry;

const login = (secret: string) =>
  stack.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: 'default', name: 'pull' },
    stringData: { '.dockerconfigjson': dockerConfigJson(registry.host, 'robot', secret) },
  });

beforeAll(async () => {
  if (!hasDockerRegistry) return;
  [stack, registry] = await Promise.all([
    startStack({ crds: ['catalog'] }),
    startDockerRegistry({ auth: { kind: 'basic', username: 'robot', password } }),
  ]);
  await login(wrongPassword);
  await stack.startWorker('catalog', {
    args: ['--pull-secret', 'default/pull', '--sweep-interval', '2s', '--log-level', 'debug'],
  });
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

/** The cause must stand in `slipway status`, in the condition, and where the Temporal UI looks. */
async function expectShown(name: string, state: 'Waiting' | 'Failed', cause: RegExp) {
  const id = `catalog/${name}`;
  await stack.untilState(id, state);
  const { stdout } = await stack.cli(['status', id]);
  expect(stdout).toMatch(cause);
  expect(stdout).toContain('What to do:');
  expect(await readyCondition(stack.kube, name)).toMatchObject({
    status: 'False',
    message: expect.stringMatching(cause),
  });
  const handle = stack.client.workflow.getHandle(id);
  if (state === 'Failed')
    await expect(handle.result()).rejects.toMatchObject({
      cause: { nonRetryable: true, message: expect.stringMatching(cause) },
    });
  else
    await eventually(async () =>
      expect((await handle.query<any>('__temporal_workflow_metadata')).currentDetails.replaceAll('\\', '')).toMatch(
        cause,
      ),
    );
}

test('wrong credentials are waited out, and mending the Secret is enough', async () => {
  const { image } = await registry.pushCatalog('private:1', catalogFiles(...packageEntries('private', versions(1))));
  await stack.apply(catalogSource('private', image));
  await expectShown('private', 'Waiting', /credentials|login/i);

  await login(password);
  await stack.untilState('catalog/private', 'Ready');
});

test('a missing image is waited for, and pushing it is enough', async () => {
  await stack.apply(catalogSource('late', `${registry.host}/late:1`));
  await expectShown('late', 'Waiting', /late:1/);
  await recordHistory(stack.client, 'catalog-waiting', 'catalog/late');
  await eventually(async () =>
    expect(
      await stack.runs(
        "SlipwayObject = 'catalog/late' AND SlipwayLifecycle = 'catalog' AND SlipwayStep STARTS_WITH 'Waiting'",
      ),
    ).toHaveLength(1),
  );
  expect((await stack.cli(['status', '--stuck', '--after', '1ms'])).stdout).toMatch(
    /^ID.*\ncatalog\/late +Waiting.*\n$/,
  );

  await registry.pushCatalog('late:1', catalogFiles(...packageEntries('late', versions(1))));
  await stack.untilState('catalog/late', 'Ready');
});

const nested = (depth: number) => `{"schema":"x","a":${'['.repeat(depth)}${']'.repeat(depth)}}`;
const breakages = [
  {
    name: 'unlabelled',
    cause: /label/,
    push: async (tag: string) => registry.pushImage(tag, { layers: [await layerOf({ 'etc/motd': 'hello' })] }),
  },
  { name: 'broken', cause: /z\.yaml.*\b3\b/, file: 'schema: olm.package\nname: a\n  b: c\n' },
  { name: 'deep', cause: /z\.yaml.*nest/, file: nested(5000) },
  {
    name: 'huge',
    cause: /z\.yaml.*MiB/,
    file: () => `{"schema":"x","a":"${'x'.repeat(CATALOG_LIMITS.documentBytes)}"}`,
  },
];

test.for(breakages)(
  'a $name catalog fails the run and changes nothing; pushing a mended one is enough',
  async ({ name, cause, push, file }) => {
    const good = (count: number) => catalogFiles(...packageEntries(name, versions(count)));
    const { image } = await registry.pushCatalog(`${name}:1`, good(2));
    await stack.apply(catalogSource(name, image));
    await stack.untilState(`catalog/${name}`, 'Ready');
    const before = await objectsOf(stack.kube, name);

    if (push) await push(`${name}:1`);
    else await registry.pushCatalog(`${name}:1`, { ...good(5), 'z.yaml': typeof file === 'string' ? file : file!() });
    const synced = await stack.cli(['sync', `catalog/${name}`]);
    expect(synced).toMatchObject({ code: 1, stdout: expect.stringMatching(cause) });
    await expectShown(name, 'Failed', cause);
    expect(await objectsOf(stack.kube, name)).toEqual(before);
    await recordHistory(stack.client, 'catalog-failed', `catalog/${name}`);

    await registry.pushCatalog(`${name}:1`, good(3));
    expect((await stack.untilState(`catalog/${name}`, 'Ready')).message).toContain('3 bundles');
  },
);

test('a first version that is broken near its end leaves no bundle behind, and the failure rests', async () => {
  const { image } = await registry.pushCatalog('stillborn:1', {
    ...catalogFiles(...packageEntries('stillborn', versions(40))),
    'z.yaml': '[',
  });
  await stack.apply(catalogSource('stillborn', image));
  const { run } = await stack.untilState('catalog/stillborn', 'Failed');
  expect(await objectsOf(stack.kube, 'stillborn')).toEqual({ packages: [], bundles: [] });

  registry.requests.length = 0;
  await eventually(() =>
    expect(registry.requests.filter(({ path }) => path.includes('stillborn')).length).toBeGreaterThan(1),
  );
  expect((await stack.slipway.latestRun('catalog/stillborn'))?.runId).toBe(run!.runId);
});

test.for([
  { spec: { image: 'Not An Image' }, cause: /not an image reference/ },
  { spec: { pollingInterval: 'hourly' }, cause: /pollingInterval.*hourly/ },
])('a bad spec fails with its field, and a correction starts a new run: $spec', async ({ spec, cause }) => {
  const image = `${registry.host}/private:1`;
  await stack.apply(catalogSource('typo', image, spec));
  await expectShown('typo', 'Failed', cause);

  await stack.apply(catalogSource('typo', image));
  await stack.untilState('catalog/typo', 'Ready');
});

test('no password is in any history, log or object', async () => {
  const recorded = (await stack.everythingRecorded()) + JSON.stringify(await stack.kube.list(catalogSources));

  expect(recorded).toContain('"name":"private"');
  for (const secret of [password, wrongPassword]) {
    expect(recorded).not.toContain(secret);
    expect(recorded).not.toContain(Buffer.from(`robot:${secret}`).toString('base64'));
  }
});
