/** What kubeadm's `addon coredns` phase makes. */
import type { TenantSettings } from '../settings.js';
import { account, clusterBinding, inKubeSystem, kinds, wanted, type Wanted } from './wanted.js';

const labels = { 'k8s-app': 'kube-dns' };
const ports = [
  { name: 'dns', port: 53, protocol: 'UDP' },
  { name: 'dns-tcp', port: 53, protocol: 'TCP' },
  { name: 'metrics', port: 9153, protocol: 'TCP' },
];
const liveness = { name: 'liveness-probe', port: 8080, protocol: 'TCP' };
const readiness = { name: 'readiness-probe', port: 8181, protocol: 'TCP' };

export function coreDnsObjects(settings: TenantSettings): Wanted[] {
  const verbs = ['list', 'watch'];
  const rules = [
    { apiGroups: [''], resources: ['endpoints', 'services', 'pods', 'namespaces'], verbs },
    { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs },
  ];
  const Corefile = settings.addons.coreDNS?.corefile ?? corefile(settings);
  return [
    wanted(kinds.serviceAccount, inKubeSystem('coredns')),
    wanted(kinds.clusterRole, { name: 'system:coredns' }, { rules }),
    clusterBinding('system:coredns', 'system:coredns', account('coredns')),
    wanted(kinds.configMap, inKubeSystem('coredns'), { data: { Corefile } }),
    service(settings.network.dnsServiceAddresses),
    deployment(settings),
  ];
}

function corefile({ network: { domain }, release }: TenantSettings): string {
  const block = (head: string, lines: string[]): string[] => [`${head} {`, ...lines.map((line) => `    ${line}`), '}'];
  const plugins = [
    'errors',
    ...block('health', ['lameduck 5s']),
    'ready',
    ...block(`kubernetes ${domain} in-addr.arpa ip6.arpa`, [
      'pods insecure',
      'fallthrough in-addr.arpa ip6.arpa',
      'ttl 30',
    ]),
    'prometheus :9153',
    ...block('forward . /etc/resolv.conf', ['max_concurrent 1000']),
    ...(release.minor >= 32
      ? block('cache 30', [`disable success ${domain}`, `disable denial ${domain}`])
      : ['cache 30']),
    'loop',
    'reload',
    'loadbalance',
  ];
  return `${block('.:53', plugins).join('\n')}\n`;
}

function service(addresses: string[]): Wanted {
  const metadata = {
    ...inKubeSystem('kube-dns'),
    labels: { ...labels, 'kubernetes.io/cluster-service': 'true', 'kubernetes.io/name': 'CoreDNS' },
    annotations: { 'prometheus.io/port': '9153', 'prometheus.io/scrape': 'true' },
  };
  const spec = {
    selector: labels,
    ports: ports.map((each) => ({ ...each, targetPort: each.port })),
    clusterIP: addresses[0],
    clusterIPs: addresses,
    ipFamilies: addresses.map((address) => (address.includes(':') ? 'IPv6' : 'IPv4')),
    ipFamilyPolicy: addresses.length > 1 ? 'PreferDualStack' : 'SingleStack',
  };
  return wanted(kinds.service, metadata, { spec });
}

function deployment(settings: TenantSettings): Wanted {
  const apart = {
    labelSelector: { matchExpressions: [{ key: 'k8s-app', operator: 'In', values: ['kube-dns'] }] },
    topologyKey: 'kubernetes.io/hostname',
  };
  const pod = {
    serviceAccountName: 'coredns',
    priorityClassName: 'system-cluster-critical',
    dnsPolicy: 'Default',
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    tolerations: [
      { key: 'CriticalAddonsOnly', operator: 'Exists' },
      { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' },
    ],
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
    },
    volumes: [
      { name: 'config-volume', configMap: { name: 'coredns', items: [{ key: 'Corefile', path: 'Corefile' }] } },
    ],
    containers: [container(settings)],
  };
  const spec = {
    replicas: 2,
    selector: { matchLabels: labels },
    strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 1 } },
    template: { metadata: { labels }, spec: pod },
  };
  return wanted(kinds.deployment, { ...inKubeSystem('coredns'), labels }, { spec });
}

function container({ addons, release }: TenantSettings): object {
  const { imageRepository, imageTag } = addons.coreDNS ?? {};
  const given = imageRepository?.replace(/\/+$/, '');
  const repository = !given || given === 'registry.k8s.io' ? 'registry.k8s.io/coredns' : given;
  const namesProbePorts = release.minor >= 34;
  const httpGet = (path: string, { name, port }: typeof liveness): object => ({
    path,
    port: namesProbePorts ? name : port,
    scheme: 'HTTP',
  });
  return {
    name: 'coredns',
    image: `${repository}/coredns:${imageTag || release.coreDnsTag}`,
    imagePullPolicy: 'IfNotPresent',
    args: ['-conf', '/etc/coredns/Corefile'],
    ports: [...ports, ...(namesProbePorts ? [liveness, readiness] : [])].map(({ port, ...rest }) => ({
      ...rest,
      containerPort: port,
    })),
    volumeMounts: [{ name: 'config-volume', mountPath: '/etc/coredns', readOnly: true }],
    resources: { requests: { cpu: '100m', memory: '70Mi' }, limits: { memory: '170Mi' } },
    livenessProbe: {
      httpGet: httpGet('/health', liveness),
      initialDelaySeconds: 60,
      timeoutSeconds: 5,
      successThreshold: 1,
      failureThreshold: 5,
    },
    readinessProbe: { httpGet: httpGet('/ready', readiness) },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { add: ['NET_BIND_SERVICE'], drop: ['ALL'] },
    },
  };
}
