import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withSession } from '../../../clients/ssh/session.js';
import { freePort } from '../../../sandbox/ports.js';
import { supervise, type Supervised } from '../../../sandbox/process.js';
import { awaitSsh, personalise, type Credentials } from './accounts.js';
import { ENDPOINT } from './control-plane.js';
import { cachedRoot, run } from './root.js';

/** A Debian machine under QEMU's software emulation, with swap. It reaches only the API server at `apiPort`. */
export async function startVm(credentials: Credentials, apiPort: number) {
  const base = await cachedRoot('vm');
  const dir = await mkdtemp(join(tmpdir(), 'slipway-vm-'));
  const [root, disk] = [join(dir, 'root'), join(dir, 'disk.img')];
  await run('cp', ['-a', base, root]);
  const hostKeys = await personalise(root, credentials, 0);
  await writeFile(join(root, 'swapfile'), Buffer.alloc(16 << 20, 1), { mode: 0o600 });
  await run('mkswap', [join(root, 'swapfile')]);
  await writeFile(join(root, 'etc/fstab'), '/swapfile none swap sw 0 0\n');
  await run('mke2fs', ['-q', '-t', 'ext4', '-d', root, disk, '6G']);
  await rm(root, { recursive: true });

  const [address, internalAddress, port] = ['127.0.0.1', '10.0.2.15', await freePort()];
  const kernel = (await readdir(join(base, 'boot'))).find((name) => name.startsWith('vmlinuz'))!;
  const forwards = `hostfwd=tcp:${address}:${port}-${internalAddress}:22,guestfwd=tcp:${ENDPOINT}-cmd:busybox nc 127.0.0.1 ${apiPort}`;
  const options = {
    accel: 'tcg',
    m: '2048',
    display: 'none',
    serial: `file:${join(dir, 'console.log')}`,
    kernel: join(base, 'boot', kernel),
    initrd: join(base, 'boot/test.img'),
    append: 'root=/dev/vda rw net.ifnames=0 console=ttyS0 quiet mitigations=off',
    drive: `file=${disk},format=raw,if=virtio`,
    device: 'virtio-rng-pci',
    nic: `user,model=virtio-net-pci,restrict=on,${forwards}`,
  };
  const args = Object.entries(options).flatMap(([name, value]) => [`-${name}`, value]);
  let qemu: Supervised | undefined;

  const login = { host: address, port, user: 'root', privateKey: credentials.privateKey, hostKeys, timeoutMs: 120_000 };
  const vm = {
    address,
    internalAddress,
    port,
    sh: (script: string) => withSession(login, new AbortController().signal, (session) => session.run('test', script)),
    async powerOn() {
      let isAlive = true;
      qemu = supervise({ program: 'qemu-system-x86_64', args, logFile: join(dir, 'qemu.log') });
      void qemu.ended.then(() => (isAlive = false));
      await awaitSsh(address, port, () => isAlive);
    },
    /** What the guest has not written out is lost. */
    powerOff: async () => qemu?.kill(),
    async stop() {
      await vm.powerOff();
      await rm(dir, { recursive: true, force: true });
    },
  };
  await vm.powerOn();
  return vm;
}
