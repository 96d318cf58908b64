import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { secrets } from '../../api/kubernetes.js';
import { clusterApiKinds, instanceAnnotations, kkInstances } from '../../api/node/objects.js';
import { freePort } from '../../sandbox/ports.js';
import { crdsText } from '../../starters/crds.js';
import { parseDocuments } from '../../clients/yaml.js';
import { startStack, type Stack } from '../support/stack.js';
import { createInstance, idOf, instancesIn, JOIN, KK, ref, secret, type Objects } from './fixtures.js';

/** No host answers here, so "does not answer on SSH" shows that everything before the first connection went well. */
describe('a KKInstance under Cluster API v1beta2', () => {
  let stack: Stack;
  let instances: ReturnType<typeof instancesIn>;
  let port: number;
  const UNREACHABLE = /does not answer on SSH/;
  const create = (name: string, { spec, ...given }: Partial<Objects> = {}) =>
    createInstance(stack, name, {
      clusterApi: 'v1beta2',
      spec: { address: '127.0.0.1', auth: { port }, ...spec },
      ssh: { password: 'unused' },
      bootstrap: `runcmd: ["${JOIN}"]`,
      ...given,
    });

  beforeAll(async () => {
    [stack, port] = await Promise.all([startStack(), freePort()]);
    instances = instancesIn(stack);
    const crds = parseDocuments(crdsText(['node']), 'CRDs').map(({ value }) => value as any);
    for (const crd of crds) if (crd.spec.group === 'cluster.x-k8s.io') crd.spec.versions[0].name = 'v1beta2';
    await stack.apply(...crds);
    mkdirSync(join(stack.dir, 'keys'));
    for (const file of ['keys/inside', 'outside']) writeFileSync(join(stack.dir, file), 'a key');
    await stack.startWorker('node', { args: ['--ssh-key-dir', join(stack.dir, 'keys')] });
  });
  afterAll(() => stack?.stop());

  test.for([
    ['docker', { spec: { containerManager: { type: 'docker' } } }, 'InstanceCRIReady', /container manager docker/],
    ['k3s', { kkCluster: { distribution: 'k3s' } }, 'InstanceBootstrapped', /distribution k3s/],
    ['users', { bootstrap: 'users: [{name: a}]' }, 'InstanceProvisioned', /uses users, which slipway does not run/],
    ['shell', { spec: { name: 'a$(reboot)' } }, 'InstanceBootstrapped', /name: must be a host name/],
    ['escape', { spec: { auth: { privateKeyPath: '../outside' } }, ssh: {} }, 'InstanceBootstrapped', /--ssh-key-dir/],
  ] as const)('%s is refused by name', async ([name, given, condition, message]) => {
    await create(name, given);
    await stack.untilState(idOf(name), 'Failed');
    expect(await instances.shown(name, condition, message)).toMatchObject({ status: 'False' });
    expect((await instances.get(name))!.metadata.finalizers).toBeUndefined();
  });

  test('a key file inside --ssh-key-dir is read', async () => {
    await create('key-file', { spec: { auth: { port, privateKeyPath: 'inside' } }, ssh: {} });
    expect(await instances.shown('key-file', 'InstanceBootstrapped', UNREACHABLE)).toMatchObject({
      reason: 'InitOSFailed',
    });
  });

  test('Ignition is refused, and mending the Secret is enough to go on', async () => {
    await create('ignition');
    await stack.apply(secret('ignition-bootstrap', { format: 'ignition' }));
    await instances.shown('ignition', 'InstanceProvisioned', /is Ignition/);
    await stack.apply(secret('ignition-bootstrap', { format: '' }));
    await instances.shown('ignition', 'InstanceBootstrapped', UNREACHABLE);
    expect(await instances.condition('ignition', 'InstanceProvisioned')).toMatchObject({ reason: 'Pending' });
  });

  test('it names the owner or the Secret that it waits for', async () => {
    await stack.apply({ apiVersion: KK, kind: 'KKInstance', metadata: ref('orphan'), spec: {} });
    expect(await instances.shown('orphan', 'InstanceBootstrapped', /waiting for its KKMachine/)).toMatchObject({
      severity: 'Info',
    });
    await create('no-secret');
    await stack.kube.delete(secrets, ref('no-secret-ssh'));
    await instances.shown('no-secret', 'InstanceBootstrapped', /default\/no-secret-ssh does not exist/);
  });

  test('a cleaning that has lost its Secret names the way out, once', async () => {
    const [name, abandon] = ['torn-down', 'slipway.dev/abandon'];
    await create(name);
    await instances.shown(name, 'InstanceBootstrapped', UNREACHABLE);
    await stack.kube.patch(kkInstances, ref(name), {
      metadata: {
        finalizers: ['kkinstance.infrastructure.cluster.x-k8s.io'],
        annotations: { [instanceAnnotations.login]: `root:${port} ${name}-ssh` },
      },
    });
    await stack.kube.delete(secrets, ref(`${name}-ssh`));
    await stack.kube.delete(kkInstances, ref(name));

    const { message } = await instances.shown(name, 'InstanceDeletingBootstrapped', /-ssh does not exist/);
    expect(message!.split(abandon)).toHaveLength(2);
    await expect
      .poll(() => stack.client.workflow.getHandle(idOf(name)).query('progress'))
      .toMatchObject({ problem: { reason: 'SecretMissing', fix: expect.stringContaining(abandon) } });
    await instances.annotate(name, { [abandon]: 'true' });
    await instances.gone(name);
  });

  test('a paused Cluster holds a deletion, but not an in-place upgrade, which skips no minor version', async () => {
    const pause = (paused: boolean) =>
      stack.kube.patch(clusterApiKinds('v1beta2').clusters, ref('held'), { spec: { paused } });
    await create('held');
    await instances.shown('held', 'InstanceBootstrapped', UNREACHABLE);
    await pause(true);
    const conditions = [{ type: 'InstanceProvisioned', status: 'True', lastTransitionTime: '2024-01-01T00:00:00Z' }];
    await stack.kube.patch(kkInstances, ref('held'), { status: { conditions } }, { subresource: 'status' });
    await instances.annotate('held', {
      'kkcluster.infrastructure.cluster.x-k8s.io/in-place-upgrade-version': 'v1.36.0',
      [instanceAnnotations.abandon]: 'true',
    });
    await instances.shown('held', 'KKInstanceInPlaceUpgraded', /1\.34\.3 cannot be upgraded in place to "v1\.36\.0"/);

    const finalizers = ['kkinstance.infrastructure.cluster.x-k8s.io'];
    await stack.kube.patch(kkInstances, ref('held'), { metadata: { finalizers } });
    await stack.kube.delete(kkInstances, ref('held'));
    await stack.cli(['sync', idOf('held'), '--no-wait']);
    await expect
      .poll(() => stack.client.workflow.getHandle(idOf('held')).query('progress'))
      .toMatchObject({ state: 'paused' });
    expect(await instances.get('held')).toBeDefined();
    await pause(false);
    await instances.gone('held');
  });
});
