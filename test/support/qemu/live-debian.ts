/** Debian with systemd and sshd, to run from memory. It has no key and no login until Ignition writes them. */
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { cachedRoot } from '../hosts/root.js';
import { IGNITION } from './guest.js';
import { buildImage, put } from './image.js';

/** What QEMU's DHCP server gives the machine. */
export const MACHINE_ADDRESS = '10.0.2.15';

const INIT = `
  mkdir /image /changes
  mount -t squashfs -o loop /root.squashfs /image
  mount -t tmpfs -o size=75%,mode=755 tmpfs /changes
  mkdir /changes/upper /changes/work
  mount -t overlay -o lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work overlay /root
  # containerd cannot lay its overlays on another, and the kubelet cannot measure one.
  for each in containerd kubelet; do mkdir /root/var/lib/$each; mount -t tmpfs -o mode=755 tmpfs /root/var/lib/$each; done
  for each in proc sys dev; do mount --move /$each /root/$each; done
  mount -t tmpfs tmpfs /root/run
  ignite /root /
  umount /root/run
  exec switch_root /root /lib/systemd/systemd`;

export async function buildLiveDebian() {
  const base = await cachedRoot('vm');
  return buildImage({
    kernelFrom: base,
    init: INIT,
    fillRoot(root) {
      execFileSync('cp', ['-a', base, root]);
      // kubeadm reads the kernel's configuration there. The rest has layers of its own.
      for (const name of readdirSync(join(root, 'boot')))
        if (!name.startsWith('config-')) rmSync(join(root, 'boot', name));
      put(IGNITION, root, 'ignition');
      // So that the card stays eth0.
      symlinkSync('/dev/null', join(root, 'etc/systemd/network/99-default.link'));
    },
    // LZ4 is the cheapest for an emulated processor to unpack.
    squashfsOptions: ['-comp', 'lz4', '-no-xattrs'],
  });
}
