import { isObjectName } from '../../api/kubernetes.js';
import { instanceAnnotations, instanceLabels, kkInstances, type ClusterApiKinds } from '../../api/node/objects.js';
import type { NodeInput, SeenHost } from '../../api/node/index.js';
import { blocked, fault, isProblem, Problem, waiting, type ProblemFacts } from '../../api/problem.js';
import { isSitePart } from '../../api/targets.js';
import { embeddedContext, readSecretValue, type Kube } from '../../clients/kubernetes/index.js';
import type { NodeSource } from '../host/source.js';
import { finishedIn, hasUpgradedTo, isUpgrading, reports } from './conditions.js';
import { accessTo, criSocketIn, describeInstance, describeUpgrade, refuseIfStopped } from './describe.js';
import {
  findClusterApi,
  inputsOf,
  isAbandoned,
  isFamilyPaused,
  isReleased,
  links,
  refIn,
  rememberedLogin,
  upgradeAskedOf,
  type Family,
} from './family.js';
import { recordEvent } from './record.js';
import { checkUpgrade, isControlPlane, leads, readPeers, refuseOutOfTurn } from './turn.js';

export interface InstanceOptions {
  /** The only folder that `auth.privateKeyPath` may lead into. Default: none. */
  sshKeyDir?: string;
}

/** The hosts that KKInstances describe. */
export function kkInstanceSource(cluster: Kube, { sshKeyDir }: InstanceOptions = {}): NodeSource {
  let clusterApi: ClusterApiKinds | undefined;

  async function gather(target: NodeInput, signal: AbortSignal): Promise<Family | undefined> {
    if (isSitePart(target)) throw blocked('InvalidInput', "A Site's machine is provisioned by the site lifecycle");
    const kube = cluster.within(signal);
    const instance = await kube.get(kkInstances, target);
    if (!instance || isReleased(instance)) return undefined;

    clusterApi ??= await findClusterApi(kube);
    if (!clusterApi) {
      throw waiting('KindNotServed', 'The API server serves no Clusters and Machines of Cluster API', {
        fix: 'Install Cluster API, or `slipway crds node | slipway apply -f -`.',
      });
    }
    const family: Family = { instance };
    try {
      for (const [member, kind, nameIn] of links(clusterApi)) {
        const name = nameIn(family);
        if (name && isObjectName(name)) family[member] = await kube.get(kind, refIn(family, name));
      }
    } catch (error) {
      if (isProblem(error, 'KindNotServed')) clusterApi = undefined;
      throw error;
    }
    return family;
  }

  async function current(host: SeenHost, signal: AbortSignal): Promise<Family> {
    const family = await gather(host.target, signal);
    if (!family || inputsOf(family) !== host.inputs)
      throw fault('Superseded', 'The KKInstance or an owner has changed');
    return family;
  }

  /** A pause counts from the moment that it is stored, not from when a watch brings the news. */
  async function unpaused(host: SeenHost, signal: AbortSignal): Promise<Family> {
    const family = await current(host, signal);
    if (isFamilyPaused(family)) throw fault('Superseded', 'The KKInstance was paused');
    return family;
  }

  function peersOf(family: Family, signal: AbortSignal): Promise<Family[]> {
    return clusterApi
      ? readPeers(cluster.within(signal), clusterApi, family)
      : Promise.reject(fault('Superseded', 'Cluster API has changed'));
  }

  return {
    async read(target, signal) {
      const family = await gather(target, signal);
      if (!family) return undefined;
      const { metadata, status } = family.instance;
      const goal = metadata.deletionTimestamp ? 'clean' : finishedIn(status).includes('join') ? 'check' : 'provision';
      return { target, goal, inPlace: inPlaceOf(family), inputs: inputsOf(family), paused: isFamilyPaused(family) };
    },

    async describe(host, signal) {
      const family = await unpaused(host, signal);
      const version = upgradeAskedOf(family);
      if (version === undefined) return describeInstance(family, sshKeyDir);
      checkUpgrade(family, version);
      const upgrade = {
        kubernetes: !reports(family.instance.status, version),
        leads: isControlPlane(family) && leads(family, await peersOf(family, signal), version),
      };
      return { ...(await describeUpgrade(family, version, sshKeyDir)), upgrade };
    },

    async awaitTurn(host, signal) {
      const family = await unpaused(host, signal);
      const version = upgradeAskedOf(family);
      if (version === undefined) return undefined;
      checkUpgrade(family, version);
      if (!isUpgrading(family.instance.status)) refuseOutOfTurn(family, await peersOf(family, signal), version);
      const drains = family.machine?.metadata.annotations?.[instanceAnnotations.excludeDraining] === undefined;
      return { version, drains, isControlPlane: isControlPlane(family) };
    },

    async permit(host, action, signal) {
      const family = await unpaused(host, signal);
      if (action !== 'upgrade' || upgradeAskedOf(family) === undefined || !isUpgrading(family.instance.status))
        throw fault('Superseded', `The KKInstance asks for no ${action} just now`);
    },

    async access(host, signal) {
      const family = await unpaused(host, signal);
      const { instance } = family;
      const isOurs = rememberedLogin(instance) !== undefined;
      const adopted = !isOurs && finishedIn(instance.status).includes('join');
      if (isAbandoned(instance) || !(isOurs || adopted)) return undefined;
      const access = await accessTo(family, sshKeyDir).catch((error: unknown) => {
        // The run's own problem is shown too, not only the one that `record` writes.
        throw isProblem(error) ? new Problem(withAbandon(error.facts)) : error;
      });
      return { ...access, criSocket: criSocketIn(instance), adopted };
    },

    async cluster(host, signal) {
      const family = await current(host, signal);
      refuseIfStopped(family);
      const { metadata, spec } = family.instance;
      const clusterName = metadata.labels?.[instanceLabels.cluster] ?? 'cluster';
      const secret = refIn(family, `${clusterName}-kubeconfig`);
      return {
        context: embeddedContext(
          await readSecretValue(cluster.within(signal), secret, 'value'),
          `in Secret ${secret.name}`,
        ),
        nodeName: (spec?.name ?? metadata.name).toLowerCase(),
        providerId: `kk:///${clusterName}/${metadata.name}`,
        waitUntilHealthy: true,
      };
    },

    async record(host, event, signal) {
      const offersAbandon = event.type === 'problem' && host.goal === 'clean';
      const told = offersAbandon ? { ...event, problem: withAbandon(event.problem) } : event;
      const [kube, family] = [cluster.within(signal), await current(host, signal)];
      const version = upgradeAskedOf(family)?.replace(/^v?/, 'v');
      if (event.type === 'upgraded' && version && family.machine && clusterApi)
        await kube.patch(clusterApi.machines, family.machine.metadata, { spec: { version } });
      await recordEvent(kube, family, told);
    },
  };
}

function inPlaceOf(family: Family): SeenHost['inPlace'] {
  const [asked, { status, metadata }] = [upgradeAskedOf(family), family.instance];
  if (asked !== undefined) return hasUpgradedTo(asked, status) ? undefined : 'asked';
  return isUpgrading(status) && !metadata.deletionTimestamp ? 'withdrawn' : undefined;
}

function withAbandon(problem: ProblemFacts): ProblemFacts {
  const advice = `To let go of the host without cleaning it, annotate the KKInstance with ${instanceAnnotations.abandon}=true.`;
  if (problem.fix?.includes(advice)) return problem;
  return { ...problem, fix: [problem.fix, advice].filter(Boolean).join(' ') };
}
