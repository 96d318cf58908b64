/** Emptying a Node, as `kubectl drain --ignore-daemonsets --force --delete-emptydir-data` does. */
import { setTimeout as sleep } from 'node:timers/promises';
import { keyOf, pods, type Pod } from '../../../api/kubernetes.js';
import { nodes, type KubeNode } from '../../../api/node/objects.js';
import { isProblem, waiting } from '../../../api/problem.js';
import { forEachAtOnce } from '../../../clients/concurrency.js';
import { hasStatus, pathOf, type Kube } from '../../../clients/kubernetes/index.js';
import { readinessOf } from '../../host/kube-node.js';
import { listOf } from '../rows.js';

/**
 * Cordons the Node, and returns the UIDs of the pods that must leave. Later ones tolerate the cordon, and would come
 * back as often as they were evicted.
 */
export async function cordon(kube: Kube, { metadata: { name }, spec }: KubeNode): Promise<string[]> {
  if (!spec?.unschedulable) await kube.patch(nodes, { name }, { spec: { unschedulable: true } });
  return (await podsOn(kube, name)).filter(mustLeave).map(({ metadata }) => metadata.uid);
}

/** Evicts those pods, and waits for their end. Throws while some stay, and names them. */
export async function evictPods(
  kube: Kube,
  node: KubeNode,
  uids: string[],
  { signal, patienceMs }: { signal: AbortSignal; patienceMs: number },
): Promise<void> {
  const { name } = node.metadata;
  const isSilent = readinessOf(node) === 'Unknown';
  for (const deadline = Date.now() + patienceMs; ; await sleep(500, undefined, { signal })) {
    const left = (await podsOn(kube, name)).filter(
      (pod) => uids.includes(pod.metadata.uid) && !hasEnded(pod, isSilent),
    );
    if (left.length === 0) return;
    const refusals = new Map<string, string>();
    await forEachAtOnce(
      left.filter(({ metadata }) => !metadata.deletionTimestamp),
      8,
      async (pod) => {
        const refusal = await evict(kube, pod);
        if (refusal) refusals.set(keyOf(pod.metadata), refusal);
      },
    );
    const staying = [...refusals.keys()].toSorted();
    if (staying[0]) {
      throw waiting('DisruptionBudget', `Pods stay on Node ${name}: ${listOf(staying)}. ${refusals.get(staying[0])}`, {
        fix: 'The drain goes on when the budget allows.',
      });
    }
    if (Date.now() >= deadline) {
      const ending = listOf(left.map(({ metadata }) => keyOf(metadata)));
      throw waiting('Draining', `Pods are still ending on Node ${name}: ${ending}`);
    }
  }
}

function podsOn(kube: Kube, node: string): Promise<Pod[]> {
  return kube.list(pods, { fieldSelector: `spec.nodeName=${node}` });
}

function mustLeave({ metadata, status }: Pod): boolean {
  if (metadata.annotations?.['kubernetes.io/config.mirror']) return false;
  const isFinished = ['Succeeded', 'Failed'].includes(status?.phase ?? '');
  return isFinished || metadata.ownerReferences?.find(({ controller }) => controller)?.kind !== 'DaemonSet';
}

/**
 * The phase does not tell: a kubelet reports it before it has unmounted the pod's volumes. It confirms the end by a
 * deletion without grace, after which only finalizers hold the pod. A silent kubelet never does.
 */
function hasEnded({ metadata }: Pod, isSilent: boolean): boolean {
  return metadata.deletionTimestamp !== undefined && (isSilent || metadata.deletionGracePeriodSeconds === 0);
}

/** Resolves to the API server's refusal, if it gives one. */
async function evict(kube: Kube, { metadata: { namespace, name, uid } }: Pod): Promise<string | undefined> {
  // The UID spares a StatefulSet's next pod of that name, on another Node.
  const eviction = { metadata: { namespace, name }, deleteOptions: { preconditions: { uid } } };
  try {
    await kube.request({
      action: `evict pod ${keyOf({ namespace, name })}`,
      method: 'POST',
      path: pathOf(pods, { namespace, name }, 'eviction'),
      body: JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', ...eviction }),
    });
    return undefined;
  } catch (error) {
    // The pods of a namespace that is being deleted cannot be evicted, and go with it.
    const goesAnyway = isProblem(error, 'Forbidden') && error.message.includes('being terminated');
    if (goesAnyway || hasStatus(error, 404, 409)) return undefined;
    // 500 is the answer for a pod that two budgets cover.
    if (hasStatus(error, 429, 500)) return error.facts.message;
    throw error;
  }
}
