/** An IronCore image: a kernel, a busybox initrd that fetches the squashfs named on the command line, and that squashfs. */
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';

/** In the order in which they must be loaded. */
const MODULES =
  'virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover net_failover virtio_net loop squashfs overlay';

const initScript = (rest: string) => `#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /root /run /tmp /usr/bin /usr/sbin /sbin
/bin/busybox --install -s
export PATH=/bin:/sbin:/usr/bin:/usr/sbin:/run/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
exec >/dev/ttyS0 2>&1
dmesg -n 1
ignite() {
  # Debian's Ignition insists on SELinux labels, which these guests have no use for.
  mkdir -p "$1$2/etc/selinux" "$1/run/bin"
  echo SELINUXTYPE=none >"$1$2/etc/selinux/config"
  cp /bin/busybox "$1/run/bin/"
  printf '#!/run/bin/busybox true\\n' >"$1/run/bin/setfiles"; chmod +x "$1/run/bin/setfiles"
  for stage in fetch files; do
    chroot "$1" /ignition -platform metal -stage $stage -root "$2" -config-cache /run/config.json -log-to-stdout
  done
  rm "$1$2/etc/selinux/config"
}
trap 'poweroff -f' EXIT
set -e
for module in ${MODULES}; do insmod /modules/$module.ko; done
ifconfig lo up; ifconfig eth0 up
udhcpc -i eth0 -n -q -s /dhcp
wget -q -O /root.squashfs "$(tr ' ' '\\n' </proc/cmdline | sed -n 's/^gl.url=//p')"
${rest}
`;

const DHCP = '#!/bin/sh\n[ "$1" = bound ] && ifconfig "$interface" "$ip" netmask "$subnet"\nexit 0\n';

export interface ImageRecipe {
  /** A folder with one kernel, in boot/ and lib/modules/. */
  kernelFrom: string;
  /**
   * Shell commands for once /root.squashfs is there. If they fail or end, the machine powers off.
   * `ignite ROOT TARGET` runs ROOT/ignition in ROOT, and has it write to TARGET there.
   */
  init: string;
  /** More files for the initrd: their sources on this machine, by their paths in the guest. */
  files?: Record<string, string>;
  /** Makes the folder that becomes the squashfs. */
  fillRoot: (root: string) => void;
  squashfsOptions: string[];
}

export function put(source: string, ...path: string[]) {
  mkdirSync(dirname(join(...path)), { recursive: true });
  cpSync(source, join(...path), { dereference: true });
}

/** The image's layers, as `pushImage` takes them. */
export function buildImage({ kernelFrom, init, files = {}, fillRoot, squashfsOptions }: ImageRecipe) {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-guest-'));
  const [initrd, root, squashfs] = [join(dir, 'initrd'), join(dir, 'root'), join(dir, 'root.squashfs')];
  try {
    const [release] = readdirSync(join(kernelFrom, 'lib/modules'));
    const modules = join(kernelFrom, 'lib/modules', release!);
    const available = readdirSync(modules, { recursive: true, encoding: 'utf8' });
    for (const name of MODULES.split(' ')) {
      const path = available.find((each) => each.endsWith(`/${name}.ko`))!;
      put(join(modules, path), initrd, 'modules', `${name}.ko`);
    }
    for (const [path, source] of Object.entries({ '/bin/busybox': '/bin/busybox', ...files }))
      put(source, initrd, path);
    writeFileSync(join(initrd, 'init'), initScript(init), { mode: 0o755 });
    writeFileSync(join(initrd, 'dhcp'), DHCP, { mode: 0o755 });
    const cpio = execFileSync('sh', ['-c', 'find . | busybox cpio -o -H newc'], {
      cwd: initrd,
      maxBuffer: 2 ** 30,
      stdio: 'pipe',
    });

    fillRoot(root);
    execFileSync('mksquashfs', [root, squashfs, '-quiet', '-no-progress', ...squashfsOptions]);

    const type = 'application/vnd.ironcore.image';
    return [
      { mediaType: `${type}.kernel`, content: readFileSync(join(kernelFrom, `boot/vmlinuz-${release}`)) },
      { mediaType: `${type}.initramfs`, content: gzipSync(cpio, { level: 1 }) },
      { mediaType: `${type}.squashfs`, content: readFileSync(squashfs) },
    ];
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
