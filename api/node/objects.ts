/** KubeKey's and Cluster API's objects, and the Node, as far as slipway reads them. */
import type { Kind, KubeObject } from '../kubernetes.js';
import type { GivenHostSpec } from './host.js';

export const KUBEKEY_GROUP = 'infrastructure.cluster.x-k8s.io';
export const CLUSTER_API_GROUP = 'cluster.x-k8s.io';
/** Newest first. The fields that slipway reads are the same in both. */
export const CLUSTER_API_VERSIONS = ['v1beta2', 'v1beta1'] as const;

export const instanceFinalizer = `kkinstance.${KUBEKEY_GROUP}`;

export const instanceLabels = {
  cluster: `${CLUSTER_API_GROUP}/cluster-name`,
  kkCluster: `kkcluster.${KUBEKEY_GROUP}/cluster-name`,
  controlPlane: `${CLUSTER_API_GROUP}/control-plane`,
};

export const instanceAnnotations = {
  paused: `${CLUSTER_API_GROUP}/paused`,
  inPlaceUpgrade: `kkcluster.${KUBEKEY_GROUP}/in-place-upgrade-version`,
  /** Set by a person: let go of a deleted instance without cleaning its host. */
  abandon: 'slipway.dev/abandon',
  /** Set by a person, on the KKCluster. */
  sandboxImage: 'slipway.dev/sandbox-image',
  /** Set by a person, on the KKCluster: the checks that are passed over, with commas between. */
  ignoreChecks: 'slipway.dev/ignore-checks',
  /** On a Machine. */
  excludeDraining: `machine.${CLUSTER_API_GROUP}/exclude-node-draining`,
  /** The key that the host showed first. */
  hostKey: 'slipway.dev/host-key',
  /** The user, port and Secret that worked. Written before the first change, and lets deletion do without owners. */
  login: 'slipway.dev/login',
};

export interface Auth {
  user?: string;
  port?: number;
  password?: string;
  privateKey?: string;
  privateKeyPath?: string;
  secret?: string;
  /** In nanoseconds. */
  timeout?: number;
}

/** Cluster API's kind of condition. */
export interface InstanceCondition {
  type: string;
  status: string;
  severity?: string;
  reason?: string;
  message?: string;
  lastTransitionTime: string;
}

export interface InstanceStatus {
  instanceState?: string;
  conditions?: InstanceCondition[];
  failureReason?: string;
  failureMessage?: string;
  nodeRef?: { apiVersion: string; kind: string; name: string; uid: string };
  nodeInfo?: Record<string, string>;
}

export interface KKInstance extends KubeObject {
  spec?: Partial<Pick<GivenHostSpec, 'name' | 'address' | 'internalAddress' | 'arch' | 'repository'>> & {
    auth?: Auth;
    containerManager?: GivenHostSpec['containerManager'] & { type?: string };
  };
  status?: InstanceStatus;
}

export interface KKCluster extends KubeObject {
  spec?: Pick<GivenHostSpec, 'component' | 'registry'> & {
    distribution?: string;
    nodes?: { auth?: Auth; instances?: { name?: string; address?: string; internalAddress?: string }[] };
  };
}

export interface Cluster extends KubeObject {
  spec?: { paused?: boolean; infrastructureRef?: { name?: string; namespace?: string } };
}

export interface Machine extends KubeObject {
  spec?: { version?: string; bootstrap?: { dataSecretName?: string } };
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface KubeNode extends KubeObject {
  spec?: { providerID?: string; unschedulable?: boolean; taints?: Taint[] };
  status?: {
    addresses?: { type: string; address: string }[];
    conditions?: { type: string; status: string; message?: string }[];
    nodeInfo?: Record<string, unknown>;
  };
}

function namespacedKind<T extends KubeObject>(apiVersion: string, kind: string): Kind<T> {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s`, namespaced: true };
}

export const kkInstances = namespacedKind<KKInstance>(`${KUBEKEY_GROUP}/v1beta1`, 'KKInstance');
export const kkMachines = namespacedKind(`${KUBEKEY_GROUP}/v1beta1`, 'KKMachine');
export const kkClusters = namespacedKind<KKCluster>(`${KUBEKEY_GROUP}/v1beta1`, 'KKCluster');
export const nodes: Kind<KubeNode> = { apiVersion: 'v1', kind: 'Node', plural: 'nodes', namespaced: false };
export const leases = namespacedKind<KubeObject & { spec?: { renewTime?: string } }>('coordination.k8s.io/v1', 'Lease');

export interface ClusterApiKinds {
  clusters: Kind<Cluster>;
  machines: Kind<Machine>;
}

export function clusterApiKinds(version: string): ClusterApiKinds {
  const apiVersion = `${CLUSTER_API_GROUP}/${version}`;
  return { clusters: namespacedKind(apiVersion, 'Cluster'), machines: namespacedKind(apiVersion, 'Machine') };
}
