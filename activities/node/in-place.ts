/** The steps around a KKInstance's in-place upgrade. Those on its host are the same as for a Site's machine. */
import { setTimeout as sleep } from 'node:timers/promises';
import { minorOf } from '../../api/node/host.js';
import { nodes, type KubeNode } from '../../api/node/objects.js';
import { fault, waiting } from '../../api/problem.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { bareVersion, findNode, kubeletVersionOf, readinessOf } from '../host/kube-node.js';
import { inCluster, type Step } from '../host/step.js';
import { cordon, evictPods } from '../site/machine/drain.js';

/** On a Node that the upgrade has cordoned. Anybody else's cordon stays. */
const CORDONED = 'slipway.dev/cordoned';
/** Longer waits are the workflow's. */
const patienceMs = 20_000;

function runs(node: KubeNode, version: string): boolean {
  return bareVersion(kubeletVersionOf(node) ?? '') === bareVersion(version);
}

export async function drainInstance(step: Step): Promise<void> {
  const { source, host, signal } = step;
  const turn = await source.awaitTurn?.(host, signal);
  if (!turn) throw fault('Superseded', 'No upgrade is asked for');
  await inCluster(step, async (kube, cluster) => {
    const node = await findNode(kube, cluster);
    if (!node) throw waiting('NodeNotFound', `The cluster has no Node named ${cluster.nodeName} to upgrade`);
    const { gitVersion } = await kube.request<{ gitVersion: string }>({ action: 'read the version', path: '/version' });
    if (
      !turn.isControlPlane &&
      minorOf({ kubernetesVersion: gitVersion }) < minorOf({ kubernetesVersion: turn.version })
    )
      throw waiting('WaitingForControlPlane', `The control plane still runs ${gitVersion}`, {
        fix: 'Upgrade it first.',
      });
    await source.record(host, { type: 'upgrading' }, signal);
    if (!turn.drains || runs(node, turn.version)) return;

    const mark = { metadata: { annotations: { [CORDONED]: 'true' } }, spec: { unschedulable: true } };
    if (!node.spec?.unschedulable) await kube.patch(nodes, node.metadata, mark);
    await evictPods(kube, node, await cordon(kube, node), { signal, patienceMs });
  });
}

/** Waits for the new kubelet, unless the upgrade is no longer asked for. */
export async function uncordonInstance(step: Step): Promise<void> {
  const { source, host, signal } = step;
  const turn = await source.awaitTurn?.(host, signal);
  await inCluster(step, async (kube, cluster) => {
    for (const deadline = Date.now() + patienceMs; ; await sleep(250, undefined, { signal })) {
      const node = await findNode(kube, cluster);
      if (!turn) return node && uncordon(kube, node);
      if (node && runs(node, turn.version) && readinessOf(node) === 'True') {
        await uncordon(kube, node);
        return source.record(host, { type: 'upgraded', node }, signal);
      }
      if (Date.now() >= deadline) {
        throw waiting('NodeNotReady', `Node ${cluster.nodeName} is not Ready on ${turn.version} yet`, {
          fix: 'If this lasts, see "journalctl -u kubelet" on the host.',
        });
      }
    }
  });
}

async function uncordon(kube: Kube, { metadata }: KubeNode): Promise<void> {
  const unmark = { metadata: { annotations: { [CORDONED]: null } }, spec: { unschedulable: null } };
  if (metadata.annotations?.[CORDONED]) await kube.patch(nodes, metadata, unmark);
}
