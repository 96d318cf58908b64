import { existsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { vi } from 'vitest';
import type { Guest } from '../support/hosts/index.js';

/**
 * Holds a program of the host whenever its arguments contain `words`, so that a fault can strike at a known moment.
 * It is set and opened through the disk, so the host may be off.
 */
export async function gate(guest: Guest, program: string, words = '') {
  const wrapper = `/usr/local/sbin/${program}`;
  const reached = `/root/reached-${`${program} ${words}`.replace(/\W/g, '-')}`;
  const script = `#!/bin/sh
case "$*" in *"${words}"*) : >${reached}; while [ -e ${wrapper} ]; do sleep 0.1; done ;; esac
exec /usr/bin/${program} "$@"
`;
  await writeFile(join(guest.root, wrapper), script, { mode: 0o755 });
  return {
    reached: () => vi.waitUntil(() => existsSync(join(guest.root, reached)), { timeout: 240_000, interval: 100 }),
    open: () => rm(join(guest.root, wrapper)),
    logins: async () => Number(await guest.sh('journalctl -t sshd | grep -c Accepted')),
  };
}

/** Gives the host an apt source of its own, with the package slipway-test. */
export function localPackage(guest: Pick<Guest, 'sh'>) {
  return guest.sh(`
    mkdir -p /srv/apt/package/DEBIAN; cd /srv/apt
    printf 'Package: slipway-test\\nVersion: 1\\nArchitecture: all\\nMaintainer: none\\nDescription: test\\n' >package/DEBIAN/control
    dpkg-deb --build package test.deb
    { cat package/DEBIAN/control; echo Filename: ./test.deb; echo Size: $(wc -c <test.deb); echo SHA256: $(sha256sum test.deb | cut -c1-64); } >Packages
    echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list`);
}
