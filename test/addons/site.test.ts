/** A Site with manifests and no machines, on a real worker. */
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { configMaps, secrets } from '../../api/kubernetes.js';
import { sites } from '../../api/site/index.js';
import { seeded } from '../chaos/random.js';
import { fileOf, ref, secret, siteIn, siteManifest } from '../site/sites.js';
import { hasHelm, NO_HELM } from '../support/chart.js';
import { eventually, startStack, type Stack, type TestWorker } from '../support/stack.js';
import { configMap, crd, object, startWeb, webChart, yamlOf } from './support.js';

let stack: Stack;
let web: Awaited<ReturnType<typeof startWeb>>;
let worker: TestWorker;

beforeAll(async () => {
  [stack, web] = await Promise.all([startStack({ crds: ['site'] }), startWeb()]);
  // Only what slipway and helm do in the Site's cluster passes the proxy.
  await stack.apply(secret('admin', { value: readFileSync(stack.proxy.kubeconfig, 'utf8') }));
  worker = await stack.startWorker('site');
});
afterAll(async () => {
  web?.stop();
  await stack?.stop();
});

const withManifests = (name: string, manifests: object[]) =>
  siteManifest(name, { controlPlane: { kubeconfigSecret: { name: 'admin' } }, manifests });

function childrenOf(parent: number) {
  return execFileSync('ps', ['-A', '-o', 'ppid=,pid=,comm='], { encoding: 'utf8' })
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .flatMap(([ppid, pid, name = '']) => (Number(ppid) === parent ? [{ pid: Number(pid), name }] : []));
}

test('each entry has a row, a dry run lists the changes, and an emptied list is pruned', async () => {
  const site = siteIn(stack, 'rows');
  const first = web.file('a.yaml', yamlOf(object('example.com/v1', 'Widget', 'w'), configMap('old')));
  await stack.apply(withManifests('rows', [{ ...first, prune: true }]));
  expect((await site.until('Waiting')).parts?.at(-1)).toMatchObject({
    id: expect.stringMatching(/url.*a.yaml$/),
    reason: 'KindNotServed',
  });
  await stack.apply(crd('example.com'));
  await site.until('Ready');

  const second = web.file('a.yaml', yamlOf(object('example.com/v1', 'Widget', 'w', { spec: {} }), configMap('new')));
  const input = fileOf(
    configMap('beside', { 'a.yaml': yamlOf(configMap('from-beside')) }),
    withManifests('rows', [{ ...second, prune: true }, { configMap: 'beside' }]),
  );
  const { stdout } = await stack.cli(['apply', '-f', '-', '--dry-run'], { input });
  expect(stdout).toMatch(
    /change Widget default.w\n.*create ConfigMap default.new\n.*create ConfigMap default.from-beside\n.*prune ConfigMap default.old/,
  );
  await stack.apply(configMap('theirs', { whose: 'theirs' }));
  const entries = [{ ...second, sha256: '0'.repeat(64) }, web.file('over.yaml', yamlOf(configMap('theirs', {})))];
  expect(
    await stack.cli(['apply', '-f', '-', '--dry-run'], { input: fileOf(withManifests('rows', entries)) }),
  ).toMatchObject({
    stdout: expect.stringContaining('take over ConfigMap default/theirs'),
    stderr: expect.stringContaining('SHA-256'),
  });

  await stack.apply(withManifests('rows', []));
  await site.until('Ready');
  expect([await stack.kube.get(configMaps, ref('old')), (await site.get())?.status?.manifests]).toEqual([
    undefined,
    [],
  ]);
});

test('a dry run names the entries of a cluster that is not built yet', async () => {
  const site = siteManifest('unbuilt', {
    kubernetesVersion: 'v1.34.3',
    controlPlane: { kubeadm: {} },
    machines: [{ name: 'cp-1', role: 'control-plane', ssh: { address: '192.0.2.1', secret: 'admin' } }],
    manifests: [web.file('later.yaml', yamlOf(configMap('later')))],
  });
  const { stdout, code } = await stack.cli(['apply', '-f', '-', '--dry-run'], { input: fileOf(site) });
  expect([code, stdout]).toEqual([0, expect.stringMatching(/start it with kubeadm.*later.yaml: apply/s)]);
});

test('the schema takes the examples, and refuses an entry with two sources or no checksum', async () => {
  const files = ['flannel', 'calico', 'cilium'].map((name) => readFileSync(`examples/addons/${name}.yaml`, 'utf8'));
  const { stdout, code } = await stack.cli(['apply', '-f', '-', '--dry-run'], {
    input: [...files, fileOf(secret('edge-1-admin', {}), secret('edge-1-ssh', {}))]
      .join('---\n')
      .replaceAll('namespace: sites', 'namespace: default'),
  });
  expect([code, stdout]).toEqual([0, expect.stringMatching(/helm.flannel.*helm.calico.*helm.cilium/s)]);
  await expect(stack.apply(withManifests('bad', [{ configMap: 'a', helm: { chart: 'a' } }]))).rejects.toThrow(/one of/);
  await expect(stack.apply(withManifests('bad', [{ url: web.url }]))).rejects.toThrow(/needs its sha256/);
});

test("a null, which takes one of a chart's defaults away, is kept in the values", async () => {
  const entry = { helm: { chart: 'a', values: { limits: { cpu: null }, probe: null } } };
  const stored = await stack.kube.apply(sites, withManifests('nulls', [entry]), { dryRun: true });
  expect(stored.spec.manifests).toEqual([entry]);
});

test('a release ends deployed or gone whenever the worker or helm is killed, and its Secret stays secret', async ({
  skip,
}) => {
  skip(!hasHelm, NO_HELM);
  const site = siteIn(stack, 'charts');
  const random = seeded(1, 'kills');
  const victims = random.deck(['worker', 'helm']);
  const entry = async (version: string) => ({
    namespace: 'apps',
    prune: true,
    helm: { ...(await web.chart('web', version, webChart)), valuesSecret: { name: 'values' } },
  });
  const values = (text: string) => secret('values', { 'values.yaml': `password: swordfish\n${text}` });
  const statuses = async () =>
    (await stack.kube.list(secrets, { namespace: 'apps', labelSelector: 'owner=helm' })).map(
      ({ metadata }) => metadata.labels?.status,
    );

  async function killDuring(method: string, ...edits: object[]) {
    const path = new RegExp(`/apps/${random.pick(['configmaps', 'secrets', 'services'])}/web`);
    const hold = stack.proxy.holdOnce({ method, path });
    await stack.apply(...edits);
    await hold.reached;
    const [helm] = childrenOf(worker.pid).flatMap(({ pid }) =>
      childrenOf(pid).filter(({ name }) => name.endsWith('helm')),
    );
    const killsWorker = victims() === 'worker';
    if (killsWorker) await worker.kill();
    else process.kill(helm!.pid, 'SIGKILL');
    await eventually(() => expect(() => process.kill(helm!.pid, 0)).toThrow('ESRCH'));
    hold.release();
    if (killsWorker) worker = await stack.startWorker('site');
    await site.until('Ready');
  }

  await killDuring('PATCH', values(''), withManifests('charts', [await entry('1.0.0')]));
  expect(await statuses()).toEqual(['deployed']);
  await killDuring('PATCH', withManifests('charts', [await entry('2.0.0')]));
  expect(await statuses()).toEqual(['superseded', 'failed', 'deployed']);

  await stack.apply(values('port: swordfish'));
  const failed = await site.until('Failed');
  expect(failed).toMatchObject({ reason: 'HelmFailed', message: expect.stringContaining('helm/web@apps') });
  await stack.apply(values('greeting: mended'));
  await site.until('Ready');
  expect((await stack.kube.get(configMaps, { namespace: 'apps', name: 'web' }))?.data).toEqual({
    greeting: 'mended',
    version: '2.0.0',
  });

  await killDuring('DELETE', withManifests('charts', []));
  expect([await statuses(), await stack.kube.list(configMaps, { namespace: 'apps' })]).toEqual([[], []]);
  const everything = JSON.stringify([failed, await site.get(), await stack.everythingRecorded()]);
  expect(everything).not.toMatch(new RegExp(`swordfish|${btoa('swordfish')}`));
}, 400_000);

test('a check that falls due does not cut a slow install short', async () => {
  await worker.kill();
  worker = await stack.startWorker('site', { args: ['--site-check-interval', '1s'] });
  const slow = web.file('slow.yaml', yamlOf(configMap('slow')));
  web.served.set('/slow.yaml', (reply) => void sleep(15_000).then(() => reply.end(yamlOf(configMap('slow')))));

  await stack.apply(withManifests('slow', [slow]));
  await expect.poll(() => stack.kube.get(configMaps, ref('slow'))).toBeDefined();
  expect(web.requests.filter((path) => path === '/slow.yaml')).toHaveLength(1);
});
