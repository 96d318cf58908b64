/** What is to be done about one machine, whatever room the rollout has. */
import { isMember, retryAnnotation, type Machine } from '../../../api/site/index.js';
import {
  machineAnnotations,
  type Operation,
  type OperationType,
  type SiteMachine,
  type SiteMachineSpec,
} from '../../../api/site/machine.js';
import { hostsOf, loginSecretsOf, poolOf } from '../../../api/site/pools.js';
import { hasPower } from '../../../api/site/power.js';
import { hashOf } from '../../../clients/hash.js';
import { endpointOf } from '../../control-plane/settings.js';
import { readinessOf } from '../../host/kube-node.js';
import { versionsIn, withoutLogins } from '../hosts.js';
import { hasBegun, isCancellable, outcomeOfMachine, phaseOf } from '../machine/state.js';
import { isTearingDown } from '../object.js';
import { versionToJoin } from './versions.js';
import { behindIn, needsPowerCycle, needsUpgrade, revisionFor, type MachineView, type SiteView } from './view.js';

export interface Due {
  type: OperationType;
  /** That of the request for it. The Site's own operations have none until they are admitted. */
  id?: string;
  abandon?: boolean;
  overwrite?: boolean;
}

/** The operation that the machine's record holds, unless that has ended well. */
export function openOperation(machine: SiteMachine | undefined): Operation | undefined {
  return machine && outcomeOfMachine(machine)?.state !== 'Ready' ? machine.spec.operation : undefined;
}

/** False once the request has been carried out, or has lost its point. */
export function requestStands(view: MachineView, site: SiteView): boolean {
  const { request, machine, wanted } = view;
  if (!request || !machine) return false;
  if (request.type === 'Cancel')
    return request.generation === site.site.metadata.generation || openOperation(machine) !== undefined;
  if (request.id === machine.spec.operation?.id) {
    if (!openOperation(machine)) return false;
    if (!isCancellable(machine)) return true;
  }
  if (request.type === 'Remove' || !wanted) return request.type === 'Remove' && !wanted;
  if (request.type === 'Upgrade') return needsUpgrade(view, site, request.overwrite);
  return !request.ifBehind || isOutdated(view, site);
}

/** What `slipway replace --outdated` mends. */
export function isOutdated(view: MachineView, site: SiteView): boolean {
  return behindIn(view, site).some((aspect) => aspect === 'kubernetesVersion' || aspect === 'address');
}

/** Pass only a request that stands. */
export function dueOn(view: MachineView, site: SiteView): Due | undefined {
  const { wanted, machine, request, node } = view;
  const { controlPlane, rollout } = site.site.spec;
  const open = openOperation(machine);
  const mayActUnasked = request?.type !== 'Cancel';
  if (!wanted) {
    if (request?.type === 'Remove') return { ...request, type: 'Remove' };
    const isBeingCleaned = phaseOf(machine) === 'Cleaning';
    // The end of a claim switches its machine off.
    const isInUse = machine?.status?.host ?? (machine?.spec.machine.boot?.claim && machine.status?.power?.settled);
    const needsNoApproval = !isInUse || isBeingCleaned || isTearingDown(site.site);
    if (!needsNoApproval && !(rollout.prune && mayActUnasked)) return undefined;
    return { type: 'Remove', abandon: isBeingCleaned ? open?.abandon : undefined };
  }
  if (request?.type === 'Replace') return { ...request, type: 'Replace' };
  if (open?.type === 'Join' || phaseOf(machine) === 'Pending') {
    if (controlPlane) return { type: 'Join' };
    return hasPower(wanted) && !machine?.status?.power?.settled ? { type: 'PowerOn' } : undefined;
  }

  const isSilent = node === undefined ? open?.type === 'Recover' : !node || readinessOf(node) === 'Unknown';
  if (wanted.boot && isSilent && phaseOf(machine) === 'Running' && request?.type !== 'Reboot')
    return { type: 'Recover' };
  if (request?.type === 'Renew') return { ...request, type: 'Renew' };
  const isRipe = Date.parse(machine?.status?.member?.certificatesRenew ?? '') <= Date.parse(site.now);
  if (isRipe && (open?.type ?? 'Renew') === 'Renew') return { type: 'Renew' };
  if (request?.type === 'Reboot') return { ...request, type: 'Reboot' };

  const isAutomatic = rollout.upgrade === 'Automatic' && mayActUnasked;
  if (request?.type !== 'Upgrade' && !(isAutomatic && needsUpgrade(view, site))) return undefined;
  const id = request?.type === 'Upgrade' ? request.id : undefined;
  // It joins again, and so also gets the Site's version and hosts.
  if (needsPowerCycle(view, site)) return { type: 'Reboot', id: id && `${id}.boot` };
  // Under an ID of its own, so that the request still stands for the kubelet.
  return behindIn(view, site).includes('controlPlane')
    ? { type: 'Configure', id: id && `${id}.control-plane` }
    : { type: 'Upgrade', id, overwrite: request?.overwrite };
}

export function isSame(open: Operation, due: Due | undefined): boolean {
  return open.type === due?.type && (due.id ?? open.id) === open.id;
}

/** What the record should hold, with this operation in it. Undefined if a first one cannot be written yet. */
export function specFor(
  view: MachineView,
  site: SiteView,
  operation?: Omit<Operation, 'attempt'>,
): SiteMachineSpec | undefined {
  const { machine, wanted } = view;
  const { spec } = site.site;
  const entry = wanted ?? machine?.spec.machine;
  const basis = entry && (basisFor(entry, site, operation?.type) ?? machine?.spec);
  if (!entry || !basis) return undefined;
  return {
    ...basis,
    // A machine whose pool has left the Site with it still has that pool's hooks to run.
    ...(!wanted && entry.pool !== undefined && !poolOf(spec, entry) && { hosts: machine?.spec.hosts }),
    machine: entry,
    operation: operation && {
      ...operation,
      attempt: attemptOf(entry, site),
      drainTimeout: spec.rollout.drainTimeout,
      approvedHostKey: machine?.metadata.annotations?.[machineAnnotations.approvedHostKey],
    },
  };
}

/** Undefined while the Site's spec is not known to be fit for use. */
function basisFor(entry: Machine, view: SiteView, type?: OperationType): Omit<SiteMachineSpec, 'machine'> | undefined {
  const { site, cluster, isUnfounded, hold } = view;
  const { controlPlane = {}, machines = [] } = site.spec;
  const { kubeconfigSecret, tenantControlPlane, kubeadm, dialAddress } = controlPlane;
  const wanted = isUnfounded ? site.spec.kubernetesVersion : cluster?.kubernetesVersion;
  if (type === 'PowerOn' && !wanted) return { site: site.metadata.name, kubernetesVersion: '', controlPlane: {} };
  if (hold || !wanted) return undefined;
  const kubernetesVersion =
    type === 'Upgrade' || type === 'Configure' ? wanted : (versionToJoin(entry, view) ?? wanted);
  const hosts = withoutLogins(hostsOf(site.spec, entry));
  const common = { site: site.metadata.name, hosts, hostsRevision: revisionFor(entry, view), kubernetesVersion };
  if (!kubeadm)
    return { ...common, controlPlane: { kubeconfigSecret, tenantControlPlane, dialAddress }, cluster: cluster?.id };
  // Which cluster it is stands in the record of its founding.
  const endpoint = endpointOf(site.spec);
  const { podCidrs, serviceCidrs, clusterDomain, cgroupDriver } = controlPlane;
  const network = { endpoint, podCidrs, serviceCidrs, clusterDomain, cgroupDriver };
  if (!isMember(entry)) return { ...common, controlPlane: { kubeadm: {}, dialAddress, ...network } };
  const takesPods = machines.every(isMember) || undefined;
  return { ...common, controlPlane: { ...controlPlane, endpoint }, takesPods };
}

export function attemptOf(entry: Machine, view: SiteView): string {
  const { metadata, spec } = view.site;
  const retry = metadata.annotations?.[retryAnnotation];
  const { kubernetesVersion, controlPlane, rollout } = spec;
  const logins = loginSecretsOf(entry).map((name) => view.secrets.get(name));
  const parts = [entry, hostsOf(spec, entry), kubernetesVersion, controlPlane?.kubeconfigSecret, retry, ...logins];
  const later = [rollout.drainTimeout, controlPlane?.kubeadm && controlPlane].filter(Boolean);
  return hashOf([...parts, ...later, ...versionsIn(hostsOf(spec, entry), view)], 8);
}

/** What has been staged is what gets installed: past the drain, an edit reaches an operation only if it is stuck. */
export function followsEdits(machine: SiteMachine): boolean {
  const state = outcomeOfMachine(machine)?.state ?? 'Working';
  return machine.spec.operation?.type === 'Join' || !hasBegun(machine) || state !== 'Working';
}
