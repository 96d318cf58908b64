#!/bin/bash
# Usage: fetch-containerd.sh FILE
# Packs the containerd 2 of Debian unstable as its publisher packs it. No released Debian has that major version.
set -euo pipefail
final=$1
[ -e "$final" ] && exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial archives/partial

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Created-By: Packages' | grep -v security | head -1)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >sources.list
apt=(apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$work/lists"
  -o Dir::Cache="$work" -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" download containerd/sid
dpkg-deb -x containerd_*.deb root
tar -c -I 'gzip -1' -f "$final.partial" -C root/usr bin
mv "$final.partial" "$final"
