/** A QEMU machine with no disk, whose network card has real iPXE. It reaches only the boot routes and `services`. */
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';

const OVMF = '/usr/share/OVMF';

export const hasQemu = spawnSync('qemu-system-x86_64', ['--version']).status === 0 && existsSync(OVMF);
export const NO_QEMU = 'qemu-system-x86 or ovmf is not installed';

/** The worker's `--service-url`: where the boot routes are, as the machine sees them. */
export const SERVICE_URL = 'http://10.0.2.100';

export interface MachineOptions {
  uuid: string;
  /** Where the boot routes listen on loopback. */
  bootUrl: string;
  firmware?: 'bios' | 'uefi';
  memoryMb?: number;
  /** Ports of the machine, by the loopback port that leads to each. */
  forwards?: Record<number, number>;
  /** Loopback ports, by the port at which the machine finds each beside the boot routes. */
  services?: Record<number, number>;
  /** A failed UEFI boot never ends by itself. */
  timeoutMs?: number;
}

/** QEMU's exit code says nothing about the boot: look at the console, which `ended` gives in full. */
export function powerOn({
  uuid,
  bootUrl,
  firmware = 'bios',
  memoryMb = 512,
  forwards = {},
  services = {},
  timeoutMs = 400_000,
}: MachineOptions) {
  const network = [
    'user,id=net,restrict=on,ipv4=on,ipv6=on',
    `bootfile=${SERVICE_URL}/ipxe/`,
    // The `cmd:` form makes a connection for each request.
    ...Object.entries({ 80: new URL(bootUrl).port, ...services }).map(
      ([inner, outer]) => `guestfwd=tcp:${new URL(SERVICE_URL).hostname}:${inner}-cmd:busybox nc 127.0.0.1 ${outer}`,
    ),
    ...Object.entries(forwards).map(([outer, inner]) => `hostfwd=tcp:127.0.0.1:${outer}-:${inner}`),
  ];
  const flash = [`readonly=on,file=${OVMF}/OVMF_CODE.fd`, `snapshot=on,file=${OVMF}/OVMF_VARS.fd`];
  const args = [
    ...'-machine pc,graphics=off -accel tcg -nodefaults -display none -no-reboot -serial stdio'.split(' '),
    ...'-boot order=n,reboot-timeout=0,strict=on -device virtio-net-pci,netdev=net,bootindex=1'.split(' '),
    ...(firmware === 'uefi' ? flash.flatMap((drive) => ['-drive', `if=pflash,format=raw,${drive}`]) : []),
  ];
  const child = spawn(
    'qemu-system-x86_64',
    [...args, '-m', String(memoryMb), '-uuid', uuid, '-netdev', network.join(',')],
    {
      timeout: timeoutMs,
      killSignal: 'SIGKILL',
    },
  );
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  let printed = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (printed += text));
  const ended = once(child, 'exit').then(() => {
    process.off('exit', kill);
    return printed;
  });
  return {
    ended,
    console: () => printed,
    powerOff() {
      kill();
      return ended;
    },
  };
}
