/** What a host must know of its cluster's network. */
import ipaddr from 'ipaddr.js';
import { configMaps } from '../../api/kubernetes.js';
import { clusterInfo } from '../../clients/kubernetes/bootstrap-tokens.js';
import type { Kube } from '../../clients/kubernetes/index.js';

export interface ClusterNetwork {
  /** The API server, as Nodes reach it. */
  endpoint?: { host: string; port: number };
  /** Of its pods and its Services. */
  ranges: string[];
  domain: string;
  cgroupDriver?: string;
}

/** From what `kubeadm join` itself reads. Only values that are safe in a file of settings are taken. */
export async function readNetwork(cluster: Kube): Promise<ClusterNetwork> {
  const names = ['kubeadm-config', 'kubelet-config'].map((name) => ({ namespace: 'kube-system', name }));
  const maps = await Promise.all([clusterInfo, ...names].map((ref) => cluster.get(configMaps, ref)));
  const text = maps.flatMap((map) => Object.values(map?.data ?? {})).join('\n');
  const field = (name: string): string | undefined =>
    new RegExp(`^ *${name}: *["']?([\\w.:/,[\\]-]+)`, 'm').exec(text)?.[1];
  const ranges = ['podSubnet', 'serviceSubnet'].flatMap((name) => field(name)?.split(',') ?? []);
  return {
    endpoint: endpointIn(field('server')),
    ranges: ranges.filter((range) => ipaddr.isValidCIDR(range)),
    domain: field('dnsDomain') ?? 'cluster.local',
    cgroupDriver: field('cgroupDriver'),
  };
}

export function endpointIn(url = ''): ClusterNetwork['endpoint'] {
  if (!URL.canParse(url)) return undefined;
  const { hostname, port } = new URL(url);
  return { host: hostname.replace(/[[\]]/g, ''), port: Number(port || 443) };
}
