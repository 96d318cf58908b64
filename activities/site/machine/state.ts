/** What a SiteMachine says. Pure. */
import { parseHostSpec } from '../../host/description.js';
import { bareVersion } from '../../host/kube-node.js';
import type { Upgrade } from '../../host/upgrade.js';
import { withCondition } from '../../../api/kubernetes.js';
import type { HostSpec } from '../../../api/node/host.js';
import { dated, type NewOutcome, type Outcome } from '../../../api/outcome.js';
import { explain } from '../../../api/problem.js';
import { isMember, retryAnnotation, type Machine, type MachinePhase } from '../../../api/site/index.js';
import type { OperationType, SiteMachine, SiteMachineSpec, SiteMachineStatus } from '../../../api/site/machine.js';
import type { NamespacedRef } from '../../../api/targets.js';
import { hashOf } from '../../../clients/hash.js';
import { nameOfAddress, type SshAddress } from '../../../clients/ssh/connect.js';

export function siteOf({ metadata: { namespace = 'default' }, spec }: SiteMachine): NamespacedRef {
  return { namespace, name: spec.site };
}

export function phaseOf(machine: SiteMachine | undefined): MachinePhase {
  return machine?.status?.phase ?? 'Pending';
}

/** The planner asks many times for each of a thousand machines. */
const hashes = new WeakMap<SiteMachineSpec, string>();

/** The turn is left out, so that what an operation has found stands while the Site gives and takes it. */
export function inputsOf({ metadata, spec }: SiteMachine): string {
  const hash =
    hashes.get(spec) ?? hashOf({ ...spec, operation: spec.operation && { ...spec.operation, turn: undefined } });
  hashes.set(spec, hash);
  return hash + (metadata.annotations?.[retryAnnotation] ?? '');
}

/** The outcome of the present operation, if its run has written one. */
export function outcomeOfMachine(machine: SiteMachine): Outcome | undefined {
  const outcome = machine.status?.outcome;
  return outcome?.inputs === inputsOf(machine) ? outcome : undefined;
}

export function hasBegun({ spec, status }: SiteMachine): boolean {
  return spec.operation !== undefined && status?.begun === spec.operation.id;
}

/** Whether the operation takes a machine out of service. */
export function isDisruptive(type: OperationType): boolean {
  return ['Upgrade', 'Reboot', 'Replace', 'Remove'].includes(type);
}

/** Nothing has been done that uncordoning the Node would not undo. */
export function isCancellable(machine: SiteMachine): boolean {
  return ['Running', 'Draining'].includes(phaseOf(machine)) && !hasBegun(machine);
}

export function sshAddressOf({ ssh }: Machine): SshAddress {
  return { host: ssh.address, port: ssh.port ?? 22 };
}

/** `address:port`. */
export function whereIs(entry: Machine): string {
  return nameOfAddress(sshAddressOf(entry));
}

export function hasMoved(before: Machine, now: Machine): boolean {
  return whereIs(before) !== whereIs(now) || before.internalAddress !== now.internalAddress;
}

/** The host that the machine is on, with the login that the Site has now if it still names that host. */
export function hostOf({ spec, status }: SiteMachine): Machine {
  return status?.host && hasMoved(status.host, spec.machine) ? status.host : spec.machine;
}

export function hostSpecOf(
  spec: Pick<SiteMachineSpec, 'site' | 'hosts' | 'hostsRevision' | 'kubernetesVersion'>,
  entry: Machine,
): HostSpec {
  const [{ site, hosts, hostsRevision, kubernetesVersion }, { name, ssh, internalAddress }] = [spec, entry];
  const ofSite = {
    clusterName: site,
    controlPlane: isMember(entry),
    defaults: 'current',
    revision: hostsRevision,
  } as const;
  return parseHostSpec(
    { ...hosts, name, address: ssh.address, internalAddress, kubernetesVersion, ...ofSite },
    `The machine ${name}`,
  );
}

/** A change of `hosts` alone leaves the kubelet's version as it is. */
export function upgradeOf(machine: SiteMachine): Upgrade {
  const { spec, status = {} } = machine;
  if (spec.operation?.type !== 'Upgrade') return { kubernetes: true };
  const { overwrite } = spec.operation;
  const settings = overwrite === true || (status.hostsRevision ?? spec.hostsRevision) !== spec.hostsRevision;
  const kubernetes = !settings || bareVersion(status.kubernetesVersion ?? '') !== bareVersion(spec.kubernetesVersion);
  return { kubernetes, settings, overwrite, inService: !hasBegun(machine) };
}

/** What a step says of a machine in each phase that takes time. */
const atWork = {
  Joining: ['Provisioning', 'It is being provisioned'],
  Draining: ['Draining', 'It is being drained'],
  Upgrading: ['Upgrading', 'It is being upgraded'],
  Renewing: ['Renewing', 'Its certificates are being renewed'],
  Rebooting: ['Rebooting', 'It is being rebooted'],
  Cleaning: ['Cleaning', 'It is being cleaned'],
  Returning: ['Returning', 'It is going back into service'],
} as const;

export type WorkingPhase = keyof typeof atWork;

export function entering(phase: WorkingPhase, machine: SiteMachine): SiteMachineStatus {
  const [reason, message] = atWork[phase];
  return { phase, ...telling({ state: 'Working', reason, message }, machine) };
}

/** The end of an operation. */
export function ending(phase: 'Running' | 'Removed', message: string, machine: SiteMachine): SiteMachineStatus {
  const left = { begun: undefined, savedNode: undefined, drain: undefined, offeredHostKey: undefined };
  return { phase, ...left, ...telling({ state: 'Ready', reason: phase, message }, machine) };
}

export function telling(given: Omit<NewOutcome, 'inputs'>, machine: SiteMachine): SiteMachineStatus {
  const outcome = dated({ ...given, inputs: inputsOf(machine) }, machine.status?.outcome);
  const conditions = withCondition(machine.status?.conditions, {
    type: 'Settled',
    status: outcome.state === 'Ready' ? 'True' : 'False',
    reason: outcome.reason,
    message: explain(outcome),
  });
  return { outcome, conditions };
}
