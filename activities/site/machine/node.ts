/** A machine's Node: whether it is the machine's own, and what it keeps through an operation. */
import { ipAddressesIn, nodeAddresses } from '../../../api/node/host.js';
import { nodes, type KubeNode } from '../../../api/node/objects.js';
import type { SavedNode, SiteMachine } from '../../../api/site/machine.js';
import { idOfTaint } from '../../../api/site/pools.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import { withClusterOf } from '../control-plane.js';
import { givenTo } from './labels.js';
import { hostOf, siteOf } from './state.js';

/** The kubelet and Kubernetes' controllers set these anew, from what the new Node is like. */
const derivedLabel = /^(beta\.)?kubernetes\.io\/(hostname|os|arch)$/;
const derivedTaint = /^node\.(cloudprovider\.)?kubernetes\.io\//;

/** Connects to the machine's cluster. `node` is undefined if there is none of its name, or if that is another host's. */
export function withOwnNode<T>(
  kube: Kube,
  machine: SiteMachine,
  signal: AbortSignal,
  work: (cluster: Kube, node: KubeNode | undefined) => Promise<T>,
): Promise<T> {
  return withClusterOf(kube, siteOf(machine), machine.spec, signal, async (cluster) =>
    work(cluster, await ownNode(cluster, machine)),
  );
}

export async function ownNode(cluster: Kube, machine: SiteMachine): Promise<KubeNode | undefined> {
  const node = await cluster.get(nodes, { name: machine.spec.machine.name });
  return node && isOwnNode(node, machine) ? node : undefined;
}

/** A name proves nothing. Cloned hosts can share a machine ID, so that counts only with no address to compare. */
export function isOwnNode({ status }: KubeNode, machine: SiteMachine): boolean {
  const { machineId, kubernetesVersion } = machine.status ?? {};
  const hasJoined = kubernetesVersion !== undefined;
  if (!hasJoined && machineId === undefined) return false;

  const { ssh, internalAddress } = hostOf(machine);
  const ours = nodeAddresses({ address: ssh.address, internalAddress });
  const its = (status?.addresses ?? []).flatMap(({ address }) => ipAddressesIn(address));
  if (ours.length > 0 && its.length > 0) return ours.some((address) => its.includes(address));
  return machineId && status?.nodeInfo?.machineID ? status.nodeInfo.machineID === machineId : hasJoined;
}

/** A cordon counts only the first time: after that it may be ours. */
export function saveNode(node: KubeNode | undefined, old: SavedNode | undefined): SavedNode | undefined {
  // A Node that has not got its labels back yet has nothing to save.
  if (!node || (old?.uid && old.uid !== node.metadata.uid)) return old;
  const { uid, labels = {} } = node.metadata;
  // The Site gives its own anew, as they are by then.
  const given = givenTo(node);
  return {
    uid,
    labels: Object.fromEntries(
      Object.entries(labels).filter(([key]) => !derivedLabel.test(key) && !given.labels.includes(key)),
    ),
    taints: node.spec?.taints?.filter(
      (taint) => !derivedTaint.test(taint.key) && !given.taints.map(idOfTaint).includes(idOfTaint(taint)),
    ),
    unschedulable: old ? old.unschedulable : node.spec?.unschedulable,
  };
}

/** Gives a new Node what the old one had. It has registered with the taints already, unless its host was adopted. */
export async function restoreNode(cluster: Kube, { metadata }: KubeNode, saved: SavedNode): Promise<void> {
  await cluster.update(nodes, metadata, ({ spec: { taints = [] } = {} }) => {
    const lacking = saved.taints?.filter(
      (old) => !taints.some((has) => has.key === old.key && has.effect === old.effect),
    );
    return {
      metadata: { labels: saved.labels },
      spec: { taints: [...taints, ...(lacking ?? [])], unschedulable: saved.unschedulable },
    };
  });
}
