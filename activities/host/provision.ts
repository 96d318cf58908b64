/** The steps of the node lifecycle, as plain functions. Each opens one SSH connection, and can be run again. */
import { setTimeout as sleep } from 'node:timers/promises';
import { installPhases, type InstallPhase } from '../../api/node/host.js';
import type { HostNeeds, NodeHealth, RemainingWork, SeenHost } from '../../api/node/index.js';
import { blocked, fault, isProblem, waiting } from '../../api/problem.js';
import { Kube } from '../../clients/kubernetes/index.js';
import type { Session } from '../../clients/ssh/session.js';
import { withHost, type Ssh } from './connect.js';
import { rebootOnce } from './reboot.js';
import { stage, upgrade } from './upgrade.js';
import type { HostAccess, HostDescription } from './description.js';
import type { Downloader } from './downloader.js';
import { clean } from './clean.js';
import { downloadsFor, installBinaries, installPackages, installRuntime, type Installation } from './install.js';
import { chooseAttempt, runAttempt, type JoinEnd } from './join.js';
import { prepareOs } from './os.js';
import { claim, claimedByAnother, finishedPhases, markFinished, readFacts, type HostFacts } from './record.js';
import { clearNodeName, complaintsOf, findNode, healthOf } from './kube-node.js';
import { tokenIdOf, type CloudConfig } from './plan/cloud-config.js';
import { cloudConfigFor } from './plan/join-config.js';
import type { NodeSource, TargetCluster } from './source.js';
import { checkToken, mintToken, revokeToken } from './tokens.js';

export interface Step {
  source: NodeSource;
  downloader: Downloader;
  ssh: Ssh;
  host: SeenHost;
  signal: AbortSignal;
  note(this: void, text: string): void;
}

/** A new Node turns Ready within seconds. Longer waits are the workflow's. */
const NODE_WAIT_MS = 15_000;
/** How long a cluster that does not answer holds up a join that can do without it. */
const CLUSTER_WAIT_MS = 15_000;

const installers: Record<InstallPhase, (installation: Installation) => Promise<string[] | void>> = {
  os: ({ session, spec }) => prepareOs(session, spec),
  packages: installPackages,
  binaries: installBinaries,
  runtime: installRuntime,
};

export async function claimHost(step: Step): Promise<RemainingWork> {
  const { source, host, signal } = step;
  const description = await source.describe(host, signal);
  const { owner, spec } = description;
  return connect(step, description, async (session) => {
    await source.record(host, { type: 'claiming' }, signal);
    const facts = await claim(session, owner, spec);
    const finished = finishedPhases(facts, spec);
    await source.record(host, { type: 'progress', finished, machineId: facts.machineId }, signal);
    const isDue = (phase: InstallPhase): boolean => phase !== 'packages' || spec.repository.iso !== undefined;
    const phases = installPhases.filter((phase) => isDue(phase) && !finished.includes(phase));
    return { phases, joinAttempt: await chooseAttempt(session) };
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

/** Proves that all that a join needs can be downloaded, before the host is reset for one. */
export async function fetchDownloads(
  { source, downloader, host, signal, note }: Step,
  needs: HostNeeds,
): Promise<void> {
  for (const download of downloadsFor((await source.describe(host, signal)).spec, needs)) {
    note(`Fetching ${download.title}`);
    await downloader.prefetch(download, signal);
  }
}

export function stageKubernetes(step: Step): Promise<void> {
  return installing(step, stage);
}

export async function upgradeKubelet(step: Step): Promise<void> {
  await permit(step, 'upgrade');
  return installing(step, upgrade);
}

export async function rebootHost(step: Step, id: string): Promise<void> {
  await permit(step, 'reboot');
  const description = await step.source.describe(step.host, step.signal);
  await connect(step, description, async (session) => {
    // One that runs from memory comes back without an owner.
    if ((await readFacts(session)).claim?.id === description.owner.id) await rebootOnce(session, id);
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

export async function cleanHost(step: Step): Promise<void> {
  const { source, host, signal } = step;
  await source.record(host, { type: 'cleaning' }, signal);
  const access = await source.access(host, signal);
  if (access) {
    await connect(step, access, async (session) => {
      const facts = await readFacts(session);
      const isOurs = facts.claim ? facts.claim.id === access.owner.id : access.adopted;
      if (isOurs) await clean(session, access);
    });
  }
  await source.record(host, { type: 'released' }, signal);
}

/** Whoever can schedule a step must get no more from it than the stored objects ask for. */
async function permit({ source, host, signal }: Step, action: 'upgrade' | 'reboot'): Promise<void> {
  if (!source.permit) throw blocked('Unsupported', `This kind of host has no ${action}`);
  await source.permit(host, action, signal);
}

function connect<T>(step: Step, { login }: HostAccess, work: (session: Session) => Promise<T>): Promise<T> {
  const { source, host, ssh, signal } = step;
  return withHost(
    { ssh, login, signal, trust: (key, where) => source.record(host, { type: 'hostKey', key, where }, signal) },
    work,
  );
}

function installing<T>(step: Step, work: (installation: Installation) => Promise<T>): Promise<T> {
  return onClaimedHost(step, (session, { spec }, facts) => {
    const deliver: Installation['deliver'] = (download, to) => {
      step.note(`Sending ${download.title}`);
      return step.downloader.deliver(session, download, to, step.signal);
    };
    return work({ session, spec, facts, deliver });
  });
}

async function onClaimedHost<T>(
  step: Step,
  work: (session: Session, description: HostDescription, facts: HostFacts) => Promise<T>,
): Promise<T> {
  const description = await step.source.describe(step.host, step.signal);
  return connect(step, description, async (session) => {
    const facts = await readFacts(session);
    if (!facts.claim) throw fault('Superseded', `${session.where} has come back blank, so the work begins again`);
    if (facts.claim.id !== description.owner.id) throw claimedByAnother(session.where, facts);
    return work(session, description, facts);
  });
}

async function inCluster<T>(step: Step, work: (kube: Kube, cluster: TargetCluster) => Promise<T>): Promise<T> {
  const cluster = await step.source.cluster(step.host, step.signal);
  const kube = Kube.of(cluster.context);
  try {
    return await work(kube.within(step.signal), cluster);
  } finally {
    await kube.close();
  }
}
