/**
 * Restarts a member's four programs by a signal, after which the kubelet starts them anew. Unlike a manifest that is
 * moved away, that is safe to interrupt, and it needs no tool of any runtime's.
 */
import { SLOW_SEC, type Session } from '../../clients/ssh/session.js';

/** A hosted control plane's programs have the same names, but not the host's network. The argument is a start in ticks. */
const DEFINE_RESTART = `
  restart_older_than() {
    pids=
    for file in $(grep -lxE 'etcd|kube-apiserver|kube-controller|kube-scheduler' /proc/[0-9]*/comm 2>/dev/null); do
      dir=\${file%/comm}
      [ "$(readlink "$dir/ns/net")" = "$(readlink /proc/self/ns/net)" ] || continue
      grep -qsa =/etc/kubernetes/ "$dir/cmdline" || continue
      [ "$(cut -d' ' -f22 "$dir/stat")" -lt "$1" ] && pids="$pids \${dir#/proc/}" || true
    done
    [ -n "$pids" ] || return 0
    kill $pids 2>/dev/null || true
    for tick in $(seq 40); do
      left=
      for pid in $pids; do [ ! -d "/proc/$pid" ] || left="$left $pid"; done
      [ -n "$left" ] || return 0
      sleep 0.25
    done
    kill -9 $left 2>/dev/null || true
  }`;

export const RESTART_PROGRAMS = `${DEFINE_RESTART}
  restart_older_than "$(cut -d' ' -f22 /proc/self/stat)"`;

/** A kubelet of a new minor version would restart them some time after its Node is Ready, perhaps in another's turn. */
export async function restartOlderThanKubelet(session: Session): Promise<void> {
  const script = `${DEFINE_RESTART}
    restart_older_than "$(cut -d' ' -f22 "/proc/$(systemctl show -p MainPID --value kubelet)/stat")"`;
  await session.within(SLOW_SEC).run('restart the control plane', script);
}
