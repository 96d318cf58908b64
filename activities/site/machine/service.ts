/** The steps that take a machine out of service, and put it back. They reach its cluster, and not its host. */
import { setTimeout as sleep } from 'node:timers/promises';
import { parseDuration } from '../../../api/duration.js';
import { timestamp } from '../../../api/kubernetes.js';
import type { NodeHealth } from '../../../api/node/index.js';
import { leases, nodes, type KubeNode } from '../../../api/node/objects.js';
import { blocked, fault, isProblem, waiting } from '../../../api/problem.js';
import { stagedReason, type SeenMachine, type SiteMachine, type SiteMachineStatus } from '../../../api/site/machine.js';
import { idOf } from '../../../api/targets.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import { bareVersion, complaintsOf, healthOf, kubeletVersionOf, readinessOf } from '../../host/kube-node.js';
import { cordon, evictPods } from './drain.js';
import { keepLabels } from './labels.js';
import { ownNode, restoreNode, saveNode, withOwnNode } from './node.js';
import { changeStatus, currentMachine, requireTurn } from './record.js';
import { ending, entering, hasBegun, phaseOf, siteOf, upgradeOf } from './state.js';

export interface MachineStep {
  kube: Kube;
  seen: SeenMachine;
  signal: AbortSignal;
}

/** Longer waits are the workflow's. */
const patienceMs = 20_000;

export async function awaitTurn({ kube, seen }: MachineStep): Promise<void> {
  if (!(await currentMachine(kube, seen)).spec.operation?.turn)
    throw waiting(stagedReason, 'It has passed its checks, and waits for its turn');
}

/** When it has ended, the operation can no longer be cancelled. */
export async function drainNode(step: MachineStep): Promise<void> {
  const { kube, seen, signal } = step;
  await withOwnNode(kube, await currentMachine(kube, seen), signal, async (cluster, node) => {
    const machine = await changeStatus(kube, seen, (live) => {
      requireTurn(live);
      if (hasBegun(live) || live.spec.operation?.type !== seen.operation || live.spec.operation.cancelled)
        throw fault('Superseded', 'The machine is no longer to be drained');
      return {
        ...(phaseOf(live) === 'Running' && entering('Draining', live)),
        savedNode: saveNode(node, live.status?.savedNode),
        drain: live.status?.drain ?? { since: timestamp() },
      };
    });
    if (node && !machine.spec.operation?.abandon) await empty(step, machine, cluster, node);

    const drained = node && (await ownNode(cluster, machine));
    const next = seen.operation === 'Upgrade' ? 'Upgrading' : seen.operation === 'Reboot' ? 'Rebooting' : 'Cleaning';
    await changeStatus(kube, seen, (live) => ({
      ...entering(next, live),
      begun: live.spec.operation?.id,
      savedNode: saveNode(drained, live.status?.savedNode),
      drain: undefined,
    }));
  });
}

async function empty(
  { kube, seen, signal }: MachineStep,
  machine: SiteMachine,
  cluster: Kube,
  node: KubeNode,
): Promise<void> {
  const { since = timestamp(), pods: known } = machine.status?.drain ?? {};
  const found = await cordon(cluster, node);
  // If somebody has uncordoned the Node meanwhile, what has come to it since must leave too.
  const pods = known && node.spec?.unschedulable ? known : found;
  if (pods !== known && pods.length > 0) await changeStatus(kube, seen, () => ({ drain: { since, pods } }));

  const limit = machine.spec.operation?.drainTimeout;
  const deadline = Date.parse(since) + (parseDuration(limit ?? '') || Infinity);
  try {
    await evictPods(cluster, node, pods, { signal, patienceMs: Math.min(patienceMs, deadline - Date.now()) });
  } catch (error) {
    if (!isProblem(error, 'DisruptionBudget', 'Draining') || Date.now() < deadline) throw error;
    const id = idOf('site', siteOf(machine));
    throw blocked('DrainTimedOut', `The drain did not end within ${limit}. ${error.facts.message}`, {
      fix: `Let those pods leave, or raise rollout.drainTimeout. Then run \`slipway sync ${id}\`, or \`slipway cancel ${id}\`.`,
    });
  }
}

/** Until the Node is Ready, has what the old one had, and speaks for the kubelet that runs now. */
export async function awaitNode({ kube, seen, signal }: MachineStep): Promise<void> {
  const machine = await changeStatus(kube, seen, (live) =>
    phaseOf(live) === 'Returning' ? {} : entering('Returning', live),
  );
  const { name } = machine.spec.machine;
  await withOwnNode(kube, machine, signal, async (cluster) => {
    let saved = machine.status?.savedNode;
    const renewal = async (): Promise<string | undefined> =>
      (await cluster.get(leases, { namespace: 'kube-node-lease', name }))?.spec?.renewTime;
    // A Node stays Ready through a quick restart, whether or not its kubelet has come back.
    const keepsVersion = seen.operation === 'Reboot' || !upgradeOf(machine).kubernetes;
    const before = keepsVersion ? await renewal() : undefined;

    for (const deadline = Date.now() + patienceMs; ; await sleep(250, undefined, { signal })) {
      const node = await ownNode(cluster, machine);
      // First, as a network plugin may choose its Nodes by their labels.
      if (node && saved && saved.uid !== node.metadata.uid) {
        await restoreNode(cluster, node, saved);
        await keepLabels(cluster, node, machine.spec.machine);
        const savedNode = (saved = { ...saved, uid: node.metadata.uid });
        await changeStatus(kube, seen, () => ({ savedNode }));
      }
      const isSilent = before !== undefined && before === (await renewal());
      const lack =
        lackOf(node, seen, machine) ?? (isSilent ? 'its kubelet has not reported since its restart' : undefined);
      if (!lack) return;
      if (Date.now() >= deadline) {
        throw waiting(node ? 'NodeNotReady' : 'NodeNotFound', `Node ${name} is not back in service: ${lack}`, {
          fix: 'If this lasts, see "journalctl -u kubelet" on the host, and check the network plugin.',
        });
      }
    }
  });
}

function lackOf(node: KubeNode | undefined, { operation }: SeenMachine, { spec }: SiteMachine): string | undefined {
  if (!node) return 'its kubelet has not registered';
  if (readinessOf(node) !== 'True') return complaintsOf(node).join('; ');
  const version = kubeletVersionOf(node) ?? '';
  const isOld = operation === 'Upgrade' && bareVersion(version) !== bareVersion(spec.kubernetesVersion);
  return isOld ? `it reports ${version}, and not ${spec.kubernetesVersion}` : undefined;
}

function upgraded({ spec, status }: SiteMachine): SiteMachineStatus {
  return {
    hostsRevision: spec.hostsRevision,
    changedByHand: spec.operation?.overwrite ? undefined : status?.changedByHand,
  };
}

/** Ends the operation, unless it has `failed`: then its problem is reported next. A cordon that is not ours stays. */
export async function uncordonNode({ kube, seen, signal }: MachineStep, failed: boolean): Promise<NodeHealth> {
  const machine = await currentMachine(kube, seen);
  const { savedNode, kubernetesVersion } = machine.status ?? {};
  const node = await withOwnNode(kube, machine, signal, async (cluster, own) => {
    if (own?.spec?.unschedulable && savedNode && !savedNode.unschedulable)
      await cluster.patch(nodes, own.metadata, { spec: { unschedulable: null } });
    return own;
  });
  await changeStatus(kube, seen, (live) => ({
    ...ending('Running', seen.operation === 'Cancel' ? 'Its operation was cancelled' : 'It is back in service', live),
    ...(failed && { outcome: live.status?.outcome, conditions: live.status?.conditions }),
    ...(seen.operation === 'Upgrade' && !failed && upgraded(live)),
    kubernetesVersion: (node && kubeletVersionOf(node)) ?? kubernetesVersion,
  }));
  const { name } = machine.spec.machine;
  return node ? healthOf(node) : { name, healthy: false, kubeletVersion: kubernetesVersion ?? '' };
}
