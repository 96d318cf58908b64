import { expect, test } from 'vitest';
import { nodes } from '../../api/node/objects.js';
import { NO_OLDER_PROGRAMS, OLDER_PROGRAMS } from '../support/hosts/downloads.js';
import { ID, labFor } from './lab.js';

const members = ['cp-1', 'cp-2', 'cp-3'];
const names = [...members, 'worker-1'];

test(
  'a cluster is upgraded across a minor version under kills, and no write waits 5 s',
  { timeout: 5_400_000 },
  async (context) => {
    context.skip(!OLDER_PROGRAMS, NO_OLDER_PROGRAMS);
    const lab = await labFor(context, names, OLDER_PROGRAMS);
    const { kubernetesVersion } = lab.spec;
    await lab.up(lab.file(names, { kubernetesVersion: lab.downloads.olderVersion }));
    const cluster = await lab.cluster();
    const uids = async () => (await cluster.list(nodes)).map(({ metadata }) => metadata.uid);
    const before = await uids();

    const extraArgs = [{ name: 'event-ttl', value: '2h' }];
    await lab.up(lab.file(names, { kubeadm: { clusterConfiguration: { apiServer: { extraArgs } } } }));
    const stopWriter = await lab.startWriter();
    const stages = ['Upgrade the control plane', 'Wait for the control plane', 'Upgrade the kubelet'];
    const [{ code, kills, output }] = await Promise.all([
      lab.underFire(() => lab.start(['upgrade', ID, '--timeout', '40m']), stages),
      lab.killKubeadm('cp-2', 'Moving new manifest'),
    ]);
    const writes = await stopWriter();
    console.log('During the upgrade:', writes);
    expect([code, kills], output).toEqual([0, stages.length]);

    expect(await uids()).toEqual(before);
    for (const node of await cluster.list(nodes))
      expect(node.status?.nodeInfo?.kubeletVersion).toContain(kubernetesVersion);
    for (const name of members) {
      const guest = lab.guests[name]!;
      const of = (program: string) => `$(dirname $(grep -lx ${program} /proc/[0-9]*/comm 2>/dev/null))`;
      expect(await guest.sh('curl -sk https://localhost:6443/version')).toContain(kubernetesVersion);
      expect(await guest.sh(`cat ${of('kube-apiserver')}/cmdline`)).toContain('--event-ttl=2h');
      // Nothing is left for the new kubelet to restart later.
      const starts = await guest.sh(
        `cut -d' ' -f22 ${of('kubelet')}/stat ${of('etcd')}/stat ${of('kube-apiserver')}/stat`,
      );
      const [kubelet, ...others] = starts.split('\n').map(Number);
      expect(Math.min(...others)).toBeGreaterThan(kubelet!);
      expect(await guest.sh('ls /var/lib/slipway/backups')).toMatch(/^\w+-upgrade-\w+\.backup$/);
      expect(await lab.voters(name)).toEqual(members);
    }
    expect(writes.lost).toEqual([]);
    expect(writes.longestGapMs).toBeLessThan(5000);
  },
);
