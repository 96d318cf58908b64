import { expect, onTestFinished, test } from 'vitest';
import { namespaceKind } from '../../api/kubernetes.js';
import { whyNoHosts } from '../support/hosts/index.js';
import { eventually } from '../support/stack.js';
import { ID, startUpLab, VIRTUAL_IP } from './lab.js';

test(
  'a control plane grows from one machine to three, and has a dead and a live member replaced',
  { timeout: 3_600_000 },
  async ({ skip }) => {
    skip(whyNoHosts() !== undefined, whyNoHosts());
    const names = ['cp-1', 'cp-2', 'cp-3'];
    const lab = await startUpLab(names);
    onTestFinished(() => lab.stop(), 120_000);
    const succeeds = async (command: Promise<{ code: number | null; stdout: string; stderr: string }>) => {
      const { code, stdout, stderr } = await command;
      expect(code, stdout + stderr).toBe(0);
    };
    await succeeds(lab.startUp(lab.file(['cp-1'])).ended);
    const cluster = await lab.cluster();
    const identity = async () => (await cluster.get(namespaceKind, { name: 'kube-system' }))?.metadata.uid;
    const first = await identity();
    await succeeds(lab.startUp().ended);
    expect(await lab.voters('cp-1')).toEqual(names);

    // The holder of the address loses power and its disk. While it is gone, no other member may be stopped.
    const addresses = await Promise.all(names.map((name) => lab.guests[name]!.sh('ip -o address')));
    const dead = names[addresses.findIndex((text) => text.includes(VIRTUAL_IP))]!;
    const live = names.find((name) => name !== dead)!;
    await lab.guests[dead]!.reinstall();
    await eventually(async () => expect(await identity()).toBe(first));
    const refused = await lab.cli('reboot', ID, live, '--timeout', '45s');
    expect(refused.stderr).toContain(`etcd would lose its quorum, since ${dead} is not healthy`);
    await lab.cli('cancel', ID, '--no-wait');

    await succeeds(lab.cli('replace', ID, dead, '--abandon', '--timeout', '10m'));
    await succeeds(lab.cli('replace', ID, live, '--timeout', '10m'));
    for (const name of names) expect(await lab.voters(name)).toEqual(names);
    expect([await identity(), lab.guests[live]!.reboots]).toEqual([first, 0]);
  },
);
