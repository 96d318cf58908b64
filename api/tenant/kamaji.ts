import type { Kind, KubeObject } from '../kubernetes.js';
import type { AddonName, JsonPatch } from './index.js';

/** The annotations of a TenantControlPlane that decide the work. */
export const tenantAnnotations = {
  ownPhases: 'slipway.dev/own-phases',
  addons: 'slipway.dev/addons',
  dialAddress: 'slipway.dev/dial-address',
  kubeconfigKey: 'kamaji.clastix.io/kubeconfig-secret-key',
  paused: 'kamaji.clastix.io/paused',
} as const;

/** The fields of Kamaji's object that slipway reads or writes. */
export interface TenantControlPlane extends KubeObject {
  spec?: {
    controlPlane?: { ingress?: { hostname?: string }; gateway?: { hostname?: string } };
    kubernetes?: { kubelet?: { cgroupfs?: string; configurationJSONPatches?: JsonPatch[] } };
    networkProfile?: {
      advertiseAddress?: string;
      clusterDomain?: string;
      dnsServiceIPs?: string[];
      podCidr?: string;
      podCidrs?: string[];
      serviceCidr?: string;
      serviceCidrs?: string[];
    };
    addons?: Partial<Record<AddonName, { imageRepository?: string; imageTag?: string }>>;
  };
  status?: {
    controlPlaneEndpoint?: string;
    kubeconfig?: { admin?: { secretName?: string } };
    kubernetesResources?: { version?: { status?: string; version?: string } };
    kubeadmPhase?: { bootstrapToken?: { checksum?: string; lastUpdate?: string } };
    addons?: Partial<Record<AddonName, { enabled: boolean; lastUpdate?: string }>>;
  };
}

export const tenantControlPlanes: Kind<TenantControlPlane> = {
  apiVersion: 'kamaji.clastix.io/v1alpha1',
  kind: 'TenantControlPlane',
  plural: 'tenantcontrolplanes',
  namespaced: true,
};
