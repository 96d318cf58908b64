import { expect, test } from 'vitest';
import { nodes } from '../../api/node/objects.js';
import { eventually } from '../support/stack.js';
import { ID, labFor, succeeds, VIRTUAL_IP } from './lab.js';

const names = ['cp-1', 'cp-2', 'cp-3'];
const LEARNER_ADDED = 'Creating static Pod manifest for "etcd"';

test(
  'a control plane grows, has a dead and a live member replaced, and shrinks',
  { timeout: 3_600_000 },
  async (context) => {
    const lab = await labFor(context, names);
    await lab.up(lab.file(['cp-1']));
    const first = await lab.identity();

    // Both joins are killed while their members are learners. One of them also loses its data.
    const loseData = `systemctl stop kubelet; rm -f /etc/kubernetes/manifests/etcd.yaml; rm -rf /var/lib/etcd/member`;
    await Promise.all([
      lab.up(),
      lab.killKubeadm('cp-2', LEARNER_ADDED),
      lab.killKubeadm('cp-3', LEARNER_ADDED, loseData),
    ]);
    for (const name of names) expect(await lab.voters(name)).toEqual(names);
    for (const name of ['cp-2', 'cp-3'])
      expect(await lab.guests[name]!.sh('ls /var/lib/slipway/jobs')).toContain('member-2');

    // The holder of the address loses power, and then its disk.
    const addresses = await Promise.all(names.map((name) => lab.guests[name]!.sh('ip -o address')));
    const dead = names[addresses.findIndex((text) => text.includes(VIRTUAL_IP))]!;
    const [live, last] = names.filter((name) => name !== dead) as [string, string];
    const stopWriter = await lab.startWriter();
    await lab.guests[dead]!.reinstall();
    await eventually(async () => expect(await lab.identity()).toBe(first));
    const refused = await lab.cli('renew-certs', ID, live, '--timeout', '40s');
    expect(refused.stderr).toContain(`etcd would lose its quorum, since ${dead} is not healthy`);
    const writes = await stopWriter();
    console.log('While the holder of the address lost power:', writes);
    expect(writes.lost).toEqual([]);
    await lab.cli('cancel', ID, '--no-wait');

    // A blank host of a known cluster joins, also where the cluster was started.
    await succeeds(lab.cli('replace', ID, dead, '--abandon', '--timeout', '10m'));
    expect(await lab.guests[dead]!.sh('cat /var/lib/slipway/jobs/member-*/log')).not.toContain('[init]');

    const foreign = '/etc/kubernetes/manifests/mine.yaml';
    await lab.guests[live]!.sh(`touch ${foreign}`);
    expect((await lab.cli('replace', ID, live)).stdout).toContain(`${foreign} on`);
    await lab.guests[live]!.sh(`rm ${foreign}`);
    await succeeds(lab.cli('replace', ID, live, '--timeout', '10m'));
    for (const name of names) expect(await lab.voters(name)).toEqual(names);

    const staying = names.filter((name) => name !== last);
    await lab.start(['up', ...lab.withSite, '--timeout', '10s'], lab.file(staying)).ended;
    await succeeds(lab.cli('approve', ID, '--timeout', '10m'));
    expect(await lab.voters(live)).toEqual(staying);
    expect((await (await lab.cluster()).list(nodes)).map(({ metadata }) => metadata.name)).toEqual(staying);
    expect(await lab.guests[last]!.sh('find /etc/kubernetes /var/lib/etcd -type f 2>/dev/null || :')).toBe('');
    expect(await lab.identity()).toBe(first);
  },
);
