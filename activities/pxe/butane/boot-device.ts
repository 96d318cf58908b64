import { invalid, overlay, type Config, type Filesystem, type Luks, type Partition, type Pins } from './config.js';
import type { Dialect } from './variants.js';

export interface BootDevice {
  layout?: string;
  luks?: Pins & Pick<Luks, 'device' | 'discard' | 'cex'>;
  mirror?: { devices?: string[] };
}

const bios = { label: 'bios', sizeMiB: 1, typeGuid: '21686148-6449-6E6F-744E-656564454649' };
const prep = { label: 'prep', sizeMiB: 4, typeGuid: '9E1A2D38-C612-4316-AA26-8B49521E5A8B' };
const esp = { label: 'esp', sizeMiB: 127, typeGuid: 'C12A7328-F81F-11D2-BA4B-00A0C93EC93B' };
const reserved = { label: 'reserved', sizeMiB: 1, typeGuid: '8DA63339-0007-60C0-C436-083AC8230908' };

/** The partitions that come before boot and root in Fedora CoreOS's disk image. */
const firmwarePartitions = new Map([
  ['x86_64', [bios, esp]],
  ['aarch64', [reserved, esp]],
  ['ppc64le', [prep, reserved]],
]);

/** These cannot be mirrored. Where the disk must be named, root is the partition of that number. */
const s390xLayouts = new Map([
  ['s390x-eckd', { disk: /\/dev\/dasd[a-z]$/, example: '/dev/dasda', root: 2 }],
  ['s390x-zfcp', { disk: /\/dev\/sd[a-z]$/, example: '/dev/sda', root: 4 }],
  ['s390x-virt', undefined],
]);

/** Moves the root file system onto a mirror, an encrypted volume, or both. */
export function withBootDevice(config: Config, bootDevice: BootDevice, dialect: Dialect): Config {
  checkBootDevice(bootDevice, dialect);
  const { layout = 'x86_64', luks = {}, mirror: { devices = [] } = {} } = bootDevice;
  const mirrored = devices.length > 0;
  if (!mirrored && !isEncrypted(luks)) return config;

  const storage = mirrored ? mirrorOf(devices, firmwarePartitions.get(layout) ?? []) : {};
  let root = mirrored ? '/dev/md/md-root' : '/dev/disk/by-partlabel/root';
  if (isEncrypted(luks)) {
    const { device: disk, discard, cex, ...clevis } = luks;
    const number = s390xLayouts.get(layout)?.root;
    const volume = { name: 'root', label: 'luks-root', device: number ? `${disk}${number}` : root, wipeVolume: true };
    storage.luks = [{ ...volume, discard, ...(cex?.enabled ? { cex } : { clevis }) }];
    root = '/dev/mapper/root';
  }
  storage.filesystems = [...(storage.filesystems ?? []), formatted(root, 'xfs', 'root')];
  return overlay({ storage }, config);
}

function isEncrypted({ tpm2, tang, cex }: NonNullable<BootDevice['luks']>): boolean {
  return Boolean(tpm2 || tang?.length || cex?.enabled);
}

function mirrorOf(devices: string[], firmware: Partition[]): NonNullable<Config['storage']> {
  const partitions = [...firmware, { label: 'boot', sizeMiB: 384 }, { label: 'root' }];
  const onEachDisk = (label: string): string[] =>
    devices.map((_, index) => `/dev/disk/by-partlabel/${label}-${index + 1}`);
  const espDevices = firmware.includes(esp) ? onEachDisk('esp') : [];
  return {
    disks: devices.map((device, index) => ({
      device,
      wipeTable: true,
      partitions: partitions.map((partition) => ({ ...partition, label: `${partition.label}-${index + 1}` })),
    })),
    raid: [
      // With its superblock at the end, a member looks like a plain file system to GRUB.
      { name: 'md-boot', level: 'raid1', devices: onEachDisk('boot'), options: ['--metadata=1.0'] },
      { name: 'md-root', level: 'raid1', devices: onEachDisk('root') },
    ],
    filesystems: [
      ...espDevices.map((device, index) => formatted(device, 'vfat', `esp-${index + 1}`)),
      formatted('/dev/md/md-boot', 'ext4', 'boot'),
    ],
  };
}

function formatted(device: string, format: string, label: string): Filesystem {
  return { device, format, label, wipeFilesystem: true };
}

function checkBootDevice({ layout, luks = {}, mirror: { devices = [] } = {} }: BootDevice, dialect: Dialect): void {
  const { level, warn } = dialect;
  const layouts = [...firmwarePartitions.keys(), ...(level >= 6 ? s390xLayouts.keys() : [])];
  if (layout !== undefined && !layouts.includes(layout))
    throw invalid('boot_device.layout', `must be one of ${layouts.join(', ')}`);
  if (devices.length === 1 || new Set(devices).size < devices.length)
    throw invalid('boot_device.mirror.devices', 'must be two or more different disks');
  if (devices.length > 0 && layout === undefined) {
    if (level >= 7) throw invalid('boot_device.layout', 'is required with a mirror');
    warn('boot_device.layout', 'is not given, so the mirror is laid out for x86_64');
  }

  const onS390x = s390xLayouts.has(layout ?? '');
  const named = s390xLayouts.get(layout ?? '');
  if (onS390x && devices.length > 0) throw invalid('boot_device.mirror', 'is not possible on s390x');
  if (named && !named.disk.test(luks.device ?? ''))
    throw invalid('boot_device.luks.device', `must name a disk such as ${named.example} with this layout`);
  if (luks.cex?.enabled && !onS390x) throw invalid('boot_device.luks.cex', 'needs an s390x layout');
  if (luks.cex?.enabled && (luks.tpm2 || luks.tang?.length))
    throw invalid('boot_device.luks.cex', 'cannot be combined with tang or tpm2');
  if (level >= 7 && luks.device && !isEncrypted(luks)) throw invalid('boot_device.luks', 'needs tang, tpm2 or cex');
}
