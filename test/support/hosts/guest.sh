#!/bin/bash
# Usage: guest.sh ROOT LINK ADDRESS
# Boots systemd from ROOT in namespaces of its own, plugged into the bridge of the current network namespace, and prints
# the process id of its init. When standard input closes, the power is cut: a test that dies leaves no guest behind.
# It exits with 3 if the guest asks for a reboot.
set -euo pipefail
export root=$1
link=$2 address=$3
cgroup=$(findmnt -n -t cgroup2 -o TARGET | head -1)/slipway-test-$$

cut_power() {
  [ -z "${launcher:-}" ] || kill -KILL "$launcher" 2>/dev/null || true
  until grep -q 'populated 0' "$cgroup/cgroup.events"; do sleep 0.05; done
  find "$cgroup" -depth -type d -delete
  ip link delete "$link" 2>/dev/null || true
}

boot() {
  set -e
  mount --rbind "$root" "$root"
  cd "$root"
  mount -t proc proc proc
  mount -t sysfs -o ro sysfs sys
  mount -t cgroup2 cgroup2 sys/fs/cgroup
  mount -t tmpfs -o mode=755 tmpfs dev
  for device in null zero full random urandom tty; do
    touch "dev/$device"
    mount --bind "/dev/$device" "dev/$device"
  done
  # kubelet insists on opening the kernel's log.
  touch dev/kmsg
  mount --bind /dev/null dev/kmsg
  mkdir dev/pts
  mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
  pivot_root . mnt
  umount -l /mnt
  exec env -i container=slipway /lib/systemd/systemd
}

become_root() {
  until grep -q 100000 /proc/self/gid_map; do sleep 0.02; done
  exec setpriv --reuid 0 --regid 0 --clear-groups unshare -nmpuiC --fork --kill-child bash -c boot
}
export -f boot become_root

await_namespace() {
  while [ "$(readlink "/proc/$launcher/ns/$1")" = "$(readlink "/proc/$$/ns/$1")" ]; do sleep 0.02; done
}

mkdir "$cgroup"
trap cut_power EXIT
chown 100000:100000 "$cgroup" "$cgroup"/cgroup.{procs,threads,subtree_control}

# The user namespace is what keeps kubelet from changing this machine's kernel settings.
(
  echo "$BASHPID" >"$cgroup/cgroup.procs"
  cd /
  exec unshare -U --keep-caps bash -c become_root
) </dev/null >&2 &
launcher=$!
disown

await_namespace user
echo '0 100000 65536' >"/proc/$launcher/uid_map"
echo '0 100000 65536' >"/proc/$launcher/gid_map"

await_namespace net
ip link add "$link" type veth peer name eth0 netns "$launcher"
ip link set "$link" master bridge0 up
nsenter -t "$launcher" -n ip -batch - <<END
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via 10.0.2.100
END

until pgrep -P "$launcher"; do
  kill -0 "$launcher"
  sleep 0.02
done
# An init that ends by itself was asked to reboot.
while read -r -t 0.3 _ || (($? > 128)); do kill -0 "$launcher" 2>/dev/null || exit 3; done
