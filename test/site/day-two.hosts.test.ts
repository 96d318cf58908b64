import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { packages } from '../../api/catalog/index.js';
import { pods, type Kind } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { whyNoHosts } from '../support/hosts/index.js';
import { joinsOf, podOn, startSiteLab, type SiteLab } from './lab.js';
import { ref, siteIn } from './sites.js';
import { applyUnderFire } from './story.js';

const skip = whyNoHosts();
const budgets: Kind = {
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  plural: 'poddisruptionbudgets',
  namespaced: true,
};

// The tests follow one Site through its life, in order.
describe.skipIf(skip)(`a Site of real hosts${skip ? ` (skipped: ${skip})` : ''}`, { timeout: 800_000 }, () => {
  let world: SiteLab;
  let site: ReturnType<typeof siteIn>;
  beforeAll(async () => {
    world = await startSiteLab(3);
    site = siteIn(world.stack, 'edge');
  }, 900_000);
  afterAll(() => world?.stop());

  const readyNodes = async () =>
    (await world.cluster.list(nodes))
      .filter(({ status }) => status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True'))
      .map(({ metadata }) => metadata.name);
  const phaseOf = async (pod: string) => (await world.cluster.get(pods, ref(pod)))?.status?.phase;
  const uidOf = async (name: string) => (await world.cluster.get(nodes, { name }))?.metadata.uid;
  const apply = (changes: object, ...args: string[]) =>
    world.stack.cli(['apply', '-f', '-', ...args], { input: world.file('edge', changes) });

  test('one apply gives three Ready Nodes, a running pod and a catalog, while the worker is killed', async () => {
    const { code, stdout, stderr, kills } = await applyUnderFire(world, 'edge');

    expect(code, stdout + stderr).toBe(0);
    expect(kills).toBeGreaterThanOrEqual(3);
    await expect.poll(readyNodes).toEqual(['worker-1', 'worker-2', 'worker-3']);
    await expect.poll(() => phaseOf('hello')).toBe('Running');
    expect(await world.cluster.list(packages)).not.toEqual([]);
    expect(await Promise.all(world.guests.map(joinsOf))).toEqual([1, 1, 1]);
    await expect
      .poll(async () => (await site.get())?.status)
      .toMatchObject({ ready: '3/3', conditions: [{ type: 'Ready', status: 'True' }] });

    const recorded = await world.stack.everythingRecorded();
    expect(recorded).not.toContain(world.lab.credentials.privateKey.split('\n')[2]);
    expect(recorded).not.toContain(/token"?: ?"?([\w.-]+)/.exec(world.lab.controlPlane.kubeconfig)![1]);
  });

  test('join-token takes the ID of a Site', async () => {
    expect((await site.cli('join-token')).stdout).toMatch(/^kubeadm join 10.0.2.100:6443 --token /);
  });

  test('a machine that leaves the file goes only after approval, and when its disruption budget allows', async () => {
    const { cluster, machines, guests } = world;
    const selector = { matchLabels: { app: 'db' } };
    await cluster.create(pods, podOn('worker-3', { name: 'db', labels: selector.matchLabels }));
    const { apiVersion, kind } = budgets;
    await cluster.create(budgets, { apiVersion, kind, metadata: ref('db'), spec: { minAvailable: 1, selector } });
    // No disruption controller runs here.
    const allow = (disruptionsAllowed: number) => {
      const counts = { currentHealthy: 1 + disruptionsAllowed, desiredHealthy: 1, expectedPods: 2 };
      const status = { observedGeneration: 1, disruptionsAllowed, ...counts };
      return cluster.patch(budgets, ref('db'), { status }, { subresource: 'status' });
    };
    await allow(0);
    // A budget does not protect a pod that runs but is not Ready yet.
    await expect
      .poll(async () => (await cluster.get(pods, ref('db')))?.status?.conditions)
      .toContainEqual(expect.objectContaining({ type: 'Ready', status: 'True' }));

    expect(await apply({ machines: machines.slice(0, 2) }, '--no-wait')).toMatchObject({ code: 0 });
    await site.shows('worker-3', 'ApprovalNeeded');
    expect((await cluster.get(nodes, { name: 'worker-3' }))?.spec?.unschedulable).toBeUndefined();

    expect(await site.cli('approve', '--no-wait')).toMatchObject({ code: 0 });
    await site.shows('worker-3', 'DisruptionBudget');
    expect((await cluster.get(nodes, { name: 'worker-3' }))?.spec?.unschedulable).toBe(true);
    expect(await phaseOf('db')).toBe('Running');

    await allow(1);
    await site.until('Ready', 240_000);
    expect(await phaseOf('db')).toBeUndefined();
    expect(await uidOf('worker-3')).toBeUndefined();
    expect(await guests[2]!.sh('ls /etc/kubernetes/kubelet.conf 2>/dev/null || echo clean')).toBe('clean');
  });

  test('one machine is added and another replaced, and the third is left alone', async () => {
    const before = [await uidOf('worker-1'), await uidOf('worker-2')];
    expect(await apply({}, '--no-wait')).toMatchObject({ code: 0 });
    const { code, stderr } = await site.cli('replace', 'worker-2', '--timeout', '8m');

    expect(code, stderr).toBe(0);
    await expect.poll(readyNodes).toEqual(['worker-1', 'worker-2', 'worker-3']);
    expect(await uidOf('worker-1')).toBe(before[0]);
    expect(await uidOf('worker-2')).not.toBe(before[1]);
    expect(await Promise.all(world.guests.map(joinsOf))).toEqual([1, 1, 1]);
  });
});
