/** What is to be done about one machine, whatever room the rollout has. */
import { retryAnnotation, type Machine } from '../../../api/site/index.js';
import {
  machineAnnotations,
  type Operation,
  type OperationType,
  type SiteMachine,
  type SiteMachineSpec,
} from '../../../api/site/machine.js';
import { hashOf } from '../../../clients/hash.js';
import { readinessOf } from '../../host/kube-node.js';
import { hasBegun, isCancellable, outcomeOfMachine, phaseOf } from '../machine/state.js';
import { isTearingDown } from '../object.js';
import { behindIn, type MachineView, type SiteView } from './view.js';

export interface Due {
  type: OperationType;
  /** That of the request for it. The Site's own operations have none until they are admitted. */
  id?: string;
  abandon?: boolean;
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
  const behind = behindIn(view, site);
  if (request.type === 'Upgrade') return behind.includes('kubernetesVersion');
  return !request.ifBehind || behind.some((aspect) => aspect !== 'bootImage');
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
    const needsNoApproval = !machine?.status?.host || isBeingCleaned || isTearingDown(site.site);
    if (!needsNoApproval && !(rollout.prune && mayActUnasked)) return undefined;
    return { type: 'Remove', abandon: isBeingCleaned ? open?.abandon : undefined };
  }
  if (request?.type === 'Replace') return { ...request, type: 'Replace' };
  if (open?.type === 'Join' || phaseOf(machine) === 'Pending') return controlPlane && { type: 'Join' };

  const isSilent = node === undefined ? open?.type === 'Recover' : !node || readinessOf(node) === 'Unknown';
  if (wanted.boot && isSilent && phaseOf(machine) === 'Running' && request?.type !== 'Reboot')
    return { type: 'Recover' };
  if (request?.type === 'Upgrade' || request?.type === 'Reboot') return { ...request, type: request.type };
  const isAutomatic = rollout.upgrade === 'Automatic' && mayActUnasked;
  return isAutomatic && behindIn(view, site).includes('kubernetesVersion') ? { type: 'Upgrade' } : undefined;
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
  const { metadata, spec } = site.site;
  const { kubeconfigSecret, tenantControlPlane, dialAddress } = spec.controlPlane ?? {};
  const entry = wanted ?? machine?.spec.machine;
  const basis =
    site.cluster && !site.hold
      ? {
          site: metadata.name,
          hosts: spec.hosts,
          kubernetesVersion: site.cluster.kubernetesVersion,
          controlPlane: { kubeconfigSecret, tenantControlPlane, dialAddress },
          cluster: site.cluster.id,
        }
      : machine?.spec;
  if (!entry || !basis) return undefined;
  return {
    ...basis,
    machine: entry,
    operation: operation && {
      ...operation,
      attempt: attemptOf(entry, site),
      drainTimeout: spec.rollout.drainTimeout,
      approvedHostKey: machine?.metadata.annotations?.[machineAnnotations.approvedHostKey],
    },
  };
}

export function attemptOf(entry: Machine, { site: { metadata, spec }, secrets }: SiteView): string {
  const retry = metadata.annotations?.[retryAnnotation];
  const { hosts, kubernetesVersion, controlPlane, rollout } = spec;
  const parts = [entry, hosts, kubernetesVersion, controlPlane?.kubeconfigSecret, retry, secrets.get(entry.ssh.secret)];
  return hashOf(rollout.drainTimeout ? [...parts, rollout.drainTimeout] : parts, 8);
}

/** What has been staged is what gets installed: past the drain, an edit reaches an operation only if it is stuck. */
export function followsEdits(machine: SiteMachine): boolean {
  const state = outcomeOfMachine(machine)?.state ?? 'Working';
  return machine.spec.operation?.type === 'Join' || !hasBegun(machine) || state !== 'Working';
}
