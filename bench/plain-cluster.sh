#!/usr/bin/env bash
# The baseline for `slipway up`: the same uploads and kubeadm commands over OpenSSH, one after the other.
# Usage: plain-cluster.sh INPUTS KEY ENDPOINT NAME,SSH_ADDRESS,SSH_PORT,ADDRESS...
set -euo pipefail
cd "$1"
key=$2 endpoint=$3:6443
shift 3
token=abcdef.0123456789abcdef certificates=$(openssl rand -hex 32) first=

on() { ssh -F none -i "$key" -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p "$port" "root@$at" "set -e; $*"; }

for host in "$@"; do
  IFS=, read -r name at port address <<<"$host"
  for file in kubeadm kubelet kubectl; do on "install /dev/stdin /usr/local/bin/$file" <$file; done
  on 'install /dev/stdin /usr/local/sbin/runc' <runc*
  on 'tar xz -C /usr/local' <containerd-*
  on 'tar xz -C /usr/local/bin' <crictl-*
  on 'mkdir -p /opt/cni/bin; tar xz -C /opt/cni/bin' <cni-plugins-*
  on 'install -D -m 644 /dev/stdin /etc/cni/net.d/10-test.conflist' <10-test.conflist
  on "tar x -C /; hostname $name; echo 1 >/proc/sys/net/ipv4/ip_forward
    systemctl daemon-reload; systemctl enable --now containerd; systemctl enable kubelet" <"$name.tar"

  join="kubeadm join $endpoint --token $token --discovery-token-unsafe-skip-ca-verification --ignore-preflight-errors SystemVerification"
  if [ -z "$first" ]; then
    first=$host
    on 'cat >kubeadm.yaml; systemctl start keepalived; kubeadm init --config kubeadm.yaml --upload-certs' <<END
$(cat kubeadm.yaml)
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
certificateKey: "$certificates"
localAPIEndpoint: {advertiseAddress: $address}
nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
END
  elif [[ $name == cp-* ]]; then
    on "$join --control-plane --certificate-key $certificates --apiserver-advertise-address $address; systemctl start keepalived"
  else
    on "$join"
  fi
done
IFS=, read -r name at port address <<<"$first"
on kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for condition=Ready --timeout 5m node "${@%%,*}"
