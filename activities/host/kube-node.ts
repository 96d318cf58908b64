/** The host's Node object. */
import { nodeAddresses, type HostSpec } from '../../api/node/host.js';
import type { NodeHealth } from '../../api/node/index.js';
import { nodes, type KubeNode } from '../../api/node/objects.js';
import { blocked } from '../../api/problem.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { TargetCluster } from './source.js';

const PRESSURES = ['MemoryPressure', 'DiskPressure', 'PIDPressure'];

export async function findNode(kube: Kube, { nodeName, providerId }: TargetCluster): Promise<KubeNode | undefined> {
  const named = await kube.get(nodes, { name: nodeName });
  if (named || providerId === undefined) return named;
  return (await kube.list(nodes)).find(({ spec }) => spec?.providerID === providerId);
}

/** `True`, `False`, or `Unknown` once its kubelet has fallen silent. Undefined before its first report. */
export function readinessOf({ status }: KubeNode): string | undefined {
  return status?.conditions?.find(({ type }) => type === 'Ready')?.status;
}

export function kubeletVersionOf({ status }: KubeNode): string | undefined {
  const version = status?.nodeInfo?.kubeletVersion;
  return typeof version === 'string' ? version : undefined;
}

/** Without the `v`, and without a distribution's suffix, as in v1.34.3+k3s1. */
export function bareVersion(version: string): string {
  return version.replace(/^v|[-+].*/g, '');
}

export function healthOf(node: KubeNode): NodeHealth {
  const healthy = complaintsOf(node).length === 0;
  return { name: node.metadata.name, healthy, kubeletVersion: String(kubeletVersionOf(node)) };
}

/** What is wrong with a Node; empty if it is healthy. */
export function complaintsOf({ status }: KubeNode): string[] {
  const conditions = status?.conditions ?? [];
  const ready = conditions.find(({ type }) => type === 'Ready');
  return [
    ...(ready?.status === 'True' ? [] : [`it is not Ready (${ready?.message ?? 'its kubelet has not reported'})`]),
    ...conditions
      .filter(({ type, status }) => PRESSURES.includes(type) && status === 'True')
      .map(({ type }) => `it has ${type}`),
  ];
}

/** Before a host joins: deletes the Node of its earlier life, and refuses to take the name of another machine's. */
export async function clearNodeName(kube: Kube, spec: HostSpec, machineId: string): Promise<void> {
  const node = await kube.get(nodes, { name: spec.name });
  if (!node) return;
  if (isOfHost(node, spec, machineId)) await kube.delete(nodes, node.metadata, { uid: node.metadata.uid });
  const namesake = namesakeIn(node, spec, machineId);
  if (namesake === undefined) return;
  throw blocked('NodeNameTaken', `The cluster has a Ready Node named ${spec.name} on another machine (${namesake})`, {
    fix: 'Give this host another name, or remove that Node.',
  });
}

/** The address of a Node of the host's name, if that is Ready and another machine's. */
export function namesakeIn(node: KubeNode | undefined, spec: HostSpec, machineId: string): string | undefined {
  if (!node || isOfHost(node, spec, machineId) || readinessOf(node) !== 'True') return undefined;
  return node.status?.addresses?.[0]?.address ?? 'of no known address';
}

/** Cloned machines can share an ID, so it counts only where there is no address to compare. */
function isOfHost({ status }: KubeNode, spec: HostSpec, machineId: string): boolean {
  const own = nodeAddresses(spec);
  if (own.length === 0) return status?.nodeInfo?.machineID === machineId;
  return status?.addresses?.some(({ address }) => own.includes(address)) ?? false;
}
