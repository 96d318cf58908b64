/** What firewalld must let through: a service for Kubernetes' ports, and a zone that trusts the cluster's own ranges. */
import type { HostSpec } from '../../../api/node/host.js';
import type { ClusterNetwork } from '../network.js';

export const FIREWALL_SERVICE = '/etc/firewalld/services/slipway.xml';

/** The kubelet, kube-proxy's health, NodePorts, and the two ports that network plugins use for VXLAN. */
const PORTS = ['10250/tcp', '10256/tcp', '30000-32767/tcp', '30000-32767/udp', '4789/udp', '8472/udp'];
const CONTROL_PLANE_PORTS = ['6443/tcp', '2379-2380/tcp'];

export function firewallFiles(
  { controlPlane }: HostSpec,
  { ranges }: ClusterNetwork,
): [path: string, content: string][] {
  const ports = [...PORTS, ...(controlPlane ? CONTROL_PLANE_PORTS : [])].map((each) =>
    each.replace(/(.*)\/(.*)/, '<port port="$1" protocol="$2"/>'),
  );
  const service = [...ports, ...(controlPlane ? ['<protocol value="vrrp"/>'] : [])];
  const sources = ranges.map((range) => `<source address="${range}"/>`);
  return [
    [FIREWALL_SERVICE, ['<service>', ...service, '</service>', ''].join('\n')],
    ['/etc/firewalld/zones/slipway.xml', ['<zone target="ACCEPT">', ...sources, '</zone>', ''].join('\n')],
  ];
}

/** In the default zone, whether or not firewalld runs. A running one shows it after its next reload. */
export const OPEN_FIREWALL =
  'firewall-offline-cmd --query-service=slipway || firewall-offline-cmd --add-service=slipway';
export const CLOSE_FIREWALL =
  '! firewall-offline-cmd --query-service=slipway || firewall-offline-cmd --remove-service-from-zone=slipway';
export const RELOAD_FIREWALL = '! systemctl is-active --quiet firewalld || firewall-cmd --reload';
