import { identityOf, invalid, type Config } from './config.js';
import type { Dialect } from './variants.js';

const unitName = /\.(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$/;

/** The commonest of the mistakes for which Ignition would fail the boot, or do what was not meant. */
export function checkEntries(config: Config, { lacks, name, warn }: Dialect): void {
  const { storage = {}, systemd = {}, passwd = {} } = config;
  const paths = new Set<string>();
  for (const list of ['files', 'directories', 'links'] as const) {
    for (const [index, { path, mode = 0 }] of (storage[list] ?? []).entries()) {
      const at = `storage.${list}[${index}]`;
      if (paths.has(path)) throw invalid(`${at}.path`, 'is used twice');
      if (mode < 0 || mode > 0o7777) throw invalid(`${at}.mode`, 'must be from 0 to 07777');
      if (looksOctal(mode, list === 'directories'))
        warn(`${at}.mode`, `is decimal, and so means 0${mode.toString(8)}; did you mean 0${mode}?`);
      paths.add(path);
    }
  }
  for (const list of ['disks', 'filesystems'] as const) checkUnique(storage[list], `storage.${list}`, 'device');
  for (const list of ['raid', 'luks'] as const) checkUnique(storage[list], `storage.${list}`, 'name');
  for (const list of ['users', 'groups'] as const) checkUnique(passwd[list], `passwd.${list}`, 'name');
  for (const [index, { partitions }] of (storage.disks ?? []).entries())
    checkUnique(partitions, `storage.disks[${index}].partitions`, 'number or label');
  checkNames(systemd.units, 'systemd.units', unitName, 'a unit type such as .service');
  for (const [index, { dropins }] of (systemd.units ?? []).entries())
    checkNames(dropins, `systemd.units[${index}].dropins`, /\.conf$/, '.conf');

  const sections = {
    ...storage,
    kernel_arguments: config.kernelArguments,
    clevis: storage.luks?.find(({ clevis }) => clevis),
  };
  for (const [section, content] of Object.entries(sections))
    if (content && lacks?.test(section)) warn(section, `is not supported by ${name}, and may fail the boot`);
}

function checkUnique(entries: object[] | undefined, at: string, field: string): void {
  const seen = new Set<unknown>();
  for (const [index, entry] of (entries ?? []).entries()) {
    if (seen.has(identityOf(entry))) throw invalid(`${at}[${index}].${field}`, 'is used twice');
    seen.add(identityOf(entry));
  }
}

function checkNames(entries: { name: string }[] | undefined, at: string, ending: RegExp, example: string): void {
  checkUnique(entries, at, 'name');
  const index = entries?.findIndex(({ name }) => !ending.test(name)) ?? -1;
  if (index >= 0) throw invalid(`${at}[${index}].name`, `must end in ${example}`);
}

/** Whether the mode is strange, while its decimal digits, read as octal, are not. */
function looksOctal(mode: number, directory: boolean): boolean {
  return /^[0-7]+$/.test(`${mode}`) && !isUsual(mode, directory) && isUsual(parseInt(`${mode}`, 8), directory);
}

function isUsual(mode: number, directory: boolean): boolean {
  const [special = 0, owner = 0, group = 0, others = 0] = [9, 6, 3, 0].map((shift) => (mode >> shift) & 7);
  const readers = [owner, group, others].filter(Boolean);
  const narrowing = (group & ~owner) === 0 && (others & ~group) === 0;
  // Whoever has any right may read, and may execute if the owner may.
  if (!narrowing || !readers.every((rights) => (rights & 5) === (4 | (owner & 1)))) return false;
  if (owner === 0) return mode === 0;
  const [executable, writable] = [(owner & 1) > 0, (owner & 2) > 0];
  if (directory) return executable && special < 4 && (special === 0 || writable);
  return special === 0 || (special % 2 === 0 && executable && (others & 2) === 0);
}

/** Warns of partitions that do not fit Fedora CoreOS's own. */
export function checkCoreOsDisks(written: Config, mirrored: string[], { level, warn }: Dialect): void {
  const numbers = new Map(
    Object.entries({ 'BIOS-BOOT': 1, 'PowerPC-PReP-boot': 1, 'EFI-SYSTEM': 2, boot: 3, root: 4 }),
  );
  for (const [disk, { device, wipeTable, partitions = [] }] of (written.storage?.disks ?? []).entries()) {
    const kept = !(wipeTable ?? mirrored.includes(device));
    for (const [index, { label, number, sizeMiB }] of partitions.entries()) {
      const at = `storage.disks[${disk}].partitions[${index}]`;
      const usual = numbers.get(label ?? '');
      if (kept && usual && number !== usual) warn(`${at}.number`, `should be ${usual}, or a second one is made`);
      if (level >= 6 && kept && label !== undefined && !number && device !== '/dev/disk/by-id/coreos-boot-disk')
        warn(at, 'has no number, so an existing partition is not reused');
      if (label !== 'root') continue;
      if (sizeMiB && sizeMiB < 8192) warn(`${at}.size_mib`, 'leaves root less than 8 GiB');
      if (!sizeMiB && partitions.some(({ startMiB }, other) => other !== index && !startMiB))
        warn(at, 'cannot grow; give it size_mib, or give the other partitions start_mib');
    }
  }
}
