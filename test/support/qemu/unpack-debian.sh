#!/bin/sh
# Unpacks Debian's cloud kernel and Ignition for the boot tests. Installing them would change how this machine boots.
set -eu
dir=${SLIPWAY_GUEST_DIR:-$HOME/.cache/slipway-guest}
[ -d "$dir/boot" ] && exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
download() {
  apt-get download ignition "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2; exit }')"
}
download || { apt-get update -qq && download; }
for deb in *.deb; do dpkg-deb -x "$deb" root; done
mkdir -p "$(dirname "$dir")"
mv -T root "$dir"
