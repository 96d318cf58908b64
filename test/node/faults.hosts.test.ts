import { readFile } from 'node:fs/promises';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { recordHistory } from '../support/histories.js';
import { whyNoHosts, type Guest } from '../support/hosts/index.js';
import type { TestWorker } from '../support/stack.js';
import { idOf, startWorld, type World } from './fixtures.js';
import { gate, localPackage } from './gates.js';

const skip = whyNoHosts();

describe.skipIf(skip)(`provisioning through faults${skip ? ` (skipped: ${skip})` : ''}`, { timeout: 600_000 }, () => {
  let world: World;
  let worker: TestWorker;
  let guest: Guest;
  const lines = async (name: string) => (await readFile(join(guest.root, 'root', name), 'utf8')).trim().split('\n');
  const counted = { pre: ['echo ran >>/root/pre'], post: ['echo ran >>/root/post'] };
  const files = [{ path: '/root/appended', content: 'once\n', append: true }];

  beforeAll(async () => {
    world = await startWorld();
    worker = await world.stack.startWorker('node');
  }, 900_000);
  afterEach(() => guest?.stop());
  afterAll(() => world?.stop());

  test('a cut connection and a killed worker in every phase end in one join', async () => {
    guest = await world.lab.addHost();
    await localPackage(guest);
    const gates = {
      os: await gate(guest, 'hostnamectl'),
      packages: await gate(guest, 'apt-get', 'install'),
      binaries: await gate(guest, 'tar', 'kubecni'),
      // After containerd has been unpacked, so that a retry meets a half-done installation.
      runtime: await gate(guest, 'systemctl', 'restart containerd'),
      join: await gate(guest, 'true'),
    };
    const bootstrap = world.bootstrap({ ...counted, pre: [...counted.pre, 'env true'], files });
    const repository = { iso: 'none', update: true, packages: ['slipway-test'] };
    await world.create('cut', guest, { bootstrap, spec: { repository } });

    for (const [phase, held] of Object.entries(gates)) {
      await held.reached();
      const [cuts, logins] = [await guest.cuts(), await held.logins()];
      await guest.cutConnections();
      expect(await guest.cuts(), phase).toBe(cuts + 1);
      await expect.poll(() => held.logins()).toBeGreaterThan(logins);

      if (phase === 'runtime') {
        expect(await world.condition('cut', 'Ready')).toMatchObject({ status: 'False', message: '2 of 4 completed' });
        await recordHistory(world.stack.client, 'node-installing', idOf('cut'));
      }
      await worker.kill();
      await held.open();
      worker = await world.stack.startWorker('node');
      if (phase === 'packages') await guest.cutAfter(20 << 20);
    }
    await world.ready('cut');

    expect(await world.nodeIsReady('cut')).toBe(true);
    expect(await guest.cuts()).toBe(6);
    expect(await guest.sh('dpkg-query -W -f "\\${Status}" slipway-test')).toBe('install ok installed');
    for (const name of ['joins', 'pre', 'post', 'appended']) expect(await lines(name), name).toHaveLength(1);
  });

  test('a host that loses power before kubeadm has done anything, and again after it has joined, joins once', async () => {
    guest = await world.lab.addHost();
    const [before, after] = [await gate(guest, 'true'), await gate(guest, 'false')];
    const bootstrap = world.bootstrap({
      pre: [...counted.pre, 'env true'],
      post: ['env false || :', ...counted.post],
      files,
    });
    await world.create('power', guest, { bootstrap });

    for (const held of [before, after]) {
      await held.reached();
      await guest.powerOff();
      await guest.cutConnections();
      await held.open();
      await guest.powerOn();
    }
    await world.ready('power');

    expect(await world.nodeIsReady('power')).toBe(true);
    expect(await lines('pre')).toHaveLength(2);
    for (const name of ['joins', 'post', 'appended']) expect(await lines(name), name).toHaveLength(1);
    expect(await guest.sh('systemctl is-active kubelet containerd; cat /proc/sys/net/ipv4/ip_forward')).toBe(
      'active\nactive\n1',
    );
  });

  test('a host that loses power inside kubeadm is reset if it must be, and left to its kubelet if that can finish', async () => {
    guest = await world.lab.addHost();
    // kubeadm stops the kubelet before it writes the kubelet's settings, and restarts it afterwards.
    const early = await gate(guest, 'systemctl', 'stop kubelet');
    await world.create('midway', guest, { bootstrap: world.bootstrap({ ...counted, files }) });
    await early.reached();
    await guest.powerOff();
    await guest.cutConnections();
    expect(existsSync(join(guest.root, 'etc/kubernetes/pki/ca.crt'))).toBe(true);
    await early.open();
    const late = await gate(guest, 'systemctl', 'restart kubelet');
    await guest.powerOn();

    await late.reached();
    await guest.powerOff();
    await guest.cutConnections();
    await late.open();
    await guest.powerOn();
    await world.ready('midway');

    expect(await world.nodeIsReady('midway')).toBe(true);
    expect(await guest.sh('ls /var/lib/slipway/jobs')).toBe('join-1\njoin-2\njoin-3');
    expect(await lines('joins')).toHaveLength(2);
    for (const name of ['post', 'appended']) expect(await lines(name), name).toHaveLength(1);
    expect(existsSync(join(guest.root, 'etc/kubernetes/bootstrap-kubelet.conf'))).toBe(false);
  });
});
