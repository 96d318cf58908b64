#!/bin/bash
# Usage: build-root.sh guest|vm ROOT APT_SOURCES_FILE...
set -euo pipefail
kind=$1 final=$2
shift 2
# Another test file may have built it while this one waited for the lock.
[ -d "$final" ] && exit 0

root=$final.partial
rm -rf --one-file-system "$root"
packages=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,iptables,kmod,procps,conntrack,socat,libseccomp2
[ "$kind" = guest ] && packages=$packages,keepalived,curl
[ "$kind" = vm ] && packages=$packages,udev,linux-image-cloud-amd64,tiny-initramfs

# The mount namespace keeps mmdebstrap's mounts off this machine, even if it is killed.
unshare --mount mmdebstrap --quiet --mode=root --variant=apt --include="$packages" \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/zoneinfo/*' \
  "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root" "$@"

chroot "$root" useradd --create-home --shell /bin/bash --groups sudo admin
chroot "$root" systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer systemd-networkd-wait-online.service \
  console-getty.service
rm -f "$root"/etc/apt/sources.list "$root"/etc/apt/sources.list.d/* "$root"/etc/ssh/ssh_host_* "$root"/var/lib/dbus/machine-id
: >"$root/etc/resolv.conf"
: >"$root/etc/machine-id"
: >"$root/etc/fstab"
echo blank >"$root/etc/hostname"
printf '127.0.0.1 localhost\n127.0.1.1 blank\n' >"$root/etc/hosts"

if [ "$kind" = vm ]; then
  printf '[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n' >"$root/etc/systemd/network/eth0.network"
  chroot "$root" systemctl --quiet enable systemd-networkd
  # The packaged initrd does not find a virtio disk.
  chroot "$root" mktirfs -o /boot/test.img -m no -M no --include-modules=virtio_pci,virtio_blk "$(ls "$root/lib/modules")"
else
  # All guests share one user's quota of 200 kernel keys, and no container starts without one. A service would take two.
  printf '[Service]\nKeyringMode=inherit\n' | install -D -m 644 /dev/stdin "$root/usr/lib/systemd/system/service.d/keyring.conf"
  # chown clears setuid bits, so they are noted first and put back.
  special=$(find "$root" -type f -perm /6000 -printf '%m %p\n')
  find "$root" -printf '%U %G\n' | sort -u | while read -r user group; do
    chown -hR --from="$user:$group" "$((user + 100000)):$((group + 100000))" "$root"
  done
  while read -r mode path; do chmod "$mode" "$path"; done <<<"$special"
fi
mv "$root" "$final"
