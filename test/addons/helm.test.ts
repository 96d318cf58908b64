/** Charts, with the real helm and a real API server. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { configMaps, secrets } from '../../api/kubernetes.js';
import type { HelmChart } from '../../api/site/addons.js';
import { startRegistry } from '../../sandbox/index.js';
import { chartArchive, claim, configMap, crd, object, startWorld, webChart, yamlOf, type World } from './support.js';

let world: World;
let v1: HelmChart, v2: HelmChart;
beforeAll(async () => {
  world = await startWorld();
  v1 = await world.web.chart('web', '1.0.0', webChart);
  v2 = await world.web.chart('web', '2.0.0', webChart);
});
afterAll(() => world?.stop());

const helm = (...args: string[]) => world.run('helm', ...args);
const inside = (namespace: string) => `/api/v1/namespaces/${namespace}`;

/** A Site whose one release, `web`, is in the namespace of its own name. */
function site(namespace: string, prune = true) {
  return {
    pass: async (chart: HelmChart | undefined, options = {}) => {
      const { rows, changes } = await world.pass(namespace, chart ? [{ helm: chart, namespace, prune }] : [], options);
      return { ...rows[0], changes: changes.map((line) => line.replace(/^\S+ /, '')) };
    },
    data: async () => (await world.get(`${inside(namespace)}/configmaps/web`))?.data,
    history: async () =>
      (await world.kube.list(secrets, { namespace, labelSelector: 'owner=helm' })).map(
        ({ metadata }) => metadata.labels?.status,
      ),
  };
}

test('a release is installed, checked, repaired, upgraded, given other values, rolled back and removed', async () => {
  const { pass, data, history } = site('life');
  const first = { ...v1, values: { greeting: '--set=a,b {{ x }}' } };
  expect((await pass(first, { dryRun: true })).changes).toEqual(
    expect.arrayContaining(['create Namespace life', 'install release life/web: web 1.0.0', 'create Service web']),
  );
  expect(world.proxy.writes()).toEqual([]);
  expect(await pass(first)).toMatchObject({ state: 'Ready', message: '3 objects are applied' });
  expect(await data()).toEqual({ greeting: '--set=a,b {{ x }}', version: '1.0.0' });
  expect(JSON.parse(await helm('list', '-n', 'life', '-o', 'json'))).toMatchObject([
    { name: 'web', status: 'deployed' },
  ]);

  expect(await pass(first)).toMatchObject({ state: 'Ready', changes: [] });
  expect(world.proxy.writes()).toEqual([]);
  await world.remove(`${inside('life')}/services/web`);
  await world.edit(`${inside('life')}/configmaps/web`, { data: { version: 'edited' } });
  expect((await pass(first)).changes).toEqual(['change ConfigMap life/web', 'create Service life/web']);
  expect(await history()).toEqual(['deployed']);

  await pass({ ...first, ...v2 });
  await pass(v2);
  expect(await data()).toEqual({ greeting: 'hello', version: '2.0.0' });
  await helm('rollback', '-n', 'life', 'web', '1');
  expect(await data()).toMatchObject({ version: '1.0.0' });
  await pass(v2);
  expect(await data()).toMatchObject({ version: '2.0.0' });

  expect((await pass(undefined)).changes).toContain('uninstall release life/web');
  expect([await data(), await history()]).toEqual([undefined, []]);
});

test('a failed upgrade is told, is not repeated until something changes, and ends deployed once mended', async () => {
  const { pass, history } = site('failing');
  const bad = { ...v2, values: { port: 99_999 } };
  const failed = { state: 'Failed', reason: 'HelmFailed', message: expect.stringMatching(/failing.web.*99999/) };
  await pass(v1);
  expect(await pass(bad)).toMatchObject(failed);
  expect(await pass(bad)).toMatchObject(failed);
  expect(world.proxy.writes()).toEqual([]);
  expect(await pass(bad, { attempt: '2' })).toMatchObject(failed);
  expect(await pass(v2)).toMatchObject({ state: 'Ready' });
  expect(await history()).toEqual(['superseded', 'failed', 'failed', 'deployed']);
});

test("a Secret's values are used under the inline ones, and no complaint quotes them", async () => {
  const { pass, data } = site('hidden');
  const store = (text: string) =>
    world.kube.apply(
      secrets,
      object('v1', 'Secret', { namespace: 'default', name: 'values' }, { stringData: { 'values.yaml': text } }),
    );
  const chart = { ...v1, values: { greeting: 'inline' }, valuesSecret: { name: 'values' } };
  await store('\uFEFFpassword: swordfish\r\ngreeting: secret\r\n');
  await pass(chart);
  expect(atob((await world.get(`${inside('hidden')}/secrets/web`)).data.password)).toBe('swordfish');
  expect(await data()).toMatchObject({ greeting: 'inline' });

  for (const [text, message] of [
    ['password: swordfish\nrefuse: true', /refuses its values at templates.all.yaml:\d+/],
    ['port: swordfish', /Helm release hidden.web/],
    ['a: 1\npassword: *swordfish', /key values.yaml, line 2/],
  ] as const) {
    await store(text);
    const row = await pass(chart);
    expect(row).toMatchObject({ state: 'Failed', message: expect.stringMatching(message) });
    expect(JSON.stringify(row)).not.toMatch(/swordfish/i);
  }
});

test('a release that the Site did not make is refused by name, and never removed', async () => {
  const { pass, history } = site('foreign');
  await helm('install', 'web', `${v1.repo}/web-1.0.0.tgz`, '-n', 'foreign', '--create-namespace');
  expect(await pass(v2)).toMatchObject({ reason: 'ReleaseNotOurs', message: expect.stringContaining('foreign/web') });
  await pass(undefined);
  expect(await history()).toEqual(['deployed']);
});

test("no check, upgrade, hook or removal touches somebody else's object of the same name", async () => {
  const { pass } = site('strangers');
  const path = (name: string) => `${inside('strangers')}/configmaps/${name}`;
  const plant = (name: string) =>
    world.kube.create(configMaps, configMap({ namespace: 'strangers', name }, { whose: 'theirs' }));
  const hook = (name: string, event: string) => configMap({ name, annotations: { 'helm.sh/hook': event } });
  const refused = (name: string) => ({
    reason: 'ObjectNotOurs',
    message: expect.stringContaining(`strangers/${name}`),
  });
  await world.run('kubectl', 'create', 'namespace', 'strangers');
  await plant('early');
  for (const dryRun of [true, false])
    expect(await pass({ ...v1, values: { more: [hook('early', 'pre-install')] } }, { dryRun })).toMatchObject(
      refused('early'),
    );

  const values = { more: [hook('late', 'pre-delete'), hook('own', 'pre-install,pre-upgrade')] };
  await pass({ ...v1, values });
  expect(await pass({ ...v2, values })).toMatchObject({ state: 'Ready' });
  await world.remove(path('web'));
  await Promise.all([plant('web'), plant('late')]);
  for (const chart of [v2, v1]) expect(await pass({ ...chart, values })).toMatchObject(refused('web'));
  expect(await pass(undefined)).toMatchObject(refused('late'));
  await world.remove(path('late'));
  expect((await pass(undefined)).changes).toContain('uninstall release strangers/web');
  for (const name of ['early', 'web']) expect((await world.get(path(name))).data).toEqual({ whose: 'theirs' });
});

test('an object that was kept for lack of prune, and has come back, is pruned like any other', async () => {
  const whole = { ...v1, values: { more: [configMap('extra')] } };
  for (const chart of [whole, v1]) await site('kept', false).pass(chart);
  await site('kept').pass(whole);
  expect((await site('kept').pass(undefined)).changes).toContain('prune ConfigMap kept/extra');
});

test('neither an upgrade nor a removal deletes a CRD or a claim, and without prune nothing goes', async () => {
  const isThere = async (path: string) =>
    (await world.get(path))?.metadata.deletionTimestamp === undefined && Boolean(await world.get(path));
  const { pass } = site('precious');
  await pass({ ...v1, values: { more: [claim('first'), configMap('extra'), crd('chart.example.com')] } });
  const next = { ...v1, values: { more: [claim('second'), crd('chart.example.com')] } };
  expect((await pass(next, { dryRun: true })).changes.slice(1)).toEqual([
    'create PersistentVolumeClaim second',
    'prune ConfigMap precious/extra',
  ]);
  await pass(next);
  await pass(undefined);
  const paths = ['persistentvolumeclaims/first', 'persistentvolumeclaims/second', 'configmaps/extra', 'configmaps/web'];
  expect(await Promise.all(paths.map((path) => isThere(`${inside('precious')}/${path}`)))).toEqual([
    true,
    true,
    false,
    false,
  ]);
  expect(await isThere('/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.chart.example.com')).toBe(true);

  const kept = site('kept', false);
  await kept.pass({ ...v1, values: { more: [configMap('extra')] } });
  await kept.pass(v1);
  await kept.pass(undefined);
  expect([await isThere(`${inside('kept')}/configmaps/extra`), await kept.history()]).toEqual([
    true,
    ['superseded', 'deployed'],
  ]);
});

test("a chart's crds/ folder adds what is missing, and changes no CRD that is there", async () => {
  const path = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.found.example.com';
  await world.pass('other', [world.web.file('crd', yamlOf(crd('found.example.com')))]);
  const found = await world.get(path);
  const older = JSON.stringify(crd('found.example.com')).replace(',"x-kubernetes-preserve-unknown-fields":true', '');
  const chart = (version: string, files: object) => world.web.chart('web', version, { ...webChart, ...files });
  const widget = (group: string) => ({ more: [object(`${group}/v1`, 'Widget', 'w')] });

  const mixed = await chart('5.0.0', { 'crds/a.yaml': older, 'crds/b.yaml': yamlOf(crd('new.example.com')) });
  expect(await site('mixed').pass({ ...mixed, values: widget('new.example.com') })).toMatchObject({ state: 'Ready' });
  expect((await world.get(path)).spec).toEqual(found.spec);
  const fresh = await chart('5.0.1', { 'crds/a.yaml': yamlOf(crd('own.example.com')) });
  expect(await site('fresh').pass({ ...fresh, values: widget('own.example.com') })).toMatchObject({ state: 'Ready' });
});

test('a chart waits for a kind that is not served', async () => {
  const more = [object('absent.example.com/v1', 'Widget', 'w')];
  expect(await site('kindless').pass({ ...v1, values: { more } })).toMatchObject({
    state: 'Waiting',
    reason: 'KindNotServed',
  });
});

test('a chart comes from an OCI registry', async () => {
  const registry = await startRegistry({ dir: join(world.dir, 'registry') });
  onTestFinished(() => registry.stop());
  writeFileSync(join(world.dir, 'web.tgz'), await chartArchive('web', '3.0.0+a', webChart));
  await helm('push', join(world.dir, 'web.tgz'), `oci://${registry.host}/charts`, '--plain-http');

  const { pass, data } = site('oci');
  expect(await pass({ chart: `oci://${registry.host}/charts/web`, version: '3.0.0+a' })).toMatchObject({
    state: 'Ready',
  });
  expect(await data()).toMatchObject({ version: '3.0.0+a' });
});

test("a registry is not given the worker's login", async () => {
  const { host } = new URL(world.web.url);
  const logins: unknown[] = [];
  for (const path of ['/v2/', '/v2/private/manifests/1.0.0'])
    world.web.served.set(path, (reply) => {
      logins.push(reply.req.headers.authorization);
      reply.writeHead(401, { 'www-authenticate': 'Basic realm="charts"' }).end();
    });
  writeFileSync(join(world.dir, 'config.json'), JSON.stringify({ auths: { [host]: { auth: btoa('worker:hush') } } }));
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('DOCKER_CONFIG', world.dir);

  const row = await site('private').pass({ chart: `oci://${host}/private`, version: '1.0.0' });
  expect(row).toMatchObject({ reason: 'LoginNeeded', message: expect.stringContaining(host) });
  expect(new Set(logins)).toEqual(new Set([undefined]));
});

test("helm sees none of the worker's variables, and no file that a schema names", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('HELM_DRIVER', 'configmap');
  vi.stubEnv('HELM_KUBETOKEN', 'not-a-token');
  writeFileSync(join(world.dir, 'schema.json'), '{"required": ["fromTheWorkersDisk"]}');
  const withSchema = (version: string, schema: object) =>
    world.web.chart('web', version, { ...webChart, 'values.schema.json': JSON.stringify(schema) });

  const { pass, history } = site('apart');
  expect((await pass(await withSchema('4.0.0', { required: ['own'] }))).message).toContain("missing property 'own'");
  expect(await pass(await withSchema('4.0.1', { $ref: `file://${world.dir}/schema.json` }))).toMatchObject({
    state: 'Ready',
  });
  expect(await history()).toEqual(['deployed']);
});

test('the row says when helm, or the version, is missing', async () => {
  const { pass } = site('missing');
  expect(await pass({ ...v1, version: '9.9.9' })).toMatchObject({
    reason: 'ChartMissing',
    fix: expect.stringContaining('1.0.0'),
  });
  onTestFinished(() => void vi.unstubAllEnvs());
  mkdirSync(join(world.dir, 'empty'));
  vi.stubEnv('PATH', join(world.dir, 'empty'));
  expect(await pass(v1)).toMatchObject({ state: 'Waiting', reason: 'HelmMissing' });
});

test.for([
  [{ release: '--post-renderer=sh' }, /the release/],
  [{ chart: '-f' }, /the release/],
  [{ repo: undefined, chart: './web' }, /either repo/],
  [{ repo: 'file:///charts' }, /must be an http/],
  [{ repo: 'https://me:hush@charts.invalid' }, /^(?!.*hush).*without a login/],
  [{ version: '^1.0' }, /must be exact/],
  [{ version: undefined }, /needs a version/],
] as const)('%o is refused before anything runs', async ([change, message]) => {
  await expect(site('refused').pass({ ...v1, ...change })).rejects.toThrow(message);
  expect(world.proxy.requests).toEqual([]);
});

/** For the cluster, only a kill between two other requests is another kill. */
const moments = [
  ['install', 'POST', /secrets$/],
  ['install', 'PATCH', /configmaps\/web/],
  ['install', 'PUT', /release.v1.web/],
  ['upgrade', 'PATCH', /services\/web/],
  ['upgrade', 'PUT', /release.v1.web.v1/],
  ['removal', 'DELETE', /services\/web/],
  ['removal', 'DELETE', /release.v1.web/],
] as const;

test.for(moments.map((moment, index) => [...moment, index] as const))(
  'after helm is killed in the %s, at %s %s, the next pass finishes it',
  async ([operation, method, path, index]) => {
    const { pass, data, history } = site(`killed-${index}`);
    if (operation !== 'install') await pass(v1);
    const wanted = operation === 'removal' ? undefined : v2;
    const hold = world.proxy.holdOnce({ method, path });
    const kill = new AbortController();
    const killed = pass(wanted, { signal: kill.signal });
    await hold.reached;
    kill.abort(new Error('killed'));
    await expect(killed).rejects.toThrow('killed');
    hold.release();
    await expect.poll(() => world.proxy.writes().every(({ status }) => status > 0)).toBe(true);

    await pass(wanted);
    expect([(await data())?.version, (await history()).at(-1)]).toEqual(
      wanted ? ['2.0.0', 'deployed'] : [undefined, undefined],
    );
  },
);
