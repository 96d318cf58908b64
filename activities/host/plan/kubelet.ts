import { nodeAddresses, type HostSpec } from '../../../api/node/host.js';

export const KUBELET_UNIT_PATH = '/etc/systemd/system/kubelet.service';

const COMMAND =
  '/usr/local/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_NODE_ARGS';

export const KUBELET_UNIT = `[Unit]
Description=kubelet: the Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/local/bin/kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
`;

/** The node's address has a variable of its own, since /etc/default/kubelet replaces KUBELET_EXTRA_ARGS. */
export function kubeletDropIn(spec: HostSpec): string {
  const addresses = nodeAddresses(spec).join(',');
  const identity = `--hostname-override=${spec.name}${addresses && ` --node-ip=${addresses}`}`;
  return `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
Environment="KUBELET_NODE_ARGS=${identity}"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=${COMMAND} $KUBELET_EXTRA_ARGS
`;
}

export function kubeletFlags({ kubeletArgs }: HostSpec): string[] {
  return Object.entries(kubeletArgs)
    .map(([name, value]) => `--${name}=${value}`)
    .toSorted();
}

/** On the command line itself, since systemd splits a variable at its spaces. */
export function kubeletFlagsDropIn(spec: HostSpec): string {
  const words = kubeletFlags(spec).map((flag) => `"${flag.replace(/["\\]/g, '\\$&').replace(/[$%]/g, '$&$&')}"`);
  return `[Service]\nExecStart=\nExecStart=${COMMAND} ${words.join(' ')} $KUBELET_EXTRA_ARGS\n`;
}
