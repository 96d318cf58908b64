/** Kubernetes' rules on version skew. They are checked before any operation starts. Pure. */
import semver from 'semver';
import { blocked, type ProblemFacts } from '../../../api/problem.js';
import { isMember, type Machine } from '../../../api/site/index.js';
import type { SiteMachine } from '../../../api/site/machine.js';
import { bareVersion } from '../../host/kube-node.js';
import type { SiteView } from './view.js';

const minorOf = (version: string): number => Number(version.split('.')[1]);

/** For a control plane that somebody else upgrades. */
export function skewOf(kubelets: string, controlPlane: string): ProblemFacts | undefined {
  const older = minorOf(controlPlane) - minorOf(kubelets);
  if (older >= 0 && older <= 3) return undefined;
  return blocked('VersionSkew', `kubernetesVersion ${kubelets} cannot join a control plane of ${controlPlane}`, {
    fix: "Choose the control plane's minor version or one of the three before it, or upgrade the control plane first.",
  }).facts;
}

/** Why a control plane that slipway has built cannot go to the `wanted` version. */
export function skewOfUpgrade(wanted: string, built: string, machines: SiteMachine[]): ProblemFacts | undefined {
  const refuse = (why: string, fix: string): ProblemFacts =>
    blocked('VersionSkew', `The control plane cannot go to ${wanted}: ${why}`, { fix }).facts;
  const oldest = oldestApiServer(machines) ?? built;
  if (minorOf(wanted) < minorOf(built))
    return refuse(`it runs ${built}, and kubeadm does not go back`, 'Undo that edit, or restore a backup.');
  if (minorOf(wanted) > minorOf(oldest) + 1)
    return refuse(`it runs ${oldest}, and skips no minor version`, `Upgrade to 1.${minorOf(oldest) + 1} first.`);
  const left = machines.find(({ status }) => minorOf(wanted) - minorOf(status?.kubernetesVersion ?? wanted) > 3);
  return (
    left &&
    refuse(
      `the kubelet of ${left.spec.machine.name} would be more than three minor versions older`,
      'Undo that edit, and upgrade that machine first.',
    )
  );
}

/** Until its own control plane has been upgraded, a Site's machines join with what that runs. */
export function versionToJoin(entry: Machine, { builtVersion, machines }: SiteView): string | undefined {
  return builtVersion && (isMember(entry) ? builtVersion : (oldestApiServer(machines) ?? builtVersion));
}

/** The members whose API servers a kubelet of the Site's version must wait for. */
export function lagging({ site, machines }: SiteView): string[] {
  const wanted = bareVersion(site.spec.kubernetesVersion ?? '');
  return machines
    .filter(({ status }) => status?.member?.version && bareVersion(status.member.version) !== wanted)
    .map(({ spec }) => spec.machine.name);
}

function oldestApiServer(machines: SiteMachine[]): string | undefined {
  return semver.sort(machines.flatMap(({ status }) => status?.member?.version ?? []))[0];
}
