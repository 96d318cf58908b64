import { setTimeout as sleep } from 'node:timers/promises';
import { keyOf, pods, type Pod } from '../../api/kubernetes.js';
import { nodes, type KubeNode } from '../../api/node/objects.js';
import { waiting } from '../../api/problem.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { hasStatus, pathOf, type Kube } from '../../clients/kubernetes/index.js';

/** Cordons the Node and evicts its pods, as `kubectl drain --ignore-daemonsets --force` would. Throws while some stay. */
export async function drain(kube: Kube, node: KubeNode, signal: AbortSignal, patienceMs = 20_000): Promise<void> {
  const { name } = node.metadata;
  if (!node.spec?.unschedulable) await kube.patch(nodes, { name }, { spec: { unschedulable: true } });
  const isSilent = node.status?.conditions?.find(({ type }) => type === 'Ready')?.status === 'Unknown';

  for (const deadline = Date.now() + patienceMs; ; await sleep(500, undefined, { signal })) {
    const all = await kube.list(pods, { fieldSelector: `spec.nodeName=${name}` });
    const left = all.filter((pod) => mustLeave(pod) && !hasEnded(pod, isSilent));
    const [first] = left;
    if (!first) return;
    const refusals: string[] = [];
    await forEachAtOnce(
      left.filter(({ metadata }) => !metadata.deletionTimestamp),
      8,
      (pod) => evict(kube, pod, refusals),
    );
    const [refusal] = refusals.toSorted();
    if (refusal) throw waiting('DisruptionBudget', refusal, { fix: 'The drain goes on when the budget allows.' });
    if (Date.now() >= deadline)
      throw waiting(
        'Draining',
        `${left.length} pods are still ending on Node ${name}, such as ${keyOf(first.metadata)}`,
      );
  }
}

function mustLeave({ metadata, status }: Pod): boolean {
  if (metadata.annotations?.['kubernetes.io/config.mirror']) return false;
  const isFinished = ['Succeeded', 'Failed'].includes(status?.phase ?? '');
  return isFinished || !metadata.ownerReferences?.some(({ kind }) => kind === 'DaemonSet');
}

/**
 * The phase does not tell: a kubelet reports it before it has unmounted the pod's volumes. It confirms the end by a
 * deletion without grace, after which only finalizers hold the pod. A silent kubelet never does.
 */
function hasEnded({ metadata }: Pod, isSilent: boolean): boolean {
  return metadata.deletionTimestamp !== undefined && (isSilent || metadata.deletionGracePeriodSeconds === 0);
}

async function evict(kube: Kube, { metadata: { namespace, name } }: Pod, refusals: string[]): Promise<void> {
  try {
    await kube.request({
      action: `evict pod ${keyOf({ namespace, name })}`,
      method: 'POST',
      path: pathOf(pods, { namespace, name }, 'eviction'),
      body: JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } }),
    });
  } catch (error) {
    if (hasStatus(error, 429)) refusals.push(error.facts.message);
    else if (!hasStatus(error, 404)) throw error;
  }
}
