import type { HostSpec } from '../../../api/node/host.js';
import { sh } from '../../../clients/ssh/shell.js';

export type PackageManager = 'apt-get' | 'dnf' | 'yum';

export const ISO_FOLDER = '/mnt/kubekey';
export const ISO_PATH = `${ISO_FOLDER}/repository.iso`;
const MOUNT = `${ISO_FOLDER}/repository`;
const DEFAULT_PACKAGES = ['socat', 'conntrack', 'ipset', 'ebtables', 'chrony', 'ipvsadm'];

export const UNMOUNT_ISO = sh`! mountpoint -q ${MOUNT} || umount ${MOUNT}`;

/** The ISO is a source for this one command only, so the host's own sources and indexes never change. */
export function packagesScript({ iso, update, packages }: HostSpec['repository'], manager: PackageManager): string {
  const names = packages.length > 0 ? packages : [...DEFAULT_PACKAGES, ...(manager === 'apt-get' ? [] : ['openssl'])];
  const fromIso = iso !== 'none';
  const mount = sh`
    mkdir -p ${MOUNT}
    mountpoint -q ${MOUNT} || mount -o loop,ro ${ISO_PATH} ${MOUNT}
    trap ${UNMOUNT_ISO} EXIT`;
  const install = manager === 'apt-get' ? withApt(names, fromIso, update) : withRpm(manager, names, fromIso, update);
  return ['set -e', ...(fromIso ? [mount] : []), ...install, ''].join('\n');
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
