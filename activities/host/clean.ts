import { readJobFile, runRepeatableJob, stopJobs } from '../../clients/ssh/jobs.js';
import { commandFailed, SLOW_SEC, type Session } from '../../clients/ssh/session.js';
import { sh } from '../../clients/ssh/shell.js';
import { CONTAINERD_CONFIG } from './plan/containerd.js';
import { CLOSE_FIREWALL, FIREWALL_SERVICE, RELOAD_FIREWALL } from './plan/firewall.js';
import { JOIN_LABEL, LEDGER } from './plan/join-script.js';
import { KUBELET_UNIT_PATH } from './plan/kubelet.js';
import { ISO_FOLDER, UNMOUNT_ISO } from './plan/packages.js';
import { withoutOurEdits } from './plan/system-files.js';
import { editFile, RESTORE_SETTINGS, weWrote } from './files.js';
import { KEEPALIVED_CONFIG } from './install.js';
import { OLD_HOST_NAME, setHostName } from './os.js';
import { CLAIM, FILES_BEFORE, RECORD, SHARED_FOLDERS } from './record.js';
import { STAGED } from './programs.js';

export interface CleanOptions {
  criSocket: string;
  /** KubeKey's controller provisioned the host, so it has no record of ours. */
  adopted: boolean;
}

/** Storage systems' data (/var/lib/rook, /var/openebs) is not among them. */
const STATE_FOLDERS = [
  '/var/lib/kubelet',
  '/var/lib/cni',
  '/var/lib/calico',
  '/var/log/pods',
  '/var/log/containers',
  '/var/log/calico',
  '/run/calico',
  '/run/flannel',
  '/run/kubeadm',
  '/run/cluster-api',
];

const CLEAR_NETWORK = sh`
  for tool in iptables ip6tables; do
    rules=$($tool-save 2>/dev/null) || continue
    ours='KUBE-|CNI-|cali[-:]|FLANNEL-|CILIUM_'
    ! echo "$rules" | grep -Eq "$ours" || echo "$rules" | grep -Ev "$ours" | $tool-restore
  done
  [ ! -e /sys/class/net/kube-ipvs0 ] || ! command -v ipvsadm || ipvsadm --clear
  for link in $(ls /sys/class/net | grep -E '^(kube-ipvs0|nodelocaldns|cni0|cilium_host|cilium_vxlan|flannel.*|cali.*)$'); do
    ip link delete "$link" || [ ! -e "/sys/class/net/$link" ]
  done
  for name in $(ls /run/netns 2>/dev/null | grep '^cni-'); do ip netns delete "$name"; done`;

/** A volume that is still mounted holds somebody's data, so it is unmounted, and the script fails if it cannot be. */
const REMOVE_STATE = sh`
  for folder in ${STATE_FOLDERS}; do
    [ -d "$folder" ] || continue
    folder=$(readlink -f "$folder")
    findmnt -rn -o TARGET | grep "^$folder/" | sort -r | while read -r mount; do umount "$(env printf %b "$mount")"; done
    find "$folder" -xdev -mindepth 1 -delete
    # The kubelet binds its folder on itself. A disk that the host mounts there stays.
    case $(findmnt -n -o FSROOT --mountpoint "$folder") in
      *"$folder") findmnt --fstab --mountpoint "$folder" || umount "$folder" || true ;;
    esac
    rmdir "$folder" 2>/dev/null || true
  done`;

const REMOVE_NEW_FILES = sh`
  touch ${FILES_BEFORE}
  find ${SHARED_FOLDERS} -depth 2>/dev/null | grep -vxFf ${FILES_BEFORE} | while IFS= read -r path; do
    if [ -d "$path" ] && [ ! -L "$path" ]; then rmdir "$path" || true; else rm -f "$path"; fi
  done`;

const REMOVE_EMPTY_FOLDERS = `
  find /etc/containerd /etc/slipway /etc/systemd/system/*.d -depth -type d -empty -delete 2>/dev/null || true
  rmdir /var/lib/calico 2>/dev/null || true`;

/** Undoes what we and Kubernetes made. Programs and packages stay. The claim goes last, so a retry finds the host ours. */
export async function clean(session: Session, options: CleanOptions): Promise<void> {
  for (const name of ['hook', 'join', 'member', 'configure', 'renew', 'packages', 'upgrade'])
    await stopJobs(session, `${name}-*`);
  const { key, code } = await runRepeatableJob(session, 'clean', 1200, cleanScript(options));
  if (code !== 0) throw commandFailed('clean up', session.where, code, await readJobFile(session, key, 'log'));

  for (const path of ['/etc/hosts', '/etc/fstab']) await editFile(session, path, withoutOurEdits);
  const release = sh`
    find ${RECORD} -mindepth 1 ! -path ${CLAIM} ! -path ${FILES_BEFORE} -delete
    sync
    rm -rf /run/slipway ${CLAIM} ${RECORD}
    sync /var/lib`;
  await session.within(SLOW_SEC).run('release the host', release);
}

function cleanScript({ criSocket, adopted }: CleanOptions): string {
  const ranKubeadm = adopted ? 'true' : sh`grep -qs ${` ${JOIN_LABEL} `} ${LEDGER}`;
  const kubeKeys = [KUBELET_UNIT_PATH, `${KUBELET_UNIT_PATH}.d/kubelet.conf`, '/usr/local/bin/kube-scripts'];
  const disable = (unit: string): string =>
    `! systemctl cat ${unit} >/dev/null 2>&1 || systemctl disable --now ${unit}`;
  // A worker's reset needs nothing from its cluster, and would wait for one that is gone.
  return `set -e
    if ${weWrote(KEEPALIVED_CONFIG)}; then ${disable('keepalived')}; fi
    if ${adopted ? 'true' : weWrote(KUBELET_UNIT_PATH)}; then ${disable('kubelet')}; fi
    if ${ranKubeadm}; then
      [ -e /etc/kubernetes/manifests/kube-apiserver.yaml ] || rm -f /etc/kubernetes/kubelet.conf
      ${sh`kubeadm reset -f --cri-socket ${criSocket}`}
      ${CLEAR_NETWORK}
      ${REMOVE_STATE}
    fi
    if ${weWrote(CONTAINERD_CONFIG)}; then ${disable('containerd')}; fi
    ${adopted ? sh`rm -rf ${kubeKeys}` : ''}
    opened=
    if ${weWrote(FIREWALL_SERVICE)}; then opened=yes; ${CLOSE_FIREWALL}; fi
    ${REMOVE_NEW_FILES}
    ${RESTORE_SETTINGS}
    ${REMOVE_EMPTY_FOLDERS}
    if [ -n "$opened" ]; then ${RELOAD_FIREWALL}; fi
    systemctl daemon-reload
    ${UNMOUNT_ISO}
    rm -rf --one-file-system ${ISO_FOLDER} ${STAGED}
    if [ -s ${OLD_HOST_NAME} ]; then ${setHostName(`"$(cat ${OLD_HOST_NAME})"`)}; fi
`;
}
