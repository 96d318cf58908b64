/** From a Site, its machines and its Nodes to the operations that may start now, and why each other one may not. Pure. */
import { isDeepStrictEqual } from 'node:util';
import { isMember, type SiteSpec } from '../../../api/site/index.js';
import { stagedReason, type Operation, type SiteMachineSpec } from '../../../api/site/machine.js';
import { hasBegun, isCancellable, isDisruptive, outcomeOfMachine, phaseOf } from '../machine/state.js';
import { isTearingDown } from '../object.js';
import { listOf } from '../rows.js';
import { attemptOf, dueOn, followsEdits, isSame, openOperation, requestStands, specFor, type Due } from './due.js';
import { lagging } from './versions.js';
import { awaitedBoot, isDown, machinesIn, type MachineView, type SiteView } from './view.js';

/**
 * - `idle`: there is nothing to do, or nothing until a person approves.
 * - `queued`: an operation is due, and has not been admitted.
 * - `working`, `stuck`, `failed`: how the admitted operation stands.
 * - `staged`: it has proved all that it can, and waits for its turn.
 * - `removed`: only the record is left, and that goes now.
 */
export type Progress = 'idle' | 'queued' | 'working' | 'staged' | 'stuck' | 'failed' | 'removed';

export interface MachinePlan extends MachineView {
  progress: Progress;
  /** What is to be done, now or when there is room. */
  due?: Due;
  /** The operation that its record is to hold. */
  operation?: Omit<Operation, 'attempt'>;
  /** Why one that is queued or staged may not go on. */
  heldBy?: { reason: 'Queued' | 'RolloutHalted' | 'ControlPlanePending' | 'BootPending'; message: string };
  /** To be written, since the record holds something else. */
  spec?: SiteMachineSpec;
}

export interface Plan {
  machines: MachinePlan[];
  /** More machines have failed than `maxFailed`. */
  halted: boolean;
}

export function planSite(site: SiteView): Plan {
  const machines = machinesIn(site).map((view) => carryOn(view, site));
  // The control plane goes first, since no other machine can finish without it.
  const halted = admit(
    [...machines.filter(isOfControlPlane), ...machines.filter((plan) => !isOfControlPlane(plan))],
    site,
  );
  return { machines: machines.map((plan) => ({ ...plan, spec: changedSpec(plan, site) })), halted };
}

/** What becomes of the operation that a machine has. It gives no place and no turn. */
function carryOn(given: MachineView, site: SiteView): MachinePlan {
  if (given.unreadable) return { ...given, progress: 'idle' };
  if (phaseOf(given.machine) === 'Removed') return { ...given, progress: 'removed' };
  const view = { ...given, request: requestStands(given, site) ? given.request : undefined };
  const { machine } = view;
  const due = dueOn(view, site);
  // One that was only ever switched on has no host to clean, and no cluster to leave.
  if (due?.type === 'Remove' && machine?.spec.kubernetesVersion === '') return { ...view, due, progress: 'removed' };
  const open = openOperation(machine);
  if (!machine || !open) return { ...view, due, progress: due ? 'queued' : 'idle' };

  const isInService = ['Pending', 'Running'].includes(phaseOf(machine)) && !hasBegun(machine);
  const mends = due?.type === 'Replace' || due?.type === 'Remove';
  if (!isSame(open, due)) {
    // It is out of service already, so what takes over costs the cluster nothing more.
    if (mends && !(isInService && machine.status?.host) && mayStart(site))
      return {
        ...view,
        due,
        progress: 'working',
        operation: admitted(due, site, !isOfControlPlane(view) || open.turn),
      };
    if (isCancellable(machine) && !open.cancelled)
      return { ...view, due, progress: 'working', operation: { ...open, cancelled: true } };
  }

  const outcome = outcomeOfMachine(machine);
  const isStuck = outcome !== undefined && outcome.state !== 'Working' && outcome.reason !== stagedReason;
  // One that is stuck before it has changed anything gives its turn back, and so stops no other.
  const operation = { ...open, turn: isStuck && isInService ? undefined : open.turn };
  const going = { ...view, due: open.cancelled || mends ? due : open, operation };
  if (outcome?.state === 'Failed') {
    if (attemptOf(view.wanted ?? machine.spec.machine, site) === open.attempt) return { ...going, progress: 'failed' };
    return {
      ...going,
      progress:
        (holdsPlace(going) || (isOfControlPlane(view) && operation.turn)) && mayStart(site) ? 'working' : 'queued',
    };
  }
  if (isStuck) return { ...going, progress: 'stuck' };
  return { ...going, progress: outcome?.reason === stagedReason && !open.turn ? 'staged' : 'working' };
}

/** Gives turns to the machines that are staged, and then places to those that are queued. True if it is halted. */
function admit(machines: MachinePlan[], site: SiteView): boolean {
  const { rollout } = site.site.spec;
  const count = (test: (plan: MachinePlan) => boolean): number => machines.filter(test).length;
  const failed = count(({ progress }) => progress === 'failed');
  const halted = failed > rollout.maxFailed;
  const limit = isTearingDown(site.site) ? Infinity : mostUnavailable(rollout, site.site.spec.machines?.length ?? 0);
  const unavailable = machines.filter((plan) => holdsPlace(plan) || isDown(plan)).map(({ name }) => name);
  let busy = count(isBusy);

  const obstacleOf = (plan: MachinePlan): MachinePlan['heldBy'] => {
    // It needs nothing of the Site or the cluster, which may be away for the very lack of it.
    if (plan.due?.type === 'Renew') return undefined;
    if (site.hold === 'Checks') return { reason: 'Queued', message: 'It waits until the Site has passed its checks' };
    const isPowerOn = plan.due?.type === 'PowerOn';
    if (!mayStart(site) && !isPowerOn)
      return { reason: 'ControlPlanePending', message: 'It waits for the control plane' };
    if ((plan.due?.type === 'Join' || isPowerOn) && awaitedBoot(plan))
      return { reason: 'BootPending', message: 'Its boot configuration is not Ready yet' };
    if (halted)
      return {
        reason: 'RolloutHalted',
        message: `${failed} machines have failed, and maxFailed is ${rollout.maxFailed}`,
      };
    return busy >= rollout.maxParallel ? queued(plan) : undefined;
  };

  const oldServers = lagging(site);
  const upgrading = machines
    .filter((plan) => isOfControlPlane(plan) && (plan.due?.type === 'Upgrade' || plan.due?.type === 'Configure'))
    .map(({ name }) => name);
  /** No kubelet may be newer than an API server. Workers go last. */
  const controlPlaneFirst = (plan: MachinePlan): MachinePlan['heldBy'] => {
    const first = oldServers.length > 0 || isOfControlPlane(plan) ? oldServers : upgrading;
    if (plan.due?.type !== 'Upgrade' || first.length === 0) return undefined;
    return queued(plan, `. The control plane is upgraded first, on ${listOf(first)}`);
  };

  for (const plan of machines) {
    if (plan.progress !== 'staged' || !plan.operation) continue;
    const isFull = needsPlace(plan) && unavailable.length >= limit;
    const why = `. maxUnavailable is ${limit}, and out of service are: ${listOf(unavailable)}`;
    const ahead = memberAhead(plan, machines);
    const inLine = ahead && queued(plan, `. etcd changes one member at a time, and ${ahead.name} comes first`);
    plan.heldBy = obstacleOf(plan) ?? controlPlaneFirst(plan) ?? inLine ?? (isFull ? queued(plan, why) : undefined);
    if (plan.heldBy) continue;
    if (needsPlace(plan)) unavailable.push(plan.name);
    Object.assign(plan, { progress: 'working', operation: { ...plan.operation, turn: true } });
    busy++;
  }

  // Only so many are staged ahead. They keep no place from a machine that joins or is mended.
  const staged = count(({ progress }) => progress === 'staged');
  for (const plan of machines) {
    if (plan.progress !== 'queued' || !plan.due) continue;
    const isAhead = needsPlace(plan) && !isOfControlPlane(plan) && busy + staged >= rollout.maxParallel;
    plan.heldBy = obstacleOf(plan) ?? (isAhead ? queued(plan) : undefined);
    if (plan.heldBy) continue;
    const turn = (plan.due.type === 'Join' && !isOfControlPlane(plan)) || plan.operation?.turn;
    const operation = plan.operation ? { ...plan.operation, turn } : admitted(plan.due, site, turn);
    Object.assign(plan, { progress: 'working', operation });
    if (isBusy(plan)) busy++;
  }
  return halted;
}

/** A percentage is rounded down, but not to nothing. */
export function mostUnavailable({ maxUnavailable = 1 }: SiteSpec['rollout'], machines: number): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  return Math.max(1, Math.floor((Number.parseInt(maxUnavailable, 10) * machines) / 100));
}

function mayStart({ site, cluster, isUnfounded = false, hold }: SiteView): boolean {
  return isTearingDown(site) || ((cluster !== undefined || isUnfounded) && !hold);
}

function isOfControlPlane({ wanted, machine }: MachineView): boolean {
  const entry = machine?.spec.machine ?? wanted;
  return entry !== undefined && isMember(entry);
}

/** etcd changes one member at a time, and grows before it shrinks. One that is stuck holds up no repair of a dead one. */
function memberAhead(plan: MachinePlan, machines: MachinePlan[]): MachinePlan | undefined {
  if (!isOfControlPlane(plan)) return undefined;
  const isRepair = plan.due !== undefined && isDisruptive(plan.due.type) && !needsPlace(plan);
  return machines.find((other) => {
    if (other === plan || !isOfControlPlane(other)) return false;
    if (other.operation?.turn) return other.progress === 'working' || !isRepair;
    return needsPlace(plan) && other.due?.type === 'Join' && ['working', 'staged'].includes(other.progress);
  });
}

/** It is out of service by our doing, or may be so at any moment. */
function holdsPlace({ operation, machine }: Pick<MachinePlan, 'operation' | 'machine'>): boolean {
  return Boolean(operation?.turn && isDisruptive(operation.type) && phaseOf(machine) !== 'Pending');
}

/** Mending a machine that is down already takes nothing out of service. */
function needsPlace(plan: MachinePlan): boolean {
  const isInService = plan.machine?.status?.kubernetesVersion !== undefined && !isDown(plan);
  return plan.due !== undefined && isDisruptive(plan.due.type) && isInService;
}

/** Counts towards `maxParallel`. A recovery only watches its host until it has its turn. */
function isBusy(plan: MachinePlan): boolean {
  const { progress, operation } = plan;
  if (progress === 'stuck') return holdsPlace(plan);
  return progress === 'working' && (operation?.type !== 'Recover' || operation.turn === true);
}

function admitted(
  { type, id, abandon, overwrite }: Due,
  { now }: SiteView,
  turn?: boolean,
): Omit<Operation, 'attempt'> {
  return { type, id: id ?? now, abandon, overwrite, turn };
}

const doneTo = {
  PowerOn: 'switched on',
  Join: 'provisioned',
  Recover: 'provisioned again',
  Upgrade: 'upgraded',
  Reboot: 'rebooted',
  Replace: 'replaced',
  Remove: 'removed',
  Configure: 'upgraded',
  Renew: 'given new certificates',
};

function queued({ due }: MachinePlan, why = ''): MachinePlan['heldBy'] {
  return { reason: 'Queued', message: `It waits its turn to be ${doneTo[due?.type ?? 'Join']}${why}` };
}

function changedSpec(plan: MachinePlan, site: SiteView): SiteMachineSpec | undefined {
  const { machine, operation, progress } = plan;
  if (plan.unreadable || progress === 'removed' || (!machine && !operation)) return undefined;
  const old = machine?.spec.operation;
  // Any other change would start a failed operation again, out of its turn.
  const isLeftAlone =
    machine &&
    old &&
    operation?.id === old.id &&
    operation.cancelled === old.cancelled &&
    (progress === 'failed' || progress === 'queued' || site.hold !== undefined || !followsEdits(machine));
  const spec = isLeftAlone
    ? { ...machine.spec, operation: { ...old, turn: operation.turn } }
    : specFor(plan, site, operation);
  return spec && isDeepStrictEqual(JSON.parse(JSON.stringify(spec)), machine?.spec) ? undefined : spec;
}
