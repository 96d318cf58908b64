/** What kubeadm's `addon kube-proxy` phase makes. */
import { bootstrapGroup } from '../../../clients/kubernetes/bootstrap-tokens.js';
import type { TenantSettings } from '../settings.js';
import {
  account,
  clusterBinding,
  group,
  inKubeSystem,
  kinds,
  readerOf,
  wanted,
  yamlConfigMap,
  type Wanted,
} from './wanted.js';

const ref = inKubeSystem('kube-proxy');
const labels = { 'k8s-app': 'kube-proxy' };
const configDir = '/var/lib/kube-proxy';
const accountDir = '/var/run/secrets/kubernetes.io/serviceaccount';

export function kubeProxyObjects(settings: TenantSettings): Wanted[] {
  return [
    wanted(kinds.serviceAccount, ref),
    clusterBinding('kubeadm:node-proxier', 'system:node-proxier', account('kube-proxy')),
    ...readerOf(ref, 'kube-proxy', [group(bootstrapGroup)]),
    configMap(settings),
    daemonSet(settings),
  ];
}

function configMap({ endpoint, onIPv6, network }: TenantSettings): Wanted {
  const name = 'default';
  const config = {
    apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
    kind: 'KubeProxyConfiguration',
    bindAddress: onIPv6 ? '::' : '0.0.0.0',
    clientConnection: { kubeconfig: `${configDir}/kubeconfig.conf` },
    clusterCIDR: network.podCidrs.join(','),
  };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server: `https://${endpoint}`, 'certificate-authority': `${accountDir}/ca.crt` } }],
    users: [{ name, user: { tokenFile: `${accountDir}/token` } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace: name } }],
    'current-context': name,
  };
  return yamlConfigMap(
    { ...ref, labels: { app: 'kube-proxy' } },
    { 'config.conf': config, 'kubeconfig.conf': kubeconfig },
  );
}

function daemonSet({ addons, release }: TenantSettings): Wanted {
  const { imageRepository, imageTag } = addons.kubeProxy ?? {};
  const repository = imageRepository?.replace(/\/+$/, '') || 'registry.k8s.io';
  const container = {
    name: 'kube-proxy',
    image: `${repository}/kube-proxy:${(imageTag || release.version).replaceAll('+', '_')}`,
    imagePullPolicy: 'IfNotPresent',
    command: ['/usr/local/bin/kube-proxy', `--config=${configDir}/config.conf`, '--hostname-override=$(NODE_NAME)'],
    env: [{ name: 'NODE_NAME', valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath: 'spec.nodeName' } } }],
    securityContext: { privileged: true },
    volumeMounts: [
      { name: 'kube-proxy', mountPath: configDir },
      { name: 'xtables-lock', mountPath: '/run/xtables.lock' },
      { name: 'lib-modules', mountPath: '/lib/modules', readOnly: true },
    ],
  };
  const pod = {
    serviceAccountName: 'kube-proxy',
    priorityClassName: 'system-node-critical',
    hostNetwork: true,
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    tolerations: [{ operator: 'Exists' }],
    containers: [container],
    volumes: [
      { name: 'kube-proxy', configMap: { name: 'kube-proxy' } },
      { name: 'xtables-lock', hostPath: { path: '/run/xtables.lock', type: 'FileOrCreate' } },
      { name: 'lib-modules', hostPath: { path: '/lib/modules' } },
    ],
  };
  const spec = {
    selector: { matchLabels: labels },
    updateStrategy: { type: 'RollingUpdate' },
    template: { metadata: { labels }, spec: pod },
  };
  return wanted(kinds.daemonSet, { ...ref, labels }, { spec });
}
