/** ConfigMaps and URLs, against a real API server. It has no controllers, so the tests make their writes. */
import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMaps } from '../../api/kubernetes.js';
import { freePort } from '../../sandbox/ports.js';
import { claim, configMap, crd, object, startWorld, yamlOf, type World } from './support.js';

let world: World;
beforeAll(async () => void (world = await startWorld()));
afterAll(() => world?.stop());

const core = '/api/v1/namespaces/default';
const rbac = 'rbac.authorization.k8s.io/v1';
const admission = 'admissionregistration.k8s.io/v1';

/** Stores a file, and gives the entry that names it. */
async function stored(name: string, content: object[] | Buffer, options = {}) {
  const bytes = Array.isArray(content) ? Buffer.from(yamlOf(...content)) : content;
  const binaryData = { 'addon.yaml.gz': bytes.toString('base64') };
  await world.kube.apply(configMaps, object('v1', 'ConfigMap', { namespace: 'default', name }, { binaryData }));
  return { configMap: name, ...options };
}

async function states(...given: Parameters<World['pass']>) {
  return (await world.pass(...given)).rows.map(({ state }) => state);
}

async function expectQuiet(...given: Parameters<World['pass']>) {
  expect((await world.pass(...given)).changes).toEqual([]);
  expect(world.proxy.writes()).toEqual([]);
}

const container = { name: 'a', image: 'a:1', ports: [{ containerPort: 80 }], resources: { limits: { cpu: 0.5 } } };
const deployment = (name: string, image = 'a:1') =>
  object('apps/v1', 'Deployment', name, {
    spec: {
      replicas: 1,
      selector: { matchLabels: { name } },
      template: { metadata: { labels: { name } }, spec: { hostNetwork: false, containers: [{ ...container, image }] } },
    },
  });
const job = (name: string, spec = {}) =>
  object('batch/v1', 'Job', name, {
    spec: { ...spec, template: { spec: { restartPolicy: 'Never', containers: [container] } } },
  });
const webhook = (name: string, clientConfig: object, failurePolicy = 'Fail') =>
  object(admission, 'ValidatingWebhookConfiguration', name, {
    webhooks: [
      {
        name: 'check.example.com',
        clientConfig,
        failurePolicy,
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
        objectSelector: { matchLabels: { checked: name } },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] }],
      },
    ],
  });

describe('what has to wait', () => {
  test('a custom resource before its operator holds up nothing, and goes in once its kind exists', async () => {
    const addons = [
      await stored('early', [object('early.example.com/v1', 'Widget', 'w'), deployment('operator')], { prune: true }),
      await stored('later', [configMap('after-widget')]),
    ];
    expect((await world.pass('early', addons)).rows).toMatchObject([
      { state: 'Waiting', reason: 'KindNotServed', message: expect.stringMatching(/^Widget \S*w: .*no kind Widget/) },
      { state: 'Ready' },
    ]);
    expect(await world.get('/apis/apps/v1/namespaces/default/deployments/operator')).toBeDefined();

    await world.pass('operator', [await stored('crd', [crd('early.example.com', 'Cluster')])]);
    expect(await states('early', addons)).toEqual(['Ready', 'Ready']);
    expect(await world.get('/apis/early.example.com/v1/widgets/w')).toBeDefined();
    await expectQuiet('early', addons);
  });

  test('a CRD and a namespace may come after what needs them', async () => {
    const widget = object('late.example.com/v1', 'Widget', { namespace: 'late', name: 'w' });
    const file = [widget, crd('late.example.com'), object('v1', 'Namespace', 'late')];
    expect(await states('late', [await stored('late', file)])).toEqual(['Ready']);
  });

  test('a missing namespace and a silent webhook are named in the row', async () => {
    const hook = await stored('hook', [webhook('silent', { url: `https://127.0.0.1:${await freePort()}` })]);
    await world.pass('hook', [hook]);
    const probe = configMap({ namespace: 'default', name: 'checked', labels: { checked: 'silent' } });
    await expect.poll(() => world.kube.create(configMaps, probe, { dryRun: true }).catch(String)).toMatch(/webhook/);

    const file = [probe, configMap({ namespace: 'absent', name: 'lost' }), configMap('unhindered')];
    expect((await world.pass('hook', [hook, await stored('checked-file', file)])).rows[1]).toMatchObject({
      state: 'Waiting',
      reason: 'WebhookNotReady',
      message: expect.stringContaining('ConfigMap default/checked (also ConfigMap absent/lost)'),
    });
    expect(await world.get(`${core}/configmaps/unhindered`)).toBeDefined();
  });

  test('wait holds the next entry until the rollout has ended', async () => {
    const addons = [
      await stored('slow', [deployment('slow')], { wait: true }),
      await stored('next', [configMap('held')]),
    ];
    const status = '/apis/apps/v1/namespaces/default/deployments/slow/status';
    expect(await states('slow', addons)).toEqual(['Waiting', 'Pending']);
    await world.edit(status, { status: { observedGeneration: 1, replicas: 1, updatedReplicas: 1 } });
    expect((await world.pass('slow', addons)).rows[0]?.message).toBe(
      'Deployment default/slow: 0 of 1 pods are available',
    );
    expect(await world.get(`${core}/configmaps/held`)).toBeUndefined();

    await world.edit(status, { status: { readyReplicas: 1, availableReplicas: 1 } });
    expect(await states('slow', addons)).toEqual(['Ready', 'Ready']);
  });

  test('an invalid object fails its row with its line, and the others are applied', async () => {
    const file = [object('v1', 'ConfigMap', 'typo', { dta: {} }), configMap('beside-typo')];
    expect((await world.pass('typo', [await stored('typos', file)])).rows).toMatchObject([
      { state: 'Failed', reason: 'InvalidInput', message: expect.stringMatching(/addon.yaml.gz:1: .*dta/) },
    ]);
    expect(await world.get(`${core}/configmaps/beside-typo`)).toBeDefined();
  });
});

describe('sources', () => {
  test('a gzipped manifest of more than 1 MiB is applied', async () => {
    const file = yamlOf(...[1, 2, 3].map((each) => configMap(`big-${each}`, { text: 'a'.repeat(400_000) })));
    expect(await states('big', [await stored('big', gzipSync(file))])).toEqual(['Ready']);
    expect((await world.get(`${core}/configmaps/big-3`)).data.text).toHaveLength(400_000);
  });

  test('an empty namespace is the default one, or none', async () => {
    const file = [
      configMap({ namespace: '', name: 'blank' }),
      configMap({ namespace: null, name: 'null' }),
      object(rbac, 'ClusterRole', { namespace: '', name: 'blank' }),
    ];
    expect((await world.pass('blank', [await stored('blanks', file)])).changes.toSorted()).toEqual([
      'configMap/blanks: create ClusterRole blank',
      'configMap/blanks: create ConfigMap default/blank',
      'configMap/blanks: create ConfigMap default/null',
    ]);
  });

  test("a URL is followed, read as Windows saves it, put into the entry's new namespace, and fetched once", async () => {
    const text = `\uFEFF---\n${yamlOf(configMap('fetched'))}---\n`.replaceAll('\n', '\r\n');
    const { url, sha256 } = world.web.file('windows.yaml', text);
    world.web.served.set('/latest?token=hush', (reply) => reply.writeHead(302, { location: url }).end());
    const addons = [{ url: `${world.web.url}/latest?token=hush`, sha256: sha256.toUpperCase(), namespace: 'fresh' }];

    expect(JSON.stringify(await world.pass('url', addons))).not.toContain('hush');
    expect(await world.get('/api/v1/namespaces/fresh/configmaps/fetched')).toBeDefined();
    await expectQuiet('url', addons);
    expect(world.web.requests.filter((path) => path === '/windows.yaml')).toHaveLength(1);
  });

  const good = yamlOf(configMap('refused'));
  const bomb = () => Buffer.concat([gzipSync(good), ...Array(800).fill(gzipSync(Buffer.alloc(2 ** 20, '#')))]);
  const streamed = (name: string, handle: (reply: any) => void) => {
    world.web.served.set(`/${name}`, handle);
    return { url: `${world.web.url}/${name}`, sha256: 'a'.repeat(64) };
  };
  const endless = (reply: any) => {
    const more = () => reply.write(Buffer.alloc(2 ** 20, '#'));
    reply.on('drain', more).write(good);
    more();
  };

  test.for([
    ['a wrong checksum', () => ({ ...world.web.file('wrong', good), sha256: 'a'.repeat(64) }), /wrong does not have/],
    [
      'an oversized download',
      () => streamed('huge', (reply) => reply.writeHead(200, { 'content-length': 2 ** 30 }).write(good)),
      /huge is past the limit of 32 MiB/,
    ],
    ['an endless download', () => streamed('endless', endless), /endless is past the limit of 32 MiB/],
    ['a gzip bomb at a URL', () => world.web.file('bomb', bomb()), /bomb, unpacked, is past the limit/],
    [
      'a gzip bomb in a ConfigMap',
      () => stored('bomb', bomb().subarray(0, 700_000)),
      /addon.yaml.gz, unpacked, is past/,
    ],
    ['a cut gzip file', () => stored('cut', gzipSync(randomBytes(99)).subarray(0, 50)), /damaged gzip/],
    [
      'an endless chart index',
      () => (streamed('r/index.yaml', endless), { helm: { repo: `${world.web.url}/r`, chart: 'a', version: '1' } }),
      /index.yaml is past the limit/,
    ],
  ] as const)('%s is refused by name, with nothing applied', async ([, entry, message]) => {
    const { rows } = await world.pass('refused', [await entry()]);
    expect(rows).toMatchObject([{ state: 'Failed', message: expect.stringMatching(message) }]);
    expect(world.proxy.writes()).toEqual([]);
  });
});

describe('a check', () => {
  test('repairs what was edited or deleted, and nothing else', async () => {
    const file = [
      deployment('drifts'),
      configMap('deleted'),
      configMap('untouched', { a: '1' }),
      object('v1', 'Secret', 'drifts', { stringData: { a: 'right' } }),
      crd('drift.example.com'),
      object('drift.example.com/v1', 'Widget', 'w', { spec: { size: { least: 1 }, tags: ['a'] } }),
    ];
    const addons = [await stored('drift', file)];
    await world.pass('drift', addons);
    await expectQuiet('drift', addons);

    await world.run('kubectl', 'set', 'image', 'deployment/drifts', 'a=a:2');
    await world.remove(`${core}/configmaps/deleted`);
    await world.edit(`${core}/secrets/drifts`, { stringData: { a: 'wrong' } });
    await world.edit('/apis/drift.example.com/v1/namespaces/default/widgets/w', { spec: { size: { least: null } } });
    await world.edit(`${core}/configmaps/untouched`, { data: { b: '2' } });
    expect((await world.pass('drift', addons)).changes.map((line) => line.split(': ')[1]).toSorted()).toEqual([
      'change Deployment default/drifts',
      'change Secret default/drifts',
      'change Widget default/w',
      'create ConfigMap default/deleted',
    ]);
    expect(atob((await world.get(`${core}/secrets/drifts`)).data.a)).toBe('right');
    await expectQuiet('drift', addons);
  });

  test('leaves aggregated rules, an injected CA, a closed webhook, a filled Secret and autoscaled replicas', async () => {
    const aggregationRule = { clusterRoleSelectors: [{ matchLabels: { part: 'yes' } }] };
    const others = [
      object(rbac, 'ClusterRole', 'aggregated', { aggregationRule, rules: [] }),
      webhook('injected', { url: 'https://127.0.0.1:1', caBundle: 'Cg==' }, 'Ignore'),
      object('v1', 'Secret', 'filled', { data: { 'tls.crt': '' } }),
      configMap({ name: 'seed', annotations: { 'slipway.dev/repair': 'false' } }, { a: '1' }),
    ];
    const addons = [await stored('controlled', [...others, deployment('scaled')])];
    const scaled = '/apis/apps/v1/namespaces/default/deployments/scaled';
    await world.pass('controlled', addons);
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    await world.edit(`/apis/${rbac}/clusterroles/aggregated`, { rules }, 'clusterrole-aggregation-controller');
    const { webhooks } = webhook('injected', { url: 'https://127.0.0.1:1', caBundle: btoa('a CA') }) as any;
    await world.edit(`/apis/${admission}/validatingwebhookconfigurations/injected`, { webhooks }, 'cainjector');
    await world.edit(`${core}/secrets/filled`, { data: { 'tls.crt': btoa('a certificate') } }, 'controller');
    await world.edit(`${core}/configmaps/seed`, { data: { a: '2' } });
    await world.edit(`${scaled}/scale`, { spec: { replicas: 5 } }, 'kube-controller-manager');
    await expectQuiet('controlled', addons);

    await stored('controlled', [...others, deployment('scaled', 'a:2')]);
    await world.pass('controlled', addons);
    expect((await world.get(scaled)).spec).toMatchObject({
      replicas: 5,
      template: { spec: { containers: [{ image: 'a:2' }] } },
    });
    await world.edit(`${scaled}/scale`, { spec: { replicas: 0 } }, 'kubectl');
    await world.pass('controlled', addons);
    expect((await world.get(scaled)).spec.replicas).toBe(1);
  });

  test('does not run a Job again that has cleaned itself up, unless it changes', async () => {
    const addons = [await stored('jobs', [job('once', { ttlSecondsAfterFinished: 0 })])];
    await world.pass('jobs', addons);
    await world.remove('/apis/batch/v1/namespaces/default/jobs/once');
    await expectQuiet('jobs', addons);

    await stored('jobs', [job('once', { ttlSecondsAfterFinished: 1 })]);
    expect((await world.pass('jobs', addons)).changes).toEqual(['configMap/jobs: create Job default/once']);
  });

  test('keeps to the later of two manifests for one object', async () => {
    const addons = [
      await stored('base', [configMap('twice', { a: '1' })]),
      await stored('over', [configMap('twice', { a: '2' })]),
    ];
    await world.pass('twice', addons);
    await expectQuiet('twice', addons);
    expect((await world.get(`${core}/configmaps/twice`)).data).toEqual({ a: '2' });
  });
});

describe('pruning', () => {
  test('removes what the Site made, but no namespace, CRD or claim that does not opt in; a dry run says the same', async () => {
    await world.kube.create(configMaps, configMap({ namespace: 'default', name: 'found' }));
    const file = [
      ...['stays', 'leaves', 'found', 'replaced', 'moves'].map((name) => configMap(name)),
      configMap({ name: 'opted-out', annotations: { 'slipway.dev/prune': 'false' } }),
      object('v1', 'Namespace', 'precious'),
      crd('precious.example.com'),
      claim('precious'),
      claim({ name: 'opted-in', annotations: { 'slipway.dev/prune': 'true' } }),
    ];
    await world.pass('prune', [await stored('pruned', file, { prune: true })]);
    await world.remove(`${core}/configmaps/replaced`);
    await world.kube.create(configMaps, configMap({ namespace: 'default', name: 'replaced' }));

    const addons = [
      await stored('pruned', [configMap('stays', { a: '1' }), configMap('comes')], { prune: true }),
      await stored('unpruned', [configMap('moves')]),
    ];
    const changes = [
      'configMap/pruned: change ConfigMap default/stays',
      'configMap/pruned: create ConfigMap default/comes',
      'configMap/pruned: prune PersistentVolumeClaim default/opted-in',
      'configMap/pruned: prune ConfigMap default/leaves',
    ];
    expect((await world.pass('prune', addons, { dryRun: true })).changes).toEqual(changes);
    expect(world.proxy.writes()).toEqual([]);
    expect((await world.pass('prune', addons)).changes).toEqual(changes);
    const deleted = () =>
      world.proxy.writes().flatMap(({ method, path }) => (method === 'DELETE' ? path.split('/').at(-1) : []));
    expect(deleted()).toEqual(['opted-in', 'leaves']);

    expect(await states('prune', [])).toEqual([]);
    expect(new Set(deleted())).toEqual(new Set(['comes', 'stays']));
    await expectQuiet('prune', []);
  });

  test("takes a new URL for the old one's successor, and removes nothing while that cannot be read", async () => {
    const release = (version: string) => ({
      ...world.web.file(version, yamlOf(configMap('kept'), configMap(version))),
      prune: true,
    });
    await world.pass('urls', [release('v1')]);
    expect(await states('urls', [{ ...release('v2'), sha256: 'a'.repeat(64) }])).toEqual(['Failed', 'Pending']);
    expect(world.proxy.writes()).toEqual([]);

    expect((await world.pass('urls', [release('v2')])).changes.map((line) => line.split(': ')[1])).toEqual([
      'create ConfigMap default/v2',
      'prune ConfigMap default/v1',
    ]);
  });

  test('removes nothing for a file that has become empty', async () => {
    await world.pass('emptied', [await stored('emptied', [configMap('vital')], { prune: true })]);
    const { rows } = await world.pass('emptied', [await stored('emptied', Buffer.from('---\n'), { prune: true })]);
    expect(rows).toMatchObject([{ state: 'Failed', message: expect.stringContaining('holds no object') }]);
    expect(world.proxy.writes()).toEqual([]);
  });

  test('refuses more than its inventory holds, with nothing applied', async () => {
    const file = Array.from({ length: 2500 }, (_, index) => configMap(`${'a'.repeat(200)}-${index}`));
    const addons = [{ ...world.web.file('many', yamlOf(...file)), prune: true }];
    await expect(world.pass('many', addons)).rejects.toThrow(/past the limit of 1 MB/);
    expect(world.proxy.writes()).toEqual([]);
  });

  test('knows an object whose creation was never answered', async () => {
    const lost = world.proxy.dropReplyOnce({ method: 'PATCH', path: /configmaps\/unanswered/ });
    const addons = [await stored('lossy', [configMap('unanswered')], { prune: true })];
    await expect(world.pass('lossy', addons)).rejects.toThrow(/unreachable/);
    expect(lost.fired).toBe(true);
    expect((await world.pass('lossy', [])).changes).toEqual(['configMap/lossy: prune ConfigMap default/unanswered']);
  });
});
