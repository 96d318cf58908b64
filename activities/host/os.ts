import type { HostSpec } from '../../api/node/host.js';
import { SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import {
  fstabWithoutSwap,
  hostsFileFor,
  LIST_SWAP_UNITS,
  MODULES,
  swapDropIns,
  SYSCTLS_TO_READ,
  wantedSysctls,
} from './plan/system-files.js';
import { editFile, installSettings } from './files.js';
import { ask, RECORD } from './record.js';

export const OLD_HOST_NAME = `${RECORD}/hostname`;

const FOLDERS = [
  '/usr/local/bin',
  '/etc/kubernetes/pki',
  '/etc/kubernetes/manifests',
  '/var/lib/calico',
  '/etc/cni/net.d',
  '/opt/cni/bin',
];

/** The kubelet does without it where /usr is read-only. */
const VOLUME_PLUGINS = '/usr/libexec/kubernetes/kubelet-plugins/volume/exec';

/** Names the host, turns swap off and sets up the kernel, now and at boot. Returns warnings. */
export async function prepareOs(session: Session, spec: HostSpec): Promise<string[]> {
  await editFile(session, '/etc/hosts', (text) => hostsFileFor(text, spec));
  await editFile(session, '/etc/fstab', fstabWithoutSwap);
  for (const [path, content] of swapDropIns(await session.run('look for swap', LIST_SWAP_UNITS)))
    await installSettings(session, path, content);
  await session.run(
    'set the host name',
    sh`[ -s ${OLD_HOST_NAME} ] || uname -n >${OLD_HOST_NAME}\n` + setHostName(sh`${spec.name}`),
  );
  await session.run('make the folders', sh`umask 022; mkdir -p ${FOLDERS}; mkdir -p ${VOLUME_PLUGINS} || true`);

  const readSysctls = sh`for key in ${SYSCTLS_TO_READ}; do echo "$key=$(cat "/proc/sys/$(echo "$key" | tr . /)")"; done`;
  const sysctls = Object.entries(wantedSysctls(await ask(session, 'read kernel settings', readSysctls)));
  await installSettings(session, '/etc/modules-load.d/slipway.conf', `${MODULES.join('\n')}\n`);
  // The name sorts after 99-sysctl.conf, which is /etc/sysctl.conf.
  const dropIn = sysctls.map(([key, value]) => `${key} = ${value}\n`).join('');
  await installSettings(session, '/etc/sysctl.d/99-zz-slipway.conf', dropIn);

  const script = sh`
    for module in ${MODULES}; do
      modprobe "$module" 2>/dev/null || [ -d "/sys/module/$module" ] || echo "module $module"
    done
    for setting in ${sysctls.map(([key, value]) => `${key}=${value}`)}; do
      file=/proc/sys/$(echo "\${setting%=*}" | tr . /)
      [ "$(cat "$file")" = "\${setting#*=}" ] || (echo "\${setting#*=}" >"$file") || echo "$setting"
    done 2>/dev/null
    [ "$(wc -l </proc/swaps)" -le 1 ] || swapoff -a 2>/dev/null || echo 'swap off'
    [ "$(cat /proc/sys/net/ipv4/ip_forward)" = 1 ] || { echo 'net.ipv4.ip_forward cannot be set' >&2; exit 1; }`;
  const refused = await session.within(SLOW_SEC).run('set up the kernel', script);
  return refused ? [`The kernel did not take: ${refused.split('\n').join(', ')}`] : [];
}

/** `word` is shell text. Without D-Bus, hostnamectl does not work. */
export function setHostName(word: string): string {
  return `hostnamectl set-hostname ${word} 2>/dev/null || { echo ${word} >/etc/hostname; hostname ${word}; }`;
}
