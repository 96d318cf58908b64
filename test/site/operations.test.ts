/** What a Site does to machines that are in service, on SIMULATED hosts. Each test has a Site of its own. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { refOfPart, selectorOf } from '../../activities/site/names.js';
import { configMaps, pods, type Kind } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { siteMachines } from '../../api/site/machine.js';
import { Kube } from '../../clients/kubernetes/index.js';
import { fingerprint } from '../../clients/ssh/host-keys.js';
import { startCluster } from '../../sandbox/index.js';
import { recordHistory } from '../support/histories.js';
import { keyOf } from './fake-ssh.js';
import { MISLABELLED_VERSION, MISSING_VERSION, startSimulation, type Simulation } from './simulated.js';
import { ref, secret } from './sites.js';

let world: Simulation;
beforeAll(async () => {
  world = await startSimulation();
});
afterAll(() => world?.stop());

const [OLD, NEW] = [{ kubernetesVersion: 'v1.33.1' }, { kubernetesVersion: 'v1.34.1' }];
const done = { code: 0 };
const budgets: Kind = {
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  plural: 'poddisruptionbudgets',
  namespaced: true,
};
const node = (name: string) => world.stack.kube.get(nodes, { name });
const cordoned = async (...names: string[]) =>
  (await Promise.all(names.map(node))).map((each) => each?.spec?.unschedulable ?? false);
const count = (what: 'joins' | 'cleans' | 'upgrades' | 'reboots', ...names: string[]) =>
  names.map((name) => world.host(name)[what]);
const setReady = (name: string, status: string) =>
  world.stack.kube.patch(
    nodes,
    { name },
    { status: { conditions: [{ type: 'Ready', status }] } },
    { subresource: 'status' },
  );

async function running(name: string, machines: string[], base: object = {}) {
  const site = world.site(name, { ...OLD, ...base });
  await site.write(machines);
  await site.until('Ready');
  return site;
}

/** A pod whose disruption budget allows nothing, as no controller here ever says otherwise. */
async function pin(name: string, nodeName: string) {
  const { kube } = world.stack;
  const spec = { nodeName, containers: [{ name: 'main', image: 'none' }] };
  await kube.create(pods, { apiVersion: 'v1', kind: 'Pod', metadata: { ...ref(name), labels: { name } }, spec });
  await kube.patch(pods, ref(name), { status: { phase: 'Running' } }, { subresource: 'status' });
  const budget = { minAvailable: 1, selector: { matchLabels: { name } } };
  await kube.create(budgets, { apiVersion: budgets.apiVersion, kind: budgets.kind, metadata: ref(name), spec: budget });
}

describe.concurrent('with simulated hosts', { timeout: 400_000 }, () => {
  test('an upgrade waits to be asked for, takes one machine at a time, and keeps the Nodes', async ({ expect }) => {
    const site = await running('up', ['up1', 'up2']);
    const uid = (await node('up1'))!.metadata.uid;
    expect((await site.apply(['up1', 'up2', 'up3'], NEW, '--dry-run')).stdout).toMatch(
      /up1: leave it running[^]*up3: provision up3.invalid/,
    );
    await site.write(['up1', 'up2'], NEW);
    await expect.poll(site.rows).toMatchObject({ up1: { version: 'v1.33.1', behind: ['kubernetesVersion'] } });

    for (const name of ['up1', 'up2']) world.host(name).held = true;
    const upgrading = site.cli('upgrade');
    await expect
      .poll(async () => JSON.stringify(await site.rows()))
      .toContain('maxUnavailable is 1, and out of service are');
    await expect.poll(() => world.host('up1').busy || world.host('up2').busy).toBe(true);
    expect((await cordoned('up1', 'up2')).filter(Boolean)).toHaveLength(1);
    await recordHistory(world.stack.client, 'machine-upgrading', `${site.id}/node/up1`);
    await recordHistory(world.stack.client, 'site-planning', site.id);
    for (const name of ['up1', 'up2']) world.host(name).held = false;

    expect(await upgrading).toMatchObject(done);
    expect((await site.get())?.status).toMatchObject({
      behind: 0,
      machines: [{ version: 'v1.34.1' }, { version: 'v1.34.1' }],
    });
    expect([count('upgrades', 'up1', 'up2'), count('joins', 'up1', 'up2'), await cordoned('up1', 'up2')]).toEqual([
      [1, 1],
      [1, 1],
      [false, false],
    ]);
    expect((await node('up1'))!.metadata.uid).toBe(uid);
    await recordHistory(world.stack.client, 'machine-upgraded', `${site.id}/node/up2`);
    await recordHistory(world.stack.client, 'site-planned', site.id);
  });

  test('with upgrade: Automatic an edit is enough, but never back by a minor version', async ({ expect }) => {
    const site = await running('auto', ['auto1'], { rollout: { upgrade: 'Automatic' } });
    await site.write(['auto1'], NEW);
    await expect.poll(site.rows).toMatchObject({ auto1: { reason: 'NodeReady', version: 'v1.34.1' } });

    await site.write(['auto1'], OLD);
    await site.shows('auto1', 'Downgrade');
    expect([count('upgrades', 'auto1'), await cordoned('auto1')]).toEqual([[1], [false]]);
  });

  test('a download that the mirror lacks or mislabels is named, and no machine is cordoned for it', async ({
    expect,
  }) => {
    const names = ['gap1', 'gap2', 'gap3'];
    const site = await running('gap', names);
    await site.write(names, { kubernetesVersion: MISSING_VERSION });
    expect(await site.cli('replace', '--outdated', '--no-wait')).toMatchObject(done);
    for (const name of names)
      expect((await site.shows(name, 'DownloadRefused')).message).toContain(`kubeadm ${MISSING_VERSION}`);
    expect([await cordoned(...names), count('cleans', ...names)]).toEqual([
      [false, false, false],
      [0, 0, 0],
    ]);

    expect((await site.get())?.status?.ready).toBe('3/3');

    // With the edit undone, nothing is outdated any more.
    await site.write(names);
    await site.until('Ready');
    expect(count('cleans', ...names)).toEqual([0, 0, 0]);

    await site.write(names, { kubernetesVersion: MISLABELLED_VERSION });
    expect(await site.cli('upgrade', 'gap1', '--no-wait')).toMatchObject(done);
    expect((await site.shows('gap1', 'WrongVersion')).message).toContain('are of v1.35.0');
    expect(await cordoned('gap1')).toEqual([false]);
  });

  test('replace --outdated takes one machine at a time, and each new Node has the old labels and taints', async ({
    expect,
  }) => {
    const names = ['re1', 're2', 're3'];
    const site = await running('re', names);
    const labels = { rack: 'r2', 'node-role.kubernetes.io/storage': '' };
    const taints = [{ key: 'storage', value: 'only', effect: 'NoSchedule' }];
    const old = await world.stack.kube.patch(nodes, { name: 're2' }, { metadata: { labels }, spec: { taints } });
    await site.write(names, NEW);

    let mostOut = 0;
    expect(await site.cli('replace', '--outdated', '--no-wait')).toMatchObject(done);
    await expect
      .poll(
        async () => {
          const serving = (await world.stack.kube.list(nodes)).filter(
            ({ metadata, spec }) => names.includes(metadata.name) && !spec?.unschedulable,
          );
          mostOut = Math.max(mostOut, names.length - serving.length);
          return (await site.get())?.status;
        },
        { timeout: 300_000 },
      )
      .toMatchObject({ state: 'Ready', machines: names.map(() => ({ version: 'v1.34.1' })) });

    expect([mostOut, count('joins', ...names)]).toEqual([1, [2, 2, 2]]);
    const renewed = await node('re2');
    expect(renewed).toMatchObject({ metadata: { labels }, spec: { taints: expect.arrayContaining(taints) } });
    expect(renewed!.metadata.uid).not.toBe(old.metadata.uid);
    await recordHistory(world.stack.client, 'machine-replaced', `${site.id}/node/re2`);
  });

  test('a host that refuses the login stays in service, and the request can be cancelled', async ({ expect }) => {
    const site = await running('key', ['key1']);
    world.host('key1').refusesLogin = true;
    expect(await site.cli('replace', 'key1')).toMatchObject({ code: 1 });
    expect((await site.rows()).key1).toMatchObject({ reason: 'LoginRefused', phase: 'Running' });
    expect(await cordoned('key1')).toEqual([false]);

    expect(await site.cli('cancel')).toMatchObject({ code: 0, stderr: expect.stringContaining('key1: cancelled') });
    expect(count('cleans', 'key1')).toEqual([0]);
  });

  test('a drain names the pod that stays, and cancel or drainTimeout puts the machine back', async ({ expect }) => {
    const site = await running('pin', ['pin1']);
    await pin('database', 'pin1');
    await site.cli('replace', 'pin1', '--no-wait');
    expect((await site.shows('pin1', 'DisruptionBudget')).message).toContain('default/database');
    expect(await cordoned('pin1')).toEqual([true]);
    expect(await site.cli('cancel', 'pin1')).toMatchObject(done);
    expect(await cordoned('pin1')).toEqual([false]);

    await site.write(['pin1'], { rollout: { drainTimeout: '1s' } });
    expect(await site.cli('reboot', '--all')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/within 1s.*default.database/),
    });
    expect([await cordoned('pin1'), count('reboots', 'pin1'), count('cleans', 'pin1')]).toEqual([[false], [0], [0]]);
  });

  test("a Node that falls silent shows unasked and holds up another's reboot, and a cordon by hand outlasts one", async ({
    expect,
  }) => {
    const site = await running('down', ['down1', 'down2']);
    await setReady('down2', 'Unknown');
    await site.shows('down2', 'NodeNotReady');

    await site.cli('reboot', 'down1', '--no-wait');
    await expect.poll(async () => (await site.rows()).down1?.message).toContain('out of service are: down2');
    await world.stack.kube.patch(nodes, { name: 'down1' }, { spec: { unschedulable: true } });
    await setReady('down2', 'True');
    await site.until('Ready');
    expect([count('reboots', 'down1', 'down2'), await cordoned('down1')]).toEqual([[1, 0], [true]]);
    await recordHistory(world.stack.client, 'machine-rebooted', `${site.id}/node/down1`);
  });

  test("an entry for another Site's host goes without a trace on that host or its Node", async ({ expect }) => {
    await running('owner', ['shared']);
    const before = await node('shared');
    world.alias('alias.invalid', 'shared');
    const second = world.site('intruder', OLD);
    await second.write([{ name: 'shared', ssh: { address: 'alias.invalid', secret: 'ssh' } }]);
    await second.shows('shared', 'HostInUse');

    await second.write([]);
    await second.cli('approve');
    await second.until('Ready');
    expect([await second.rows(), await node('shared'), count('cleans', 'shared')]).toEqual([{}, before, [0]]);
  });

  test('a Site that is edited to name another cluster touches nothing in it', async ({ expect, onTestFinished }) => {
    const other = await startCluster({ dir: join(world.stack.dir, 'other-cluster') });
    const cluster = await Kube.fromEnvironment({ KUBECONFIG: other.kubeconfig });
    onTestFinished(() => cluster.close().then(() => other.stop()));
    const namesake = await cluster.create(nodes, { apiVersion: 'v1', kind: 'Node', metadata: { name: 'far1' } });
    await world.stack.apply(secret('other', { value: await readFile(other.kubeconfig, 'utf8') }));
    const site = await running('far', ['far1'], { rollout: { prune: true } });

    await site.write([], { controlPlane: { kubeconfigSecret: { name: 'other' } } });
    expect(await site.until('Failed')).toMatchObject({ reason: 'ClusterChanged' });
    const written = (await cluster.list(configMaps)).filter(({ metadata }) =>
      /kube(adm|let)|slipway|cluster-info/.test(metadata.name),
    );
    expect([await cluster.get(nodes, { name: 'far1' }), written, count('cleans', 'far1')]).toEqual([namesake, [], [0]]);
  });

  test('approve without names approves a removal, and only names the host key that waits', async ({ expect }) => {
    const site = await running('ok', ['ok1', 'ok2']);
    const host = Object.assign(world.host('ok2'), { key: keyOf('another'), logins: 0 });
    await site.cli('reboot', 'ok2', '--no-wait');
    await site.write(['ok2']);
    await site.shows('ok1', 'ApprovalNeeded');
    await site.shows('ok2', 'HostKeyUnapproved');

    const { stderr } = await site.cli('approve', '--no-wait');
    expect(stderr).toContain(`ok2: the host key ${fingerprint(host.key)} still waits`);
    await expect.poll(async () => Object.keys(await site.rows())).toEqual(['ok2']);
    expect(await site.cli('approve', '--host-key', fingerprint(keyOf('a third')))).toMatchObject({ code: 2 });
    expect(host.logins).toBe(0);

    expect(await site.cli('approve', '--host-key', fingerprint(host.key))).toMatchObject(done);
    expect(count('reboots', 'ok2')).toEqual([1]);
  });

  test('a dead host, or one with a new key, holds its removal up until it is abandoned', async ({ expect }) => {
    const site = await running('e', ['e1', 'e2', 'e3'], { rollout: { prune: true } });
    world.host('e1').on = false;
    world.host('e2').key = keyOf('another');
    await site.write([]);
    expect((await site.shows('e1', 'HostUnreachable')).fix).toContain('e1 --abandon');
    expect((await site.shows('e2', 'HostKeyChanged')).fix).toContain('e2 --abandon');

    expect(await site.cli('approve', 'e1', 'e2', '--abandon')).toMatchObject(done);
    expect(count('cleans', 'e1', 'e2', 'e3')).toEqual([0, 0, 1]);
    expect([await node('e1'), await node('e2'), await node('e3')]).toEqual([undefined, undefined, undefined]);
    expect(await world.stack.kube.list(siteMachines, selectorOf(ref('e')))).toEqual([]);
  });

  test('a machine moves to another host only once that one answers', async ({ expect }) => {
    const site = await running('move', ['move1']);
    world.host('spare').on = false;
    await site.write([{ name: 'move1', ssh: { address: 'spare.invalid', secret: 'ssh' } }]);
    await site.cli('replace', '--outdated', '--no-wait');
    expect((await site.shows('move1', 'HostUnreachable')).message).toContain('spare.invalid');
    expect(await cordoned('move1')).toEqual([false]);

    world.host('spare').on = true;
    await site.until('Ready');
    expect([count('cleans', 'move1', 'spare'), count('joins', 'move1', 'spare')]).toEqual([
      [1, 0],
      [1, 1],
    ]);
  });

  test('an edit of hosts drains only for a restart, and a hook that fails holds the machine', async ({ expect }) => {
    const hooks = { afterJoin: ['a'], beforeUpgrade: ['b'], afterUpgrade: ['c'] };
    const hosts = (more = {}) => ({ hosts: { component: { host: world.mirror.url }, hooks, ...more } });
    const [site, host] = [await running('set', ['set1'], hosts()), world.host('set1')];
    host.byHand = '/etc/issue';
    expect(await site.cli('sync')).toMatchObject(done);
    expect((await site.rows()).set1!.message).toContain('changed by hand: /etc/issue');

    host.badHook = 'beforeUpgrade';
    await site.write(['set1'], hosts({ files: [{ path: '/etc/motd', content: 'new' }] }));
    await site.cli('upgrade', '--no-wait');
    await site.shows('set1', 'HookFailed');
    expect(await cordoned('set1')).toEqual([false]);
    await site.write(['set1'], hosts({ kubeletArgs: { v: '2' } }));
    await expect.poll(() => host.hooks.length).toBe(3);
    await site.until('Failed');
    expect(await cordoned('set1')).toEqual([true]);

    host.badHook = '';
    expect(await site.cli('sync')).toMatchObject(done);
    expect(host.hooks).toEqual(['afterJoin', ...Array(3).fill('beforeUpgrade'), 'afterUpgrade']);
    expect([await cordoned('set1'), host.upgrades]).toEqual([[false], 0]);
    expect((await site.rows()).set1!.behind).toEqual(['changedByHand']);
  });

  test('a clone waits for a machine ID of its own, and a file reaches it in service', async ({ expect }) => {
    const site = await running('id', ['id1']);
    world.host('id2').machineId = world.host('id1').machineId;
    await site.write(['id1', 'id2']);
    expect((await site.shows('id2', 'HostUnfit')).message).toContain('has the machine ID of id1');
    expect(world.host('id2').disk.claim).toBe('');
    world.host('id2').machineId = 'its own';
    await site.until('Ready');

    await pin('id-db', 'id2');
    const files = [{ path: '/etc/motd', content: 'new' }];
    await site.write(['id1', 'id2'], { hosts: { component: { host: world.mirror.url }, files } });
    expect(await site.cli('upgrade', 'id2')).toMatchObject(done);
    expect(Object.values(await site.rows()).map(({ behind }) => behind)).toEqual([['hosts'], undefined]);
  });

  test('a record that cannot be read stops only its machine', async ({ expect }) => {
    const { namespace, labelSelector } = selectorOf(ref('torn'));
    const metadata = {
      ...refOfPart({ site: ref('torn'), part: 'torn1' }),
      namespace,
      labels: Object.fromEntries([labelSelector.split('=')]),
    };
    await world.stack.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { order: '{"goal":' } });
    const site = world.site('torn');
    await site.write(['torn1', 'torn2']);

    await site.until('Failed');
    expect(await site.rows()).toMatchObject({ torn1: { reason: 'RecordUnreadable' }, torn2: { reason: 'NodeReady' } });
    expect(world.host('torn1').logins).toBe(0);
  });

  test('a Site that waits for a host names it in the UI, and adds no history while it does', async ({ expect }) => {
    const site = world.site('off');
    world.host('off1').on = false;
    await site.write(['off1']);
    const handle = world.stack.client.workflow.getHandle(site.id);
    await site.shows('off1', 'HostNotAnswering');
    await expect.poll(async () => (await handle.describe()).raw.pendingActivities?.[0]?.attempt).toBeGreaterThan(4);

    const events = (await handle.fetchHistory()).events!;
    const sleep = events.findLastIndex((event) => event.activityTaskScheduledEventAttributes);
    expect(String(events[sleep]!.userMetadata?.summary?.data)).toContain('off1.invalid');
    expect(events.length - sleep).toBeLessThanOrEqual(1);
  });
});
