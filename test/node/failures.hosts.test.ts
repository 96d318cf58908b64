import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { kkClusters, kkInstances } from '../../api/node/objects.js';
import { whyNoHosts, type Guest } from '../support/hosts/index.js';
import { idOf, ref, secret, snapshot, startWorld, type World } from './fixtures.js';

const skip = whyNoHosts();

/** One instance meets one obstacle after another, and goes on as each is mended. */
describe.skipIf(skip)(`what stops a host${skip ? ` (skipped: ${skip})` : ''}`, { timeout: 400_000 }, () => {
  let world: World;
  let guest: Guest;
  const name = 'unlucky';
  const deadToken = 'abcdef.0123456789abcdef';
  const failed = () => world.stack.untilState(idOf(name), 'Failed');
  const sync = () => world.stack.cli(['sync', idOf(name), '--no-wait']);
  const setOverrides = (overrides: object[]) =>
    world.stack.kube.patch(kkClusters, ref(name), { spec: { component: { overrides } } });
  const setBootstrap = (value: string) => world.stack.apply(secret(`${name}-bootstrap`, { value }));
  const first = 'export KEPT=yes; echo ran >>/root/first';

  beforeAll(async () => {
    world = await startWorld();
    [guest] = await Promise.all([world.lab.addHost(), world.stack.startWorker('node')]);
  }, 900_000);
  afterAll(() => world?.stop());

  test('a wrong password', async () => {
    const bootstrap = world.bootstrap({ token: deadToken, pre: [first] });
    await world.create(name, guest, { user: 'admin', ssh: { password: 'not-the-password' }, bootstrap });
    expect(
      await world.shown(name, 'InstanceBootstrapped', /refused the password of user admin\. Correct/),
    ).toMatchObject({
      reason: 'InitOSFailed',
      severity: 'Warning',
    });
    await failed();
    expect(await world.condition(name, 'Ready')).toMatchObject({ reason: 'InitOSFailed', message: '0 of 4 completed' });
    expect((await world.get(name))!.metadata.finalizers).toBeUndefined();
  });

  test('a changed host key, to which no password is sent', async () => {
    await guest.changeHostKeys();
    const attempts = () => guest.sh('journalctl -t sshd | grep -c "password for admin"');
    const before = await attempts();
    await world.stack.apply(secret(`${name}-ssh`, { password: world.lab.credentials.password }));
    await world.shown(name, 'InstanceBootstrapped', /showed the host key SHA256:.*no credential was sent.*knownHosts/);
    await failed();
    expect(await attempts()).toBe(before);
  });

  test('a host of another cluster, which is left as it is', async () => {
    await guest.sh('mkdir /etc/kubernetes; touch /etc/kubernetes/kubelet.conf');
    const before = await snapshot(guest, '/etc /usr/local /var/lib');
    await world.stack.apply(
      secret(`${name}-ssh`, { password: world.lab.credentials.password, knownHosts: guest.knownHosts() }),
    );
    await world.shown(name, 'InstanceBootstrapped', /is a node of another cluster.*kubeadm reset/);
    await failed();
    expect(await snapshot(guest, '/etc /usr/local /var/lib')).toBe(before);
  });

  test('a wrong checksum', async () => {
    await guest.sh('rm -r /etc/kubernetes');
    const checksum = { value: 'ab'.repeat(32) };
    await setOverrides([{ id: 'kubeadm', arch: 'amd64', version: world.lab.controlPlane.version, checksum }]);
    expect(
      await world.shown(name, 'InstanceBinariesReady', /kubeadm .* does not have the checksum abab.*Correct/),
    ).toMatchObject({
      reason: 'GetBinaryFailed',
      severity: 'Error',
    });
    await failed();
    expect(await world.condition(name, 'Ready')).toMatchObject({
      reason: 'GetBinaryFailed',
      message: '1 of 4 completed',
    });
    expect(await guest.sh('ls -A /usr/local/bin')).toBe('');
  });

  test('a full disk', async () => {
    await guest.sh('mount -t tmpfs -o size=2m tmpfs /usr/local/sbin');
    await setOverrides([]);
    expect(await world.shown(name, 'InstanceCRIReady', /runc.*the disk is full\. Free some space/)).toMatchObject({
      reason: 'InstallCRIFailed',
    });
    await failed();
  });

  test('a dead token, before any command has run', async () => {
    await guest.sh('umount /usr/local/sbin');
    expect(await sync()).toMatchObject({ code: 0 });
    expect(
      await world.shown(name, 'InstanceProvisioned', /token .* has probably expired\. Put a fresh token/),
    ).toMatchObject({
      reason: 'RunCloudConfigFailed',
    });
    expect(await guest.sh('ls /root')).toBe('');
  });

  test('a command that ends the script, which is not run again', async () => {
    await setBootstrap(world.bootstrap({ pre: [first, 'echo ran >>/root/second; exit 9'] }));
    await world.shown(name, 'InstanceProvisioned', /runcmd\[1\] ended the script with code 9.*join-1\/log/);
    await failed();
    await sync();
    await world.shown(name, 'InstanceProvisioned', /no command is run twice/);
    await failed();
    expect(await guest.sh('cat /root/first /root/second')).toBe('ran\nran');
  });

  test('a token that only kubeadm finds to be dead', async () => {
    await world.stack.apply(secret(`${name}-kubeconfig`, { value: 'not a kubeconfig' }));
    await setBootstrap(
      world.bootstrap({
        token: deadToken,
        pre: [first],
        post: ['touch /root/too-early'],
        join: { timeouts: { discovery: '2s' } },
      }),
    );
    await world.shown(name, 'InstanceProvisioned', /does not know the bootstrap token.*Put a fresh token/);
    await failed();
    expect(await guest.sh('ls /root')).not.toContain('too-early');
  });

  test('with all that mended it joins, and the first command has still run once', async () => {
    await setBootstrap(world.bootstrap({ pre: [first], post: ['echo "$KEPT" >/root/kept'] }));
    await world.stack.apply(secret(`${name}-kubeconfig`, { value: world.lab.controlPlane.kubeconfig }));
    await world.ready(name);
    expect(await guest.sh('cat /root/first /root/kept')).toBe('ran\nyes');

    const recorded = await world.stack.everythingRecorded();
    for (const text of ['not-the-password', 'abcdef.', '0123456789abcdef', 'KEPT'])
      expect(recorded).not.toContain(text);
  });

  test('a dead host holds up its deletion, owners or no owners, until it is abandoned', async () => {
    await guest.powerOff();
    await world.stack.kube.delete(kkClusters, ref(name));
    await world.stack.kube.delete(kkInstances, ref(name));
    expect(
      await world.shown(name, 'InstanceDeletingBootstrapped', /does not answer on SSH.*slipway\.dev\/abandon/),
    ).toMatchObject({
      reason: 'ClearEnvironmentFailed',
    });
    expect((await world.get(name))!.status!.instanceState).toBe('cleaning');

    await world.annotate(name, { 'slipway.dev/abandon': 'true' });
    await world.gone(name);
  });
});
