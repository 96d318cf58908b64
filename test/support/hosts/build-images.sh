#!/bin/bash
# Usage: build-images.sh FOLDER
# Makes the layers of a control plane's images from Debian's packages, as tar files in FOLDER.
set -euo pipefail
final=$1
[ -d "$final" ] && exit 0
work=$final.partial
rm -rf "$work"
mkdir -p "$work"/{apt/lists/partial,apt/archives/partial,debs,libc,etcd,pause/opt,pause/usr/local/bin}
cd "$work/debs"

# kubeadm probes routes that the etcd of Debian 12 lacks, so that comes from Debian 13, with the C library that it needs.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Created-By: Packages' | grep -v security | head -1)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >../apt/sources.list
apt=(apt-get -qq -o Dir::Etc::SourceList="$work/apt/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$work/apt/lists"
  -o Dir::Cache="$work/apt" -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" download libc6/trixie etcd-server/trixie etcd-client/trixie
dpkg-deb -x libc6_*.deb ../libc
for deb in etcd-*.deb; do dpkg-deb -x "$deb" ../etcd; done
cd "$work"
rm -rf libc/usr/share libc/usr/lib/*/gconv etcd/usr/share
ln -s usr/lib libc/lib
ln -s usr/lib64 libc/lib64

mkdir -p etcd/opt etcd/usr/local/bin
cp "$(command -v busybox)" etcd/opt/busybox
# It is etcd 3.5, which has other names for two flags that kubeadm gives to 3.6.
cat >etcd/usr/local/bin/etcd <<'END'
#!/opt/busybox sh
for flag; do
  shift
  case $flag in
    --feature-gates=InitialCorruptCheck=true) flag=--experimental-initial-corrupt-check=true ;;
    --watch-progress-notify-interval=*) flag=--experimental-${flag#--} ;;
  esac
  set -- "$@" "$flag"
done
exec /usr/bin/etcd "$@"
END
cp "$(command -v busybox)" pause/opt/busybox
cat >pause/pause <<'END'
#!/opt/busybox sh
[ "${1:-}" != -v ] || exit 0
trap 'exit 0' TERM
/opt/busybox sleep 2147483647 &
wait
END
chmod +x etcd/usr/local/bin/etcd pause/pause
for layer in libc etcd pause; do tar -cf "$layer.tar" -C "$layer" .; done
rm -rf apt debs libc etcd pause
mv "$work" "$final"
