import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { catalogSources } from '../../api/catalog/index.js';
import { configMaps } from '../../api/kubernetes.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { embeddedContext, Kube, loadContext, Stores } from '../../clients/kubernetes/index.js';
import { startCluster, type Cluster } from '../../sandbox/index.js';
import { startRelay } from '../support/relay.js';
import { eventually } from '../support/stack.js';

const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
let cluster: Cluster;
let kube: Kube;

beforeAll(async () => {
  cluster = await startCluster({ dir, tokens: [{ token: 'no-rights', user: 'nobody' }] });
  kube = await Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig });
});
afterAll(async () => {
  await kube?.close();
  await cluster?.stop();
  rmSync(dir, { recursive: true, force: true });
});

const ref = (name: string) => ({ namespace: 'default', name });
const configMap = (name: string, data = {}, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { ...ref(name), labels },
  data,
});

function kubeconfig(user: object, more: object = {}) {
  return JSON.stringify({
    'current-context': 'b',
    contexts: [
      { name: 'a', context: { cluster: 'none' } },
      { name: 'b', context: { cluster: 'c', user: 'u' } },
    ],
    clusters: [
      {
        name: 'c',
        cluster: { server: cluster.url, 'certificate-authority-data': readFileSync(cluster.caFile, 'base64'), ...more },
      },
    ],
    users: [{ name: 'u', user }],
  });
}

async function clientWith(text: string | Buffer) {
  writeFileSync(join(dir, 'other-kubeconfig'), text);
  const client = await Kube.fromEnvironment({ KUBECONFIG: `${join(dir, 'absent')}:${join(dir, 'other-kubeconfig')}` });
  onTestFinished(() => client.close());
  return client;
}

async function throughRelay() {
  const relay = await startRelay(Number(new URL(cluster.url).port));
  onTestFinished(() => relay.stop());
  return {
    relay,
    client: await clientWith(kubeconfig({ token: cluster.token }, { server: `https://127.0.0.1:${relay.port}` })),
  };
}

test('a missing object is undefined, but a kind that is not served is never taken for gone', async () => {
  expect(await kube.get(configMaps, ref('absent'))).toBeUndefined();
  await expect(kube.get(catalogSources, { name: 'a' })).rejects.toMatchObject({
    facts: { kind: 'waiting', reason: 'KindNotServed' },
  });
});

test('a name cannot lead to another path', async () => {
  await expect(kube.get(configMaps, ref('../secrets/a'))).rejects.toMatchObject({ facts: { kind: 'blocked' } });
  expect(await kube.get(configMaps, ref('a?watch=true'))).toBeUndefined();
});

test('refusals are classed by what happens next', async () => {
  const kindOf = (call: Promise<unknown>) => call.catch(({ facts }) => `${facts.kind} ${facts.reason}`);

  expect(await kindOf(kube.apply(configMaps, { ...configMap('a'), dta: {} }))).toBe('blocked Invalid');
  expect(await kindOf((await clientWith(kubeconfig({ token: 'no-rights' }))).list(configMaps))).toBe(
    'waiting Forbidden',
  );
  expect(await kindOf((await clientWith(kubeconfig({ token: 'unknown' }))).list(configMaps))).toBe(
    'fault Unauthorized',
  );
});

test('a list is read to its last page', async () => {
  await forEachAtOnce(Array(520).keys(), 16, (index) =>
    kube.create(configMaps, configMap(`many-${index}`, {}, { many: 'yes' })),
  );

  const listed = await kube.list(configMaps, { labelSelector: 'many=yes', metadataOnly: true });
  expect(new Set(listed.map(({ kind, metadata }) => `${kind} ${metadata.name}`)).size).toBe(520);
});

test('guarded writes that race lose nothing', async () => {
  await kube.apply(configMaps, configMap('counter', { count: '0' }));
  await Promise.all(
    Array.from({ length: 5 }, () =>
      kube.update(configMaps, ref('counter'), (live) => ({ data: { count: String(Number(live.data!.count) + 1) } })),
    ),
  );

  expect((await kube.get(configMaps, ref('counter')))?.data).toEqual({ count: '5' });
});

test('requests share connections, and one on a frozen link ends at its deadline', async () => {
  const { relay, client } = await throughRelay();
  for (let count = 0; count < 20; count++) await client.get(configMaps, ref('absent'));
  expect(relay.openConnections()).toBeLessThanOrEqual(2);

  relay.freeze();
  await expect(client.request({ action: 'ask', path: '/version', timeoutMs: 300 })).rejects.toThrow(
    'no answer in 0.3 s',
  );
});

test('a store outlives reset connections and a restarted API server, and misses no change', async () => {
  const { relay, client } = await throughRelay();
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const store = new Stores(client, { signal: stop.signal, namespaces: ['default', 'kube-public'] }).of(configMaps, {
    labelSelector: 'watched',
  });
  const byText = store.index(({ data }) => [data!.text!]);
  const put = (name: string, text: string) => kube.apply(configMaps, configMap(name, { text }, { watched: 'yes' }));
  const names = () =>
    store
      .list()
      .map(({ metadata }) => metadata.name)
      .sort();
  await put('first', 'é');
  await store.ready;

  relay.resetAll();
  await put('second', 'é'.repeat(200_000));
  await eventually(() => expect(store.get(ref('second'))?.data?.text).toBe('é'.repeat(200_000)));

  relay.freeze();
  await kube.delete(configMaps, ref('first'));
  await put('third', 'é');
  await cluster.restart();
  relay.thaw();
  await eventually(() => expect(names()).toEqual(['second', 'third']));
  expect(byText('é').map(({ metadata }) => metadata.name)).toEqual(['third']);
});

test('a rotated token file is read again', async () => {
  writeFileSync(join(dir, 'token'), 'expired');
  const client = await clientWith(kubeconfig({ tokenFile: 'token' }));
  await expect(client.get(configMaps, ref('absent'))).rejects.toMatchObject({ status: 401 });

  writeFileSync(join(dir, 'token'), `${cluster.token}\n`);
  expect(await client.get(configMaps, ref('absent'))).toBeUndefined();
});

test('an exec plugin supplies the token, also in a kubeconfig saved as UTF-16', async () => {
  const answer = JSON.stringify({
    apiVersion: 'client.authentication.k8s.io/v1',
    kind: 'ExecCredential',
    status: { token: cluster.token },
  });
  const client = await clientWith(
    Buffer.from(`\ufeff${kubeconfig({ exec: { command: 'echo', args: [answer] } })}`, 'utf16le'),
  );

  expect(await client.get(configMaps, ref('absent'))).toBeUndefined();
});

test.for([{ exec: { command: 'true' } }, { tokenFile: 'token' }, { 'client-key': 'key.pem' }])(
  'a kubeconfig from a Secret may not hold %j',
  (user) => {
    expect(() => embeddedContext(Buffer.from(kubeconfig(user)), 'Secret a')).toThrow('names a program or a file');
  },
);

test('without a kubeconfig the error says how to supply one, and a broken one is not quoted', async () => {
  await expect(loadContext({ HOME: dir })).rejects.toThrow(/no kubeconfig.*Set KUBECONFIG/);
  await expect(clientWith('users:\n- user: {token: MARKER\n')).rejects.toThrow(/^(?!.*MARKER).*other-kubeconfig/s);
});
