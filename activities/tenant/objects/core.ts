/** What kubeadm's upload-config and bootstrap-token phases make, without a token. */
import { bootstrapGroup, clusterInfo } from '../../../clients/kubernetes/bootstrap-tokens.js';
import type { TenantSettings } from '../settings.js';
import {
  clusterBinding,
  group,
  inKubeSystem,
  kinds,
  readerOf,
  user,
  wanted,
  yamlConfigMap,
  type Wanted,
} from './wanted.js';

const joiners = group(bootstrapGroup);
const nodes = group('system:nodes');
const approver = 'system:certificates.k8s.io:certificatesigningrequests';

export function coreObjects({ name, release, endpoint, network, kubelet, discovery }: TenantSettings): Wanted[] {
  const ClusterConfiguration = {
    apiVersion: `kubeadm.k8s.io/${release.minor >= 31 ? 'v1beta4' : 'v1beta3'}`,
    kind: 'ClusterConfiguration',
    clusterName: name,
    kubernetesVersion: release.version,
    controlPlaneEndpoint: endpoint,
    imageRepository: 'registry.k8s.io',
    networking: {
      dnsDomain: network.domain,
      podSubnet: network.podCidrs.join(','),
      serviceSubnet: network.serviceCidrs.join(','),
    },
  };
  const cluster = { server: discovery.server, 'certificate-authority-data': discovery.authorityData };

  return [
    yamlConfigMap(inKubeSystem('kubeadm-config'), { ClusterConfiguration }),
    ...readerOf(inKubeSystem('kubeadm-config'), 'kubeadm:nodes-kubeadm-config', [joiners, nodes]),

    yamlConfigMap(inKubeSystem('kubelet-config'), { kubelet }),
    ...readerOf(inKubeSystem('kubelet-config'), 'kubeadm:kubelet-config', [nodes, joiners]),

    yamlConfigMap(clusterInfo, { kubeconfig: { apiVersion: 'v1', kind: 'Config', clusters: [{ name: '', cluster }] } }),
    ...readerOf(clusterInfo, 'kubeadm:bootstrap-signer-clusterinfo', [user('system:anonymous')]),

    wanted(
      kinds.clusterRole,
      { name: 'kubeadm:get-nodes' },
      { rules: [{ apiGroups: [''], resources: ['nodes'], verbs: ['get'] }] },
    ),
    clusterBinding('kubeadm:get-nodes', 'kubeadm:get-nodes', joiners),
    clusterBinding('kubeadm:kubelet-bootstrap', 'system:node-bootstrapper', joiners),
    clusterBinding('kubeadm:node-autoapprove-bootstrap', `${approver}:nodeclient`, joiners),
    clusterBinding('kubeadm:node-autoapprove-certificate-rotation', `${approver}:selfnodeclient`, nodes),
    // From kubeadm 1.35.5 the API server's certificate is in no admin group, and `logs` and `exec` need this.
    clusterBinding(
      'kubeadm:apiserver-kubelet-client',
      'system:kubelet-api-admin',
      user('kube-apiserver-kubelet-client'),
    ),
    clusterBinding('kubeadm:cluster-admins', 'cluster-admin', group('kubeadm:cluster-admins')),
  ];
}
