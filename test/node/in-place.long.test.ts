import { expect, onTestFinished, test } from 'vitest';
import { clusterApiKinds, instanceAnnotations } from '../../api/node/objects.js';
import { NO_OLDER_PROGRAMS, OLDER_PROGRAMS } from '../support/hosts/downloads.js';
import { whyNoHosts } from '../support/hosts/index.js';
import { idOf, ref, startWorld } from './fixtures.js';
import { gate } from './gates.js';

test(
  'a KKInstance that KubeKey provisioned is upgraded in place, while its Cluster is paused and the worker is killed',
  { timeout: 900_000 },
  async ({ skip }) => {
    skip(whyNoHosts() !== undefined, whyNoHosts());
    skip(!OLDER_PROGRAMS, NO_OLDER_PROGRAMS);
    const world = await startWorld();
    onTestFinished(() => world.stop().then(() => undefined), 120_000);
    const { stack, lab } = world;
    const [guest, worker] = await Promise.all([lab.addHost(), stack.startWorker('node')]);
    const { clusters, machines } = clusterApiKinds('v1beta1');
    const { version } = lab.controlPlane;
    await world.create('old', guest, { version: lab.downloads.olderVersion });
    await world.ready('old');
    const { uid } = (await world.node('old'))!.metadata;
    // KubeKey leaves neither.
    await guest.sh('rm -r /var/lib/slipway');
    await world.annotate('old', { [instanceAnnotations.login]: null });

    const restart = await gate(guest, 'systemctl', 'restart kubelet');
    await stack.kube.patch(clusters, ref('old'), { spec: { paused: true } });
    await world.annotate('old', { [instanceAnnotations.inPlaceUpgrade]: version });
    await restart.reached();
    expect((await world.get('old'))!.status!.instanceState).toBe('InPlaceUpgrading');
    expect((await world.node('old'))!.spec!.unschedulable).toBe(true);
    await worker.kill();
    await restart.open();
    await stack.startWorker('node');

    await expect.poll(() => world.condition('old', 'KKInstanceInPlaceUpgraded')).toMatchObject({ status: 'True' });
    await stack.untilState(idOf('old'), 'Ready');
    expect(await world.condition('old', 'KKInstanceInPlaceUpgradeBinaries')).toMatchObject({ status: 'True' });
    expect((await world.get('old'))!.status).toMatchObject({
      instanceState: 'running',
      nodeInfo: { kubeletVersion: expect.stringContaining(version) },
    });
    expect((await stack.kube.get(machines, ref('old')))!.spec!.version).toBe(version);
    const node = (await world.node('old'))!;
    expect([node.metadata.uid, node.spec!.unschedulable]).toEqual([uid, undefined]);
    expect(await guest.sh('grep -l upgrade /var/lib/slipway/jobs/*/log | wc -l')).toBe('1');
  },
);
