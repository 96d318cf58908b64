import type { HostSpec } from '../../../api/node/host.js';
import { sh } from '../../../clients/ssh/shell.js';
import { USE_PROXY } from './proxy.js';

export type PackageManager = 'apt-get' | 'dnf' | 'yum';

export const ISO_FOLDER = '/mnt/kubekey';
export const ISO_PATH = `${ISO_FOLDER}/repository.iso`;
const MOUNT = `${ISO_FOLDER}/repository`;

/** chrony conflicts with each of these, or would fight it for the clock. */
const TIME_SERVICES = ['systemd-timesyncd', 'ntp', 'ntpd', 'ntpsec', 'openntpd'].map((name) => `${name}.service`);

export const LOOK_FOR_PACKAGES = sh`
  for name in apt-get dnf yum; do command -v $name >/dev/null && echo manager=$name && break; done
  for unit in ${TIME_SERVICES}; do
    [ ! -e /usr/lib/systemd/system/$unit ] && [ ! -e /lib/systemd/system/$unit ] || echo keepsTime=yes
  done`;

/** What another attempt would not mend. */
export const LASTING_FAILURE =
  /Unable to locate package|no installation candidate|remove is disabled|[Uu]nmet dependencies|No match for argument|No package |conflicting requests|no enabled repo/;

export function conntrackPackage(manager: PackageManager): string {
  return manager === 'apt-get' ? 'conntrack' : 'conntrack-tools';
}

export function defaultPackages(manager: PackageManager, keepsTime: boolean): string[] {
  const more = [...(keepsTime ? [] : ['chrony']), ...(manager === 'apt-get' ? [] : ['openssl'])];
  return ['socat', conntrackPackage(manager), 'ipset', 'ebtables', 'ipvsadm', ...more];
}

export const UNMOUNT_ISO = sh`! mountpoint -q ${MOUNT} || umount ${MOUNT}`;

/** The ISO is a source for this one command only, so the host's own sources and indexes never change. */
export function packagesScript(
  { iso, update, packages: names }: HostSpec['repository'],
  manager: PackageManager,
): string {
  const fromIso = iso !== 'none';
  const mount = sh`
    mkdir -p ${MOUNT}
    mountpoint -q ${MOUNT} || mount -o loop,ro ${ISO_PATH} ${MOUNT}
    trap ${UNMOUNT_ISO} EXIT`;
  const install = manager === 'apt-get' ? withApt(names, fromIso, update) : withRpm(manager, names, fromIso, update);
  return ['set -e', USE_PROXY, ...(fromIso ? [mount] : []), ...install, ''].join('\n');
}

function withApt(names: string[], fromIso: boolean, update: boolean): string[] {
  const [list, indexes] = [`${ISO_FOLDER}/kubekey.list`, `${ISO_FOLDER}/lists`];
  const onlyIso = [`Dir::Etc::SourceList=${list}`, 'Dir::Etc::SourceParts=-', `Dir::State::Lists=${indexes}`];
  const settings = ['DPkg::Lock::Timeout=600', 'Dpkg::Options::=--force-confold', ...(fromIso ? onlyIso : [])];
  const apt = ['apt-get', '-q', '-y', ...settings.flatMap((setting) => ['-o', setting])];
  return [
    'export DEBIAN_FRONTEND=noninteractive',
    ...(fromIso ? [sh`mkdir -p ${indexes}/partial; echo ${`deb [trusted=yes] file:${MOUNT} ./`} >${list}`] : []),
    // After a power cut, apt refuses to work until this has run.
    'dpkg --configure -a --force-confold || true',
    ...(fromIso || update ? [sh`${apt} update`] : []),
    sh`${apt} install --no-remove ${names}`,
  ];
}

function withRpm(manager: string, names: string[], fromIso: boolean, update: boolean): string[] {
  const command = [manager, '-y', ...(fromIso ? [`--setopt=reposdir=${ISO_FOLDER}`] : [])];
  const source = `[kubekey]\nname=kubekey\nbaseurl=file://${MOUNT}\ngpgcheck=0\nmetadata_expire=0`;
  return [
    ...(fromIso ? [sh`echo ${source} >${ISO_FOLDER}/kubekey.repo`] : []),
    ...(update ? [sh`${command} makecache`] : []),
    sh`${command} install ${names}`,
  ];
}
