/** A small operating system to boot from the network: Debian's kernel, busybox, and the real Ignition. */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { buildImage, put } from './image.js';

/** Where unpack-debian.sh puts its packages. */
const DEBIAN = process.env.SLIPWAY_GUEST_DIR ?? join(homedir(), '.cache/slipway-guest');
export const IGNITION = join(DEBIAN, 'usr/lib/dracut/modules.d/30ignition/ignition');
export const IGNITION_VALIDATE = join(DEBIAN, 'usr/bin/ignition-validate');

export const hasGuest = existsSync(IGNITION);
export const NO_GUEST = 'the guest is not unpacked: run test/support/qemu/unpack-debian.sh';

/** Printed once the squashfs is mounted and Ignition has accepted its config. */
export const BOOTED = 'GUEST-BOOTED';

const init = (afterBoot: string) => `
  mount -t squashfs -o loop /root.squashfs /root
  for each in proc dev; do mount --bind /$each /root/$each; done
  mount -t tmpfs tmpfs /root/run
  ignite /root /run/sysroot
  [ -d /sys/firmware/efi ] && echo FIRMWARE uefi || echo FIRMWARE bios
  echo ${BOOTED}
  cd /root/run/sysroot
  ${afterBoot}`;

export interface GuestOptions {
  /** Shell commands to run after the boot, in the folder that Ignition wrote to. The machine powers off after them. */
  afterBoot?: string;
  /** More files for the initrd: their sources on this machine, by their paths in the guest. */
  files?: Record<string, string>;
}

/** The layers of an IronCore image, as `pushImage` takes them. */
export function buildGuest({ afterBoot = '', files = {} }: GuestOptions = {}) {
  return buildImage({
    kernelFrom: DEBIAN,
    init: init(afterBoot),
    files,
    fillRoot(root) {
      put(IGNITION, root, 'ignition');
      for (const library of execFileSync('ldd', [IGNITION], { encoding: 'utf8' }).match(/\/\S+/g) ?? [])
        put(library, root, library);
      for (const folder of ['proc', 'dev', 'run']) mkdirSync(join(root, folder));
    },
    squashfsOptions: ['-noD', '-noF'],
  });
}
