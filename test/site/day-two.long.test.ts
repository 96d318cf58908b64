import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { readinessOf } from '../../activities/host/kube-node.js';
import { packages } from '../../api/catalog/index.js';
import { pods, type Kind } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { NO_OLDER_PROGRAMS, OLDER_PROGRAMS } from '../support/hosts/downloads.js';
import { BRIDGE_NETWORK, GUEST_KUBELET, whyNoHosts } from '../support/hosts/index.js';
import { joinsOf, podOn, startSiteLab } from './lab.js';
import { ref, siteIn } from './sites.js';
import { JOIN_STAGES, underFire } from './story.js';

const budgets: Kind = {
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  plural: 'poddisruptionbudgets',
  namespaced: true,
};

test(
  'three real hosts join, are upgraded, rebooted, replaced and removed while the worker is killed, one at a time',
  { timeout: 2_400_000 },
  async ({ skip }) => {
    skip(whyNoHosts() !== undefined, whyNoHosts());
    skip(!OLDER_PROGRAMS, NO_OLDER_PROGRAMS);
    const world = await startSiteLab(3);
    onTestFinished(() => world.stop(), 120_000);
    const { stack, cluster, guests, lab, machines } = world;
    const site = siteIn(stack, 'edge');
    const listed = () => cluster.list(nodes);
    const serving = async () =>
      (await listed()).filter((node) => readinessOf(node) === 'True' && !node.spec?.unschedulable);
    const uids = async () => (await listed()).map(({ metadata }) => metadata.uid);
    const versions = async () =>
      (await listed()).map(({ status }) => String(status?.nodeInfo?.kubeletVersion).replace(/[-+].*/, ''));
    const phaseOf = async (pod: string) => (await cluster.get(pods, ref(pod)))?.status?.phase;
    const apply = (changes: object) =>
      stack.cli(['apply', '-f', '-', '--no-wait'], { input: world.file('edge', changes) });
    async function survives(args: string[], stages: string[], input?: string) {
      const { code, stdout, stderr, kills } = await underFire(stack, args, { stages, input });
      expect(code, stdout + stderr).toBe(0);
      expect(kills).toBeGreaterThanOrEqual(stages.length - 1);
    }

    // The cluster is one that kubeadm has set up, and its settings are the ones that the machines get.
    await lab.controlPlane.makeJoinable({ ...GUEST_KUBELET, maxPods: 217 });
    const [older, newer] = [lab.downloads.olderVersion, lab.controlPlane.version];
    await survives(['apply', '-f', '-'], JOIN_STAGES, world.file('edge', { kubernetesVersion: older }));
    expect(await serving()).toMatchObject(machines.map(() => ({ status: { capacity: { pods: '217' } } })));
    expect(await versions()).toEqual([older, older, older]);
    await expect.poll(() => phaseOf('hello')).toBe('Running');
    expect(await cluster.list(packages)).not.toEqual([]);
    expect((await site.cli('join-token')).stdout).toMatch(/^kubeadm join 10.0.2.100:6443 --token /);

    const before = await uids();
    let fewest = 3;
    const watching = new AbortController();
    onTestFinished(() => watching.abort());
    const watched = (async () => {
      for (; !watching.signal.aborted; await sleep(250)) fewest = Math.min(fewest, (await serving()).length);
    })();

    await guests[0]!.sh('echo kept >/var/lib/kubelet/local-data');
    await apply({ kubernetesVersion: newer });
    await survives(['upgrade', site.id], ['Stage the new programs', 'Upgrade the kubelet', 'Wait for the Node']);
    expect([await versions(), await uids()]).toEqual([[newer, newer, newer], before]);
    expect(await guests[0]!.sh('cat /var/lib/kubelet/local-data')).toBe('kept');

    await survives(['reboot', site.id, 'worker-1'], ['Drain the Node', 'Reboot the host']);
    expect([guests.map(({ reboots }) => reboots), await uids()]).toEqual([[1, 0, 0], before]);

    // No DaemonSet controller runs here, to give the new Node its network plugin's pod.
    await guests[1]!.sh(
      'systemd-run -q sh -c "$1" sh "$2"',
      'while sleep 1; do mkdir -p /etc/cni/net.d; echo "$$1" >/etc/cni/net.d/20.conflist; done',
      BRIDGE_NETWORK,
    );
    const taints = [{ key: 'storage', effect: 'PreferNoSchedule' }];
    await cluster.patch(
      nodes,
      { name: 'worker-2' },
      { metadata: { labels: { 'node-role.kubernetes.io/storage': '' } }, spec: { taints } },
    );
    await survives(['replace', site.id, 'worker-2'], ['Drain the Node', 'Clean the host', 'Join the cluster']);
    expect((await uids()).map((uid) => before.includes(uid))).toEqual([true, false, true]);
    expect((await listed())[1]).toMatchObject({
      metadata: { labels: { 'node-role.kubernetes.io/storage': '' } },
      spec: { taints: expect.arrayContaining(taints) },
    });
    watching.abort();
    await watched;
    expect([fewest, await Promise.all(guests.map(joinsOf))]).toEqual([2, [1, 1, 1]]);

    // A machine that leaves the file goes only after approval, and when its disruption budget allows.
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
    await apply({ machines: machines.slice(0, 2) });
    await site.shows('worker-3', 'ApprovalNeeded');
    expect(await serving()).toHaveLength(3);
    await site.cli('approve', '--no-wait');
    await site.shows('worker-3', 'DisruptionBudget');
    expect([(await serving()).length, await phaseOf('db')]).toEqual([2, 'Running']);
    await allow(1);
    await site.until('Ready', 240_000);
    expect([await phaseOf('db'), (await listed()).length]).toEqual([undefined, 2]);
    expect(await guests[2]!.sh('ls /etc/kubernetes/kubelet.conf 2>/dev/null || echo clean')).toBe('clean');

    const recorded = await stack.everythingRecorded();
    expect(recorded).not.toContain(lab.credentials.privateKey.split('\n')[2]);
    expect(recorded).not.toContain(/token"?: ?"?([\w.-]+)/.exec(lab.controlPlane.kubeconfig)![1]);
  },
);
