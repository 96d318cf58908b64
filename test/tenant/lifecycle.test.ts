import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { kinds } from '../../activities/tenant/objects/wanted.js';
import { planTenant, repairTenant } from '../../activities/tenant/repair.js';
import type { TenantDescription } from '../../activities/tenant/source.js';
import { tenantControlPlanes } from '../../api/tenant/kamaji.js';
import { Kube } from '../../clients/kubernetes/index.js';
import { parseYaml, toYaml } from '../../clients/yaml.js';
import { startCluster, type Cluster } from '../../sandbox/index.js';
import { freePort } from '../../sandbox/ports.js';
import { startApiProxy, type ApiProxy } from '../support/api-proxy.js';
import { recordHistory } from '../support/histories.js';
import { startRelay } from '../support/relay.js';
import { eventually, startStack, type Stack, type TestWorker } from '../support/stack.js';
import { hasUpstream, upstream } from '../support/upstream.js';
import {
  addPlane,
  BOTH_ADDONS,
  DUAL_STACK,
  kubeconfigLike,
  kubeconfigSecret,
  locate,
  objectsIn,
  OWNED,
  wipe,
  type PlaneOptions,
} from './support.js';

const CLUSTER_INFO = 'ConfigMap kube-public/cluster-info';
const COREFILE = 'ConfigMap kube-system/coredns';
const COREDNS = 'Deployment kube-system/coredns';
const DNS_SERVICE = 'Service kube-system/kube-dns';
const { signal } = new AbortController();

let stack: Stack;
let cluster: Cluster;
let proxy: ApiProxy;
let tenant: Kube;
let worker: TestWorker;

beforeAll(async () => {
  const crds = hasUpstream
    ? { crdFiles: [upstream('tenant/kamaji.clastix.io_tenantcontrolplanes.yaml.gz')] }
    : { crds: ['tenant'] };
  stack = await startStack(crds);
  [cluster, worker] = await Promise.all([
    startCluster({ dir: join(stack.dir, 'tenant'), flags: DUAL_STACK }),
    startWorker(),
  ]);
  proxy = await startApiProxy(cluster);
  tenant = await Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig });
});
afterAll(async () => {
  await Promise.all([tenant?.close(), proxy?.stop(), cluster?.stop()]);
  await stack?.stop();
});

// Drift checks that come by themselves would repair things behind the tests' backs.
const startWorker = (interval = '3650d') =>
  stack.startWorker('tenant', { viaProxy: true, args: ['--tenant-drift-interval', interval] });
const get = (name: string): Promise<any> => tenant.get(...locate(name));
const edit = (name: string, patch: object) => tenant.patch(...locate(name), patch, { manager: 'somebody' });
const refTo = (name: string) => ({ namespace: 'default', name });
const plane = (name: string): Promise<any> => stack.kube.get(tenantControlPlanes, refTo(name));
const sync = async (id: string): Promise<any> => (await stack.slipway.sync(id)).result();
const add = (name: string, options: PlaneOptions = {}) =>
  addPlane(stack, name, { kubeconfig: readFileSync(proxy.kubeconfig), ...options });

/** Removes every TenantControlPlane, and makes the tenant bare. */
async function startAfresh() {
  for (const { metadata } of await stack.kube.list(tenantControlPlanes)) {
    await stack.kube.delete(tenantControlPlanes, metadata);
    await stack.slipway.execute('configureTenant', refTo(metadata.name));
  }
  await wipe(tenant);
}

describe('a control plane that is given by a kubeconfig', () => {
  const described = (more: Partial<TenantDescription> = {}): TenantDescription => ({
    name: 'harbour',
    kubeconfig: { bytes: readFileSync(proxy.kubeconfig), origin: 'of the test' },
    addons: BOTH_ADDONS,
    ...more,
  });
  const pass = async (more?: Partial<TenantDescription>) => (await repairTenant(described(more), signal)).repairs;
  const contents = async () =>
    Object.entries(await objectsIn(tenant)).map(([name, { metadata, status: _status, ...rest }]) => ({
      name,
      labels: metadata.labels,
      ...rest,
    }));

  test('takes its version from the API server, and its endpoint from the kubeconfig', async () => {
    const { gitVersion } = await tenant.request<any>({ action: 'ask', path: '/version' });

    expect(await pass()).toHaveLength(28);
    expect((await repairTenant(described(), signal)).facts).toMatchObject({
      version: gitVersion,
      endpoint: new URL(proxy.url).host,
      ownedFully: true,
    });
  });

  test('gets back any one object that is deleted, and nothing else is written', async () => {
    const before = await contents();
    for (const { name } of before) {
      await tenant.delete(...locate(name));
      proxy.clear();
      expect(await pass()).toEqual([{ action: 'create', object: name }]);
      expect(proxy.writes()).toHaveLength(1);
    }
    expect(await contents()).toEqual(before);
  });

  test('gets back any one object that is edited', async () => {
    const before = await contents();
    const editOf = ({ kind, data, subjects, rules, spec }: any) => {
      if (data) return { data: { [Object.keys(data)[0]!]: 'edited: [' } };
      if (subjects) return { subjects: [...subjects, { kind: 'User', name: 'stranger' }] };
      if (rules) return { rules: [{ ...rules[0], verbs: ['*'] }] };
      if (kind === 'Service') return { spec: { selector: { extra: 'label' } } };
      if (!spec) return { metadata: { labels: { 'slipway.dev/addon': null } } };
      return {
        spec: { template: { spec: { containers: [{ ...spec.template.spec.containers[0], image: 'other' }] } } },
      };
    };
    for (const object of before) {
      await edit(object.name, editOf(object));
      expect(await pass()).toEqual([{ action: 'update', object: object.name, fields: [expect.any(String)] }]);
    }
    expect(await contents()).toEqual(before);
  });

  test('gets back what an apply alone cannot repair', async () => {
    const before = await contents();
    const binding = 'ClusterRoleBinding kubeadm:cluster-admins';
    const { apiVersion, kind, roleRef, subjects } = await get(binding);
    await tenant.delete(...locate(binding));
    await tenant.create(kinds.clusterRoleBinding, {
      apiVersion,
      kind,
      metadata: locate(binding)[1],
      subjects,
      roleRef: { ...roleRef, name: 'view' },
    });
    await edit('ConfigMap kube-system/kubelet-config', { immutable: true, data: { kubelet: '{}' } });
    await edit(DNS_SERVICE, { spec: { ports: [{ name: 'dns', port: 5353, protocol: 'UDP' }] } });
    const [container] = (await get(COREDNS)).spec.template.spec.containers;
    await edit(COREDNS, {
      spec: {
        strategy: { type: 'Recreate', rollingUpdate: null },
        template: { spec: { containers: [{ ...container, readinessProbe: { tcpSocket: { port: 53 } } }] } },
      },
    });

    expect((await pass()).map(({ action }) => action)).toEqual(['replace', 'replace', 'update', 'update']);
    expect(await contents()).toEqual(before);
  });

  test('keeps signatures, foreign labels and variables, and the scale of CoreDNS', async () => {
    const metadata = { labels: { team: 'harbour' } };
    const [container] = (await get(COREDNS)).spec.template.spec.containers;
    const env = [{ name: 'GOMAXPROCS', value: '1' }];
    await edit(CLUSTER_INFO, { metadata, data: { 'jws-kubeconfig-abcdef': 'signature' } });
    await edit(COREDNS, {
      metadata,
      spec: { replicas: 5, template: { spec: { containers: [{ ...container, env }] } } },
    });
    const { kubelet } = (await get('ConfigMap kube-system/kubelet-config')).data;
    await edit('ConfigMap kube-system/kubelet-config', {
      data: { kubelet: JSON.stringify(parseYaml(kubelet, 'kubelet')) },
    });
    expect(await pass()).toEqual([]);

    await pass({ endpoint: 'api.harbour.example', addons: { ...BOTH_ADDONS, coreDNS: { imageTag: 'v1.13.0' } } });

    const [info, { metadata: after, spec }] = [await get(CLUSTER_INFO), await get(COREDNS)];
    expect(info).toMatchObject({ metadata, data: { 'jws-kubeconfig-abcdef': 'signature' } });
    expect(info.data.kubeconfig).toContain(`https://api.harbour.example:${new URL(proxy.url).port}`);
    expect(after).toMatchObject(metadata);
    expect(spec.replicas).toBe(5);
    expect(spec.template.spec.containers).toMatchObject([{ env, image: 'registry.k8s.io/coredns/coredns:v1.13.0' }]);
  });

  test('has its Corefile put back, kept or supplied, as asked', async () => {
    const withCoreDns = (coreDNS: object) => ({ addons: { ...BOTH_ADDONS, coreDNS } });
    await edit(COREFILE, { data: { Corefile: '.:53 {\n    whoami\n}\n' } });

    await pass(withCoreDns({ keepCorefile: true }));
    expect((await get(COREFILE)).data.Corefile).toContain('whoami');
    expect(await planTenant(described(), signal)).toEqual(
      expect.arrayContaining([`update ${COREFILE}`, '    -     whoami', '    +     errors']),
    );
    await pass(withCoreDns({ corefile: 'supplied' }));
    expect((await get(COREFILE)).data.Corefile).toBe('supplied');
    await pass();
    expect((await get(COREFILE)).data.Corefile).toContain('loadbalance');
  });

  test('can become dual stack, but is told that the DNS address cannot change', async () => {
    await pass({ serviceCidrs: ['10.96.0.0/16', 'fd00:96::/108'] });
    expect((await get(DNS_SERVICE)).spec.clusterIPs).toEqual(['10.96.0.10', 'fd00:96::a']);
    await pass();
    expect((await get(DNS_SERVICE)).spec.clusterIPs).toEqual(['10.96.0.10']);

    await tenant.delete(...locate(COREFILE));
    proxy.clear();
    for (const [change, address] of [
      [{ dnsServiceIPs: ['10.96.0.53'] }, '10.96.0.53'],
      [{ serviceCidrs: ['10.97.0.0/16'] }, '10.97.0.10'],
    ] as [Partial<TenantDescription>, string][]) {
      const facts = {
        kind: 'blocked',
        message: `${DNS_SERVICE} has the address 10.96.0.10, but kubelets would be told ${address}`,
        fix: expect.stringMatching(/Revert the Service range or dnsServiceIPs.*Only if the API server's own/),
      };
      await expect(pass(change)).rejects.toMatchObject({ facts });
      await expect(planTenant(described(change), signal)).rejects.toMatchObject({ facts });
    }
    expect(proxy.writes()).toEqual([]);
    expect(await pass()).toEqual([{ action: 'create', object: COREFILE }]);
  });

  test('names a dial address that is closed', async () => {
    const dialAddress = `127.0.0.1:${await freePort()}`;

    await expect(pass({ dialAddress, kamaji: { address: '192.0.2.10:6443' } })).rejects.toMatchObject({
      facts: {
        kind: 'fault',
        reason: 'KubernetesUnreachable',
        fix: expect.stringContaining(`dial address ${dialAddress} (annotation slipway.dev/dial-address)`),
      },
    });
  });

  test("loses an add-on that is switched off, but not a user's own under the same names", async () => {
    await edit(COREFILE, { metadata: { labels: { 'slipway.dev/addon': null } } });

    const repairs = await pass({ addons: { kubeProxy: {} } });

    expect(repairs.filter(({ action }) => action === 'delete')).toHaveLength(5);
    expect(Object.keys(await objectsIn(tenant)).filter((name) => /dns/.test(name))).toEqual([COREFILE]);
    expect(await pass({ addons: { kubeProxy: {} } })).toEqual([]);
  });

  test('keeps what a wrong binding owns when that is made again', async () => {
    const binding = 'ClusterRoleBinding kubeadm:node-proxier';
    const { apiVersion, kind, roleRef } = await get(binding);
    await tenant.delete(...locate(binding));
    const { metadata } = await tenant.create(kinds.clusterRoleBinding, {
      apiVersion,
      kind,
      metadata: locate(binding)[1],
      roleRef: { ...roleRef, name: 'view' },
    });
    await edit('DaemonSet kube-system/kube-proxy', {
      metadata: { ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }] },
    });

    // No garbage collector runs here, so the binding stays until the test lets it go.
    await expect(pass()).rejects.toMatchObject({ facts: { kind: 'waiting', reason: 'BeingDeleted' } });
    expect((await get(binding)).metadata.finalizers).toEqual(['orphan']);
    await edit(binding, { metadata: { finalizers: null } });

    expect(await pass()).toEqual([{ action: 'create', object: binding }]);
  });
});

describe('a TenantControlPlane', () => {
  const id = 'tenant/default/harbour';

  test('waits for Kamaji, and is finished even if the worker is killed and a reply is lost', async () => {
    await startAfresh();
    await add('harbour', { state: 'Provisioning', spec: { addons: BOTH_ADDONS } });
    await eventually(async () => expect((await stack.slipway.status(id)).message).toContain('is Provisioning'));
    expect(await objectsIn(tenant)).toEqual({});

    const lost = proxy.dropReplyOnce({ method: 'PATCH', path: /cluster-info/ });
    const held = proxy.holdOnce({ method: 'PATCH', path: /deployments/ });
    await add('harbour', { spec: { addons: BOTH_ADDONS } });
    await held.reached;
    await recordHistory(stack.client, 'tenant-midway', id);
    await worker.kill();
    held.release();
    worker = await startWorker();

    expect((await stack.untilState(id, 'Ready')).message).toBe(
      'Nodes can join Kubernetes v1.34.3 at 192.0.2.10:6443; add-ons: coreDNS, kubeProxy',
    );
    expect(lost.fired).toBe(true);
    expect(Object.keys(await objectsIn(tenant))).toHaveLength(28);
  });

  test("gets Kamaji's status fields", async () => {
    const checksum = createHash('md5')
      .update((await get(CLUSTER_INFO)).data.kubeconfig)
      .digest('hex');
    const lastUpdate = expect.stringMatching(/Z$/);

    expect((await plane('harbour')).status).toMatchObject({
      kubeadmPhase: { bootstrapToken: { checksum, lastUpdate } },
      addons: { coreDNS: { enabled: true, lastUpdate }, kubeProxy: { enabled: true, lastUpdate } },
    });
  });

  test('has nothing written to it or its tenant by a pass that finds no drift', async () => {
    proxy.clear();
    stack.proxy.clear();

    expect(await sync(id)).toMatchObject({ state: 'Ready', repaired: [] });
    expect(proxy.requests.length).toBeGreaterThan(28);
    expect([...proxy.writes(), ...stack.writes()]).toEqual([]);
  });

  test('shows drift with --dry-run, and lists it once repaired, although the checksum matches', async () => {
    await tenant.delete(...locate('ClusterRole kubeadm:get-nodes'));
    await edit(COREDNS, { spec: { template: { spec: { dnsPolicy: 'ClusterFirst' } } } });
    proxy.clear();

    expect((await stack.cli(['sync', id, '--dry-run'])).stdout).toBe(
      `create ClusterRole kubeadm:get-nodes\nupdate ${COREDNS}\n  spec.template.spec.dnsPolicy: "ClusterFirst" -> "Default"\n`,
    );
    expect(proxy.writes()).toEqual([]);
    expect((await sync(id)).repaired).toEqual([
      { action: 'create', object: 'ClusterRole kubeadm:get-nodes' },
      { action: 'update', object: COREDNS, fields: ['spec.template.spec.dnsPolicy'] },
    ]);
    await recordHistory(stack.client, 'tenant-repaired', id);
  });

  test('is left alone while Kamaji has it paused, and follows its spec afterwards', async () => {
    const pause = (value: string | null, spec = {}) =>
      stack.kube.patch(tenantControlPlanes, refTo('harbour'), {
        metadata: { annotations: { 'kamaji.clastix.io/paused': value } },
        spec,
      });
    await pause('', { addons: { kubeProxy: null } });
    proxy.clear();
    await stack.slipway.start('configureTenant', refTo('harbour'));
    await eventually(async () =>
      expect((await stack.slipway.latestRun(id))?.problem?.message).toContain('paused in Kamaji'),
    );
    expect(proxy.requests).toEqual([]);

    await pause(null);
    await stack.untilState(id, 'Ready');

    expect(await get('DaemonSet kube-system/kube-proxy')).toBeUndefined();
    expect((await plane('harbour')).status.addons).toMatchObject({
      coreDNS: { enabled: true },
      kubeProxy: { enabled: false },
    });
  });

  test('is checked for drift by a Schedule, and its tenant is left as it is when it is deleted', async () => {
    await worker.kill();
    worker = await startWorker('2s');
    await tenant.delete(...locate(CLUSTER_INFO));
    await expect.poll(() => get(CLUSTER_INFO)).toBeDefined();
    expect((await stack.client.schedule.getHandle(id).describe()).spec.intervals).toMatchObject([{ every: 2000 }]);

    await stack.kube.delete(tenantControlPlanes, refTo('harbour'));

    await expect.poll(() => stack.slipway.execute('configureTenant', refTo('harbour'))).toEqual({ state: 'Deleted' });
    await eventually(() => expect(stack.client.schedule.getHandle(id).describe()).rejects.toThrow(/not found/i));
    expect(Object.keys(await objectsIn(tenant))).toHaveLength(22);
    await worker.kill();
    worker = await startWorker();
  });

  test('without own-phases does not compete with Kamaji', async () => {
    await startAfresh();
    const authority = readFileSync(cluster.caFile).toString('base64');
    const kubeconfig = toYaml({
      preferences: {},
      clusters: [{ name: '', cluster: { server: proxy.url, 'certificate-authority-data': authority } }],
    });
    const kamajis = {
      'ConfigMap kube-system/kubelet-config': { kubelet: 'maxPods: 1' },
      [CLUSTER_INFO]: { kubeconfig },
      [COREFILE]: { Corefile: 'theirs' },
    };
    for (const [name, data] of Object.entries(kamajis)) {
      await tenant.create(kinds.configMap, { apiVersion: 'v1', kind: 'ConfigMap', metadata: locate(name)[1], data });
    }
    const annotations = { 'slipway.dev/addons': '{coreDNS: {}, kubeProxy: {}}' };
    const beside = await add('beside', { annotations, spec: { addons: { coreDNS: {} } } });

    expect((await stack.untilState(beside, 'Ready')).message).toContain(
      'add-ons: kubeProxy; Kamaji runs its own phases',
    );
    const objects = await objectsIn(tenant);
    for (const [name, data] of Object.entries(kamajis)) expect(objects[name].data).toEqual(data);
    expect(Object.keys(objects)).toHaveLength(16 + 6 + 1);
    expect(JSON.stringify(objects)).not.toContain('kamaji.clastix.io');
    expect(Object.keys((await plane('beside')).status)).toEqual([
      'controlPlaneEndpoint',
      'kubeconfig',
      'kubernetesResources',
    ]);

    await edit(CLUSTER_INFO, { data: { kubeconfig: kubeconfig.replace(proxy.url, 'https://192.0.2.99') } });
    expect((await sync(beside)).repaired).toMatchObject([{ action: 'update', object: CLUSTER_INFO }]);
  });
});

describe('what is wrong', () => {
  beforeAll(startAfresh);
  const said = (id: string, state: string, text: string) =>
    eventually(async () =>
      expect(await stack.slipway.status(id)).toMatchObject({ state, message: expect.stringContaining(text) }),
    );
  const withUser = (user: object) => () => ({
    kubeconfig: kubeconfigLike(proxy.kubeconfig, { user: { token: cluster.token, ...user } }),
  });

  test.for<[string, () => PlaneOptions, string]>([
    ['program', withUser({ exec: { command: 'no-such-login' } }), 'names a program or a file in "exec"'],
    ['file', withUser({ tokenFile: 'no-such-file' }), 'names a program or a file in "tokenFile"'],
    [
      'garbled',
      () => ({ kubeconfig: `users: [{user: {token: ${cluster.token}` }),
      'Secret default/garbled-admin-kubeconfig',
    ],
    [
      'untrusted',
      () => ({ kubeconfig: kubeconfigLike(proxy.kubeconfig, { cluster: { 'certificate-authority-data': '' } }) }),
      'has no certificate authority',
    ],
    [
      'patch',
      () => ({
        spec: {
          kubernetes: { kubelet: { configurationJSONPatches: [{ op: 'add', path: '/clusterDNS/7', value: 'x' }] } },
        },
      }),
      'Kubelet patch 1 (add "/clusterDNS/7") cannot be applied',
    ],
    ['old', () => ({ version: 'v1.29.9' }), 'runs Kubernetes v1.29.9, which is not supported'],
    [
      'addons',
      () => ({ annotations: { ...OWNED, 'slipway.dev/addons': '{coredns: {}}' } }),
      'Unrecognized key: "coredns"',
    ],
    [
      'dns',
      () => ({ spec: { networkProfile: { dnsServiceIPs: ['10.97.0.10'] } } }),
      '10.97.0.10 is outside the Service range 10.96.0.0/16',
    ],
  ])('is named, and nothing is written to the tenant: %s', async ([name, options, text]) => {
    proxy.clear();

    await said(await add(name, options()), 'Failed', text);
    expect(proxy.writes()).toEqual([]);
  });

  test('a missing Secret, then a missing key, are waited for; a mended kubeconfig ends a failure', async () => {
    const id = await add('late', { kubeconfig: undefined });
    await said(id, 'Waiting', 'The Secret default/late-admin-kubeconfig does not exist');
    await stack.apply(kubeconfigSecret('late', 'x', 'admin.conf'));
    await said(id, 'Waiting', 'has no key "super-admin.conf"');
    expect((await stack.slipway.status(id)).fix).toContain('kamaji.clastix.io/kubeconfig-secret-key');
    await stack.apply(kubeconfigSecret('late', '{}'));
    await said(id, 'Failed', 'has no current context');

    await stack.apply(kubeconfigSecret('late', readFileSync(proxy.kubeconfig)));

    expect((await stack.untilState(id, 'Ready')).reason).toBe('Joinable');
  });

  test('a tenant that refuses connections is named, and one that hangs delays no other', async () => {
    const relay = await startRelay(Number(new URL(cluster.url).port));
    const at = (port: number) => ({
      kubeconfig: kubeconfigLike(cluster.kubeconfig, { cluster: { server: `https://127.0.0.1:${port}` } }),
    });
    try {
      relay.freeze();
      const hanging = await add('hanging', at(relay.port));
      const port = await freePort();
      const refusing = await add('refusing', at(port));
      await expect.poll(relay.openConnections).toBeGreaterThan(0);

      expect(await sync('tenant/default/late')).toMatchObject({ state: 'Ready' });
      expect((await stack.slipway.latestRun(hanging))?.status).toBe('RUNNING');
      await said(refusing, 'Retrying', `the API server at https://127.0.0.1:${port} is unreachable (ECONNREFUSED)`);

      relay.thaw();
      await stack.untilState(hanging, 'Ready');
      await expect.poll(relay.openConnections, { timeout: 20_000 }).toBe(0);
    } finally {
      await relay.stop();
    }
  });

  test('no kubeconfig or token is in any history, log, object or Event', async () => {
    const events = await stack.kube.list({ apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true });
    const everything =
      (await stack.everythingRecorded()) + JSON.stringify([events, await stack.kube.list(tenantControlPlanes)]);

    expect(everything).toContain('garbled-admin-kubeconfig');
    for (const secret of [
      cluster.token,
      readFileSync(proxy.kubeconfig).toString('base64').slice(0, 80),
      readFileSync(cluster.caFile).toString('base64').slice(40, 120),
    ]) {
      expect(everything.includes(secret)).toBe(false);
    }
  });
});
