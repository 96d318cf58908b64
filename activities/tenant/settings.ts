import { blocked } from '../../api/problem.js';
import { parseInput } from '../../api/input.js';
import { addonsSchema, type Addons, type TenantParameters } from '../../api/tenant/index.js';
import type { PublicAccess } from './access.js';
import { applyPatches, type JsonObject } from './json-patch.js';
import { invalidParameter, networkOf, parseEndpoint, type Network } from './network.js';
import type { TenantDescription } from './source.js';
import { releaseOf, type Release } from './versions.js';

/** A description that is checked and has every default filled in. The objects follow from this alone. */
export interface TenantSettings {
  name: string;
  release: Release;
  network: Network;
  endpoint: string;
  /** Whether the API server's own address is IPv6. */
  onIPv6: boolean;
  discovery: PublicAccess;
  kubelet: JsonObject;
  addons: Addons;
}

export function settingsOf(
  description: Omit<TenantDescription, 'kubeconfig'> & { version: string },
  access: PublicAccess,
): TenantSettings {
  const { name, version, kamaji } = description;
  const { hostname, port } = new URL(access.server);
  const endpoint = parseEndpoint(description.endpoint || hostname, port || '443', 'The endpoint');
  const network = networkOf(description);
  return {
    name,
    release: releaseOf(version),
    network,
    endpoint,
    onIPv6: (kamaji?.address ?? endpoint).startsWith('['),
    discovery: description.endpoint && !kamaji ? { ...access, server: `https://${endpoint}` } : access,
    kubelet: kubeletConfiguration(description, network),
    addons: parseInput(addonsSchema, description.addons ?? {}, 'The list of add-ons', 'Correct that field.'),
  };
}

/** Only what kubeadm itself sets. A default written out by a newer library can stop an older kubelet. */
export function kubeletConfiguration(
  { cgroupDriver, kubeletPatches = [] }: TenantParameters,
  network: Network,
): JsonObject {
  if (cgroupDriver && !['systemd', 'cgroupfs'].includes(cgroupDriver)) {
    throw invalidParameter(`The cgroup driver ${JSON.stringify(cgroupDriver)} is unknown`, 'Use systemd or cgroupfs.');
  }
  const type = { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration' };
  const plain = {
    ...type,
    authentication: {
      anonymous: { enabled: false },
      webhook: { enabled: true },
      x509: { clientCAFile: '/etc/kubernetes/pki/ca.crt' },
    },
    authorization: { mode: 'Webhook' },
    cgroupDriver: cgroupDriver || 'systemd',
    clusterDNS: network.dnsAddresses,
    clusterDomain: network.domain,
    healthzBindAddress: '127.0.0.1',
    healthzPort: 10248,
    rotateCertificates: true,
    staticPodPath: '/etc/kubernetes/manifests',
  };
  const patched = { ...type, ...applyPatches(plain, kubeletPatches) };
  if (patched.apiVersion !== type.apiVersion || patched.kind !== type.kind) {
    throw blocked('InvalidPatch', 'A kubelet patch changes apiVersion or kind, and no node could join', {
      fix: 'Remove that patch.',
    });
  }
  return patched;
}
