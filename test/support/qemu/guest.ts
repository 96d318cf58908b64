/** A small operating system to boot from the network: Debian's kernel, busybox, and the real Ignition. */
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';

/** Where unpack-debian.sh puts its packages. */
const DEBIAN = process.env.SLIPWAY_GUEST_DIR ?? join(homedir(), '.cache/slipway-guest');
const IGNITION = join(DEBIAN, 'usr/lib/dracut/modules.d/30ignition/ignition');
export const IGNITION_VALIDATE = join(DEBIAN, 'usr/bin/ignition-validate');

export const hasGuest = existsSync(IGNITION);
export const NO_GUEST = 'the guest is not unpacked: run test/support/qemu/unpack-debian.sh';

/** Printed once the squashfs is mounted and Ignition has accepted its config. */
export const BOOTED = 'GUEST-BOOTED';

/** In the order in which they must be loaded. */
const MODULES =
  'virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover net_failover virtio_net loop squashfs';

const init = (afterBoot: string) => `#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /root /run /tmp /usr/bin /usr/sbin /sbin
/bin/busybox --install -s
export PATH=/bin:/sbin:/usr/bin:/usr/sbin:/run/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
exec >/dev/ttyS0 2>&1
dmesg -n 1
(
  set -e
  for module in ${MODULES}; do insmod /modules/$module.ko; done
  ifconfig lo up; ifconfig eth0 up
  udhcpc -i eth0 -n -q -s /dhcp
  wget -q -O /root.squashfs "$(tr ' ' '\\n' </proc/cmdline | sed -n 's/^gl.url=//p')"
  mount -t squashfs -o loop /root.squashfs /root
  for each in proc dev; do mount --bind /$each /root/$each; done
  mount -t tmpfs tmpfs /root/run
  # Debian's Ignition insists on SELinux labels, which this guest has no use for.
  mkdir -p /root/run/sysroot/etc/selinux /root/run/bin
  echo SELINUXTYPE=none >/root/run/sysroot/etc/selinux/config
  cp /bin/busybox /root/run/bin/
  printf '#!/run/bin/busybox true\\n' >/root/run/bin/setfiles; chmod +x /root/run/bin/setfiles
  for stage in fetch files; do
    chroot /root /ignition -platform metal -stage $stage -root /run/sysroot -config-cache /run/config.json -log-to-stdout
  done
  [ -d /sys/firmware/efi ] && echo FIRMWARE uefi || echo FIRMWARE bios
  echo ${BOOTED}
  cd /root/run/sysroot
  ${afterBoot}
)
poweroff -f
`;

export interface GuestOptions {
  /** Shell commands to run after the boot, in the folder that Ignition wrote to. The machine powers off after them. */
  afterBoot?: string;
  /** More files for the initrd: their sources on this machine, by their paths in the guest. */
  files?: Record<string, string>;
}

/** The layers of an IronCore image, as `pushImage` takes them. */
export function buildGuest({ afterBoot = '', files = {} }: GuestOptions = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-guest-'));
  const put = (source: string, ...path: string[]) => {
    mkdirSync(dirname(join(dir, ...path)), { recursive: true });
    cpSync(source, join(dir, ...path), { dereference: true });
  };
  try {
    const [release] = readdirSync(join(DEBIAN, 'lib/modules'));
    const modules = join(DEBIAN, 'lib/modules', release!);
    const available = readdirSync(modules, { recursive: true, encoding: 'utf8' });
    for (const name of MODULES.split(' '))
      put(
        join(
          modules,
          available.find((path) => path.endsWith(`/${name}.ko`))!,
        ),
        'initrd/modules',
        `${name}.ko`,
      );
    for (const [path, source] of Object.entries({ '/bin/busybox': '/bin/busybox', ...files }))
      put(source, 'initrd', path);
    writeFileSync(join(dir, 'initrd/init'), init(afterBoot), { mode: 0o755 });
    writeFileSync(
      join(dir, 'initrd/dhcp'),
      '#!/bin/sh\n[ "$1" = bound ] && ifconfig "$interface" "$ip" netmask "$subnet"\nexit 0\n',
      { mode: 0o755 },
    );
    const cpio = execFileSync('sh', ['-c', 'find . | busybox cpio -o -H newc'], {
      cwd: join(dir, 'initrd'),
      maxBuffer: 2 ** 30,
      stdio: 'pipe',
    });

    put(IGNITION, 'root/ignition');
    for (const library of execFileSync('ldd', [IGNITION], { encoding: 'utf8' }).match(/\/\S+/g) ?? [])
      put(library, 'root', library);
    for (const folder of ['proc', 'dev', 'run']) mkdirSync(join(dir, 'root', folder));
    execFileSync('mksquashfs', [
      join(dir, 'root'),
      join(dir, 'root.squashfs'),
      '-quiet',
      '-no-progress',
      '-noD',
      '-noF',
    ]);

    const type = 'application/vnd.ironcore.image';
    return [
      { mediaType: `${type}.kernel`, content: readFileSync(join(DEBIAN, `boot/vmlinuz-${release}`)) },
      { mediaType: `${type}.initramfs`, content: gzipSync(cpio, { level: 1 }) },
      { mediaType: `${type}.squashfs`, content: readFileSync(join(dir, 'root.squashfs')) },
    ];
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
