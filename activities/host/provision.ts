/** The steps from a blank host to a Node, as plain functions. Each opens one SSH connection, and can be run again. */
import { setTimeout as sleep } from 'node:timers/promises';
import { installPhases, type HostSpec, type InstallPhase } from '../../api/node/host.js';
import type { NodeHealth, RemainingWork } from '../../api/node/index.js';
import { isProblem, waiting, type Problem } from '../../api/problem.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { Session } from '../../clients/ssh/session.js';
import { refuseUnfit } from './check.js';
import type { HostDescription } from './description.js';
import { installBinaries, installPackages, installRuntime } from './install.js';
import { chooseAttempt, runAttempt, type JoinEnd } from './join.js';
import { clearNodeName, complaintsOf, findNode, healthOf } from './kube-node.js';
import { readNetwork } from './network.js';
import { prepareOs } from './os.js';
import { tokenIdOf, type CloudConfig } from './plan/cloud-config.js';
import { cloudConfigFor } from './plan/join-config.js';
import { hasSettings } from './plan/settings.js';
import type { Installation } from './programs.js';
import { claim, finishedPhases, markFinished, readFacts, RECORD, revisionOn, type HostFacts } from './record.js';
import { planSettings, restartIfDue, writeSettings } from './settings.js';
import { connect, inCluster, installing, onClaimedHost, type Step } from './step.js';
import { checkToken, mintToken, revokeToken } from './tokens.js';

/** A new Node turns Ready within seconds. Longer waits are the workflow's. */
const NODE_WAIT_MS = 15_000;
/** How long a cluster that does not answer holds up a join that can do without it. */
const CLUSTER_WAIT_MS = 15_000;

const installers: Record<InstallPhase, (installation: Installation) => Promise<string[] | void>> = {
  os: async ({ session, spec, facts }) => [...(await prepareOs(session, spec)), ...warningsOfGuards(spec, facts)],
  packages: (installation) => installPackages(installation),
  binaries: installBinaries,
  runtime: installRuntime,
};

function warningsOfGuards({ selinux, firewalld }: HostSpec, { guards }: HostFacts): string[] {
  return [
    ...(guards.selinux && !selinux ? ['SELinux is enforcing, which many network plugins do not bear'] : []),
    ...(guards.firewalld && !firewalld ? ["firewalld runs, and must let Kubernetes' ports and ranges through"] : []),
  ];
}

/** Changes nothing on a host that it refuses. */
export async function claimHost(step: Step): Promise<RemainingWork> {
  const { source, host, signal } = step;
  const description = await source.describe(host, signal);
  const { owner, spec } = description;
  return connect(step, description, async (session) => {
    const found = await readFacts(session);
    if (!found.claim) await Promise.all([checkHost(step, session, spec, found), description.supplies?.()]);
    await source.record(host, { type: 'claiming' }, signal);
    const facts = await claim(session, owner, found);
    const finished = finishedPhases(facts, spec);
    const progress = { finished, machineId: facts.machineId, revision: revisionOn(facts) };
    await source.record(host, { type: 'progress', ...progress }, signal);
    const isDue = (phase: InstallPhase): boolean => phase !== 'packages' || spec.repository.iso !== undefined;
    const phases = installPhases.filter((phase) => isDue(phase) && !finished.includes(phase));
    const hadSettings = facts.hasSettings && spec.revision !== undefined;
    const settings = !finished.includes('join') && (hasSettings(spec) || hadSettings);
    return { settings, phases, joinAttempt: await chooseAttempt(session) };
  }).catch((error: unknown) => {
    if (!isProblem(error, 'SudoRefused')) throw error;
    return refuseWithoutRoot(step, error);
  });
}

async function checkHost(
  step: Step,
  session: Session,
  spec: HostSpec,
  facts: HostFacts,
  refusal?: Problem,
): Promise<void> {
  const surroundings = await step.source.surroundings?.(step.host, facts.machineId, step.signal);
  const cgroupDriver = (): Promise<string | undefined> =>
    inCluster(step, async (kube) => (await readNetwork(kube)).cgroupDriver).catch((error: unknown) => {
      if (!isProblem(error)) throw error;
      return undefined;
    });
  const message = `does not let the user become root: ${refusal?.facts.message.split(': ').at(-1)}`;
  const flaws = refusal && [{ ...refusal.facts, message }];
  await refuseUnfit(session, { spec, facts, surroundings, cgroupDriver, flaws });
}

/** Most of the check needs no root, so the rest of what is wrong can be said along with that. */
async function refuseWithoutRoot(step: Step, refusal: Problem): Promise<never> {
  // Anew, as the host's key may have been recorded meanwhile.
  const { owner, login, spec } = await step.source.describe(step.host, step.signal);
  await connect(step, { owner, login: { ...login, withoutRoot: true } }, async (session) => {
    const isClaimed = await session.run('look for a claim', `[ ! -d ${RECORD} ] || echo yes`);
    if (!isClaimed) await checkHost(step, session, spec, await readFacts(session), refusal);
  });
  throw refusal;
}

/** Before anything is installed, since packages and hooks may need the files and the proxy. */
export function writeHostSettings(step: Step): Promise<void> {
  return installing(step, async (installation) => {
    const { session, spec, facts } = installation;
    if (finishedPhases(facts, spec).includes('join')) return;
    await writeSettings(installation, await planSettings(installation));
    await restartIfDue(session, ['containerd', 'kubelet']);
  });
}

/** Returns warnings. */
export function install(step: Step, phase: InstallPhase): Promise<string[]> {
  const { source, host, signal } = step;
  return installing(step, async (installation) => {
    const { session, spec, facts } = installation;
    let warnings: string[] = [];
    if (!finishedPhases(facts, spec).includes(phase)) {
      warnings = (await installers[phase](installation)) ?? [];
      await markFinished(session, phase, spec);
    }
    await source.record(host, { type: 'progress', finished: finishedPhases(await readFacts(session), spec) }, signal);
    return warnings;
  });
}

export function joinCluster(step: Step, attempt: number): Promise<JoinEnd> {
  return onClaimedHost(step, async (session, description, facts) => {
    step.note(`Attempt ${attempt}; its output is in /var/lib/slipway/jobs/join-${attempt}/log on the host`);
    const bootstrap = (hasJoined: boolean): Promise<CloudConfig> =>
      prepareBootstrap(step, description, facts, hasJoined);
    const end = await runAttempt(session, description.spec, attempt, bootstrap);
    if (end.state === 'interrupted') return end;

    if (!finishedPhases(facts, description.spec).includes('join'))
      await markFinished(session, 'join', description.spec);
    if (!description.cloudConfig) await inCluster(step, (kube) => revokeToken(kube, description.owner));
    await step.source.record(step.host, { type: 'joined', failedCommands: end.failedCommands }, step.signal);
    return end;
  });
}

async function prepareBootstrap(
  step: Step,
  { owner, spec, taints, cloudConfig }: HostDescription,
  facts: HostFacts,
  hasJoined: boolean,
): Promise<CloudConfig> {
  if (!cloudConfig) {
    return inCluster(step, async (kube) => {
      if (!hasJoined) await clearNodeName(kube, spec, facts.machineId);
      return cloudConfigFor(spec, await mintToken(kube, owner, step.signal), facts.inUserNamespace, taints);
    });
  }
  const tokenId = tokenIdOf(cloudConfig);
  if (hasJoined || tokenId === undefined) return cloudConfig;
  await inClusterIfPossible(step, async (kube) => {
    await checkToken(kube, tokenId);
    await clearNodeName(kube, spec, facts.machineId);
  });
  return cloudConfig;
}

/**
 * Bootstrap data is enough to join with, even if the worker has no kubeconfig for the cluster or cannot reach it. A
 * passing fault is no such case: the Node of the host's earlier life would stay, and kubeadm would refuse the name.
 */
async function inClusterIfPossible(step: Step, work: (kube: Kube) => Promise<void>): Promise<void> {
  for (const deadline = Date.now() + CLUSTER_WAIT_MS; ; await sleep(1000, undefined, { signal: step.signal })) {
    let isOwnCluster = true;
    try {
      return await inCluster(step, (kube) => {
        isOwnCluster = false;
        return work(kube);
      });
    } catch (error) {
      if (!isProblem(error) || ['TokenExpired', 'NodeNameTaken'].includes(error.facts.reason)) throw error;
      if (error.facts.kind !== 'fault') return;
      if (isOwnCluster) throw error;
      if (Date.now() >= deadline) return;
    }
  }
}

export function checkNode(step: Step): Promise<NodeHealth> {
  const { source, host, signal } = step;
  return inCluster(step, async (kube, cluster) => {
    const deadline = Date.now() + NODE_WAIT_MS;
    let node = await findNode(kube, cluster);
    while ((!node || (cluster.waitUntilHealthy && complaintsOf(node).length > 0)) && Date.now() < deadline) {
      await sleep(node ? 250 : 1000, undefined, { signal });
      node = await findNode(kube, cluster);
    }
    if (!node) {
      // This throws if the host is down, or has come back blank: then no kubelet is left to register.
      if (cluster.runsFromMemory) await onClaimedHost(step, () => Promise.resolve());
      throw waiting('NodeNotFound', `The host has joined, but the cluster has no Node named ${cluster.nodeName}`, {
        fix: 'See "journalctl -u kubelet" on the host. If the Node was deleted, restart the kubelet.',
      });
    }

    const { name } = node.metadata;
    const complaints = complaintsOf(node).join('; ');
    if (complaints && cluster.waitUntilHealthy) {
      await source.record(host, { type: 'registered', node }, signal);
      const fix = /network|cni/i.test(complaints)
        ? 'Install a network plugin.'
        : `See "kubectl describe node ${name}".`;
      throw waiting('NodeConditionsFailed', `Node ${name} has joined, but ${complaints}`, { fix });
    }
    await source.record(host, { type: 'ready', node, healthy: !complaints }, signal);
    return healthOf(node);
  });
}
