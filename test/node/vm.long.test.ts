import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { whyNoHosts } from '../support/hosts/index.js';
import { run } from '../support/hosts/root.js';
import { startVm } from '../support/hosts/vm.js';
import { startWorld, type World } from './fixtures.js';

const skip = whyNoHosts();
const LONG_MS = 1_800_000;

/** An ISO with one package, laid out as KubeKey's are. */
async function makeIso(dir: string) {
  await mkdir(join(dir, 'package/DEBIAN'), { recursive: true });
  await mkdir(join(dir, 'iso'));
  const control = 'Package: slipway-test\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: test\n';
  await writeFile(join(dir, 'package/DEBIAN/control'), control);
  await run('dpkg-deb', ['--build', 'package', 'iso/test.deb'], { cwd: dir });
  await run('sh', ['-c', 'dpkg-scanpackages . | gzip >Packages.gz'], { cwd: join(dir, 'iso') });
  await run('genisoimage', ['-quiet', '-r', '-o', 'packages.iso', 'iso'], { cwd: dir });
  return join(dir, 'packages.iso');
}

describe.skipIf(skip)(`a QEMU machine${skip ? ` (skipped: ${skip})` : ''}`, { timeout: LONG_MS }, () => {
  let world: World;
  let vm: Awaited<ReturnType<typeof startVm>>;
  const kernel = () =>
    vm.sh(
      'wc -l </proc/swaps; cat /proc/sys/vm/swappiness /proc/sys/net/bridge/bridge-nf-call-iptables; lsmod | grep -cE "^ip_vs(_rr|_wrr|_sh)? "',
    );

  beforeAll(async () => {
    world = await startWorld({ fullPreflight: true });
    world.lab.downloads.serve(/^debian\d+-debs/, await makeIso(world.lab.dir));
    [vm] = await Promise.all([
      startVm(world.lab.credentials, world.lab.controlPlane.port),
      world.stack.startWorker('node'),
    ]);
  }, LONG_MS);
  afterAll(() => Promise.all([vm?.stop(), world?.stop()]));

  test('becomes a Ready Node with packages from an ISO and no preflight check ignored', async () => {
    expect(await vm.sh('swapon -a; wc -l </proc/swaps')).toBe('2');
    await world.create('vm', vm, { spec: { repository: { iso: 'auto', packages: ['slipway-test'] } } });
    await world.ready('vm', LONG_MS);

    expect(await world.nodeIsReady('vm')).toBe(true);
    expect(await kernel()).toBe('1\n1\n1\n4');
    expect(await vm.sh('dpkg-query -W slipway-test; ls /mnt /etc/apt/sources.list.d; losetup -a')).toMatch(
      /^slipway-test\t1\s+\/etc\/apt\/sources.list.d:\s+\/mnt:$/,
    );
  });

  test('keeps its settings through a power cut', async () => {
    await vm.powerOff();
    await vm.powerOn();
    expect(await kernel()).toBe('1\n1\n1\n4');
    await expect
      .poll(() => vm.sh('systemctl is-active kubelet containerd'), { timeout: LONG_MS })
      .toBe('active\nactive');
  });

  test('is cleaned when its KKInstance is deleted', async () => {
    await world.remove('vm', LONG_MS);
    expect(await vm.sh('cat /etc/fstab; hostname; ls -d /etc/kubernetes /var/lib/slipway || true')).toBe(
      '/swapfile none swap sw 0 0\nblank',
    );
  });
});
