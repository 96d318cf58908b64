/** Where one machine stands, and what it needs next. Pure. */
import type { KubeNode } from '../../api/node/objects.js';
import type { Summary } from '../../api/outcome.js';
import type { Machine, MachineRow } from '../../api/site/index.js';
import { complaintsOf } from '../host/kube-node.js';
import { inputsOfOrder, presentOutcome, type Facts, type MachineRecord, type Order } from './records.js';

/** What holds for every machine of a Site in one round. */
export interface Setting {
  /** The Site's workflow ID, for advice. */
  id: string;
  /** Machines that are not in the spec may go without approval. */
  prune: boolean;
  /** What a new order is made of. Undefined until the control plane is joinable. */
  basis?: Pick<Order, 'hosts' | 'kubernetesVersion' | 'controlPlane'>;
  attemptOf(this: void, machine: Machine): string;
  now: Date;
}

export interface MachineView {
  name: string;
  /** Undefined once it is out of the spec. */
  wanted?: Machine;
  record?: MachineRecord;
  boot?: Summary;
  /** Null if the cluster has none of its name; undefined if the cluster could not be asked. */
  node?: KubeNode | null;
}

export interface Standing {
  row: Summary & Pick<MachineRow, 'version' | 'behind' | 'offeredHostKey'>;
  /** Its run must be open. */
  active?: boolean;
  /** It holds one of the rollout's places. */
  busy?: boolean;
  /** To be written now. Null deletes the record. */
  write?: MachineRecord | null;
  /** To be written when the rollout has a place for it, and, with `probe`, once the host answers with a trusted key. */
  next?: { record: MachineRecord; probe: boolean };
}

/** How long after its last run a silent machine is looked at again. */
const recoveryGapMs = 30_000;

export function standingOf(view: MachineView, setting: Setting): Standing {
  const { wanted, record } = view;
  if (!record) return beforeFirstOrder(view, setting);
  const { order, facts, request } = record;
  if (request.hostKey) {
    const { hostKey, ...others } = request;
    const approved = { order, facts: { ...facts, hostKey }, request: others };
    const standing = standingOf({ ...view, record: approved }, setting);
    return standing.write === undefined ? { ...standing, write: approved } : standing;
  }
  if (facts.released) return afterCleaning(record, view, setting);
  if (order.goal === 'clean') return whileCleaning(record, view, setting);
  if (!wanted && !facts.claimed) return atWork(record, { write: cleaning(record, view, setting) });
  if (!wanted || request.replace) return beforeCleaning(record, view, setting);
  if (request.remove)
    return { ...whileProvisioning(record, wanted, view, setting), write: { ...record, request: {} }, next: undefined };
  return whileProvisioning(record, wanted, view, setting);
}

function beforeFirstOrder({ wanted, boot }: MachineView, setting: Setting): Standing {
  if (boot && boot.state !== 'Ready') return { row: bootRow(boot) };
  const record = wanted && provisioning(wanted, {}, setting);
  if (record) return { row: queued('provisioned'), next: { record, probe: true } };
  return { row: { state: 'Pending', reason: 'ControlPlanePending', message: 'It waits for the control plane' } };
}

function whileProvisioning(record: MachineRecord, wanted: Machine, view: MachineView, setting: Setting): Standing {
  const { order, facts } = record;
  const outcome = presentOutcome(record);
  if (outcome?.state === 'Ready') return inService(record, wanted, view, setting);

  // A host that has been changed stays this machine's until it is replaced, whatever address the spec has now.
  const moved = hasMoved(order.machine, wanted);
  const machine = moved && facts.claimed ? order.machine : wanted;
  const again = provisioning(machine, moved && !facts.claimed ? {} : facts, setting, order.replacing);
  const differs = again && again.order.attempt !== order.attempt;
  if (outcome?.state !== 'Failed') return atWork(record, differs ? { write: again } : {});
  if (again && outcome.reason === 'HostKeyChanged')
    return { row: queued('provisioned'), next: { record: again, probe: true } };
  if (differs) return { row: queued('tried again'), next: { record: again, probe: false } };
  return { row: { ...outcome, behind: moved && facts.claimed ? ['address'] : undefined } };
}

function inService(record: MachineRecord, wanted: Machine, { node, boot }: MachineView, setting: Setting): Standing {
  const { order, facts } = record;
  if (node === undefined)
    return {
      row: { state: 'Pending', reason: 'NodeUnknown', message: 'It has joined; its Node has not been checked yet' },
      busy: order.replacing,
    };
  const version =
    typeof node?.status?.nodeInfo?.kubeletVersion === 'string' ? node.status.nodeInfo.kubeletVersion : undefined;
  // The kubelet knows best: a host that had joined already is left as it is, whatever its order says.
  const behind = [
    ...(setting.basis && bare(version ?? order.kubernetesVersion) !== bare(setting.basis.kubernetesVersion)
      ? ['kubernetesVersion' as const]
      : []),
    ...(hasMoved(order.machine, wanted) ? ['address' as const] : []),
    ...(wanted.boot && wanted.boot.image !== facts.bootImage ? ['bootImage' as const] : []),
  ];
  const known = { version, behind: behind.length > 0 ? behind : undefined };
  const ready = node?.status?.conditions?.find(({ type }) => type === 'Ready')?.status;

  if (ready === 'True') {
    // The machine runs, but could not boot again.
    if (boot?.state === 'Failed' || boot?.state === 'Waiting') return { row: { ...bootRow(boot), ...known } };
    const message = `Its Node is Ready${version ? ` on ${version}` : ''}${known.behind ? `; behind in ${behind.join(' and ')}` : ''}`;
    const write = order.replacing ? settled(record) : undefined;
    return { row: { state: 'Ready', reason: 'NodeReady', message, ...known }, write };
  }
  const message = node ? `It has joined, but ${complaintsOf(node).join('; ')}` : 'It has joined, but its Node is gone';
  const fix = /network|cni/i.test(message)
    ? 'If this lasts, check that spec.manifests has a network plugin, and that its pod runs.'
    : `Check the host, or run \`slipway replace ${setting.id} ${wanted.name}\`.`;
  const row = { state: 'Waiting', reason: 'NodeNotReady', message, fix, ...known } as const;
  // A machine that runs from memory comes back blank from a power cut. Its run finds out whether it has.
  const rested = setting.now.getTime() - Date.parse(facts.outcome?.since ?? '') >= recoveryGapMs;
  const again =
    wanted.boot &&
    ready !== 'False' &&
    rested &&
    provisioning(hasMoved(order.machine, wanted) ? order.machine : wanted, facts, setting, order.replacing);
  return { row, busy: order.replacing && !again, next: again ? { record: again, probe: true } : undefined };
}

function beforeCleaning(record: MachineRecord, view: MachineView, setting: Setting): Standing {
  if (view.wanted || setting.prune || record.request.remove) {
    const row = queued(view.wanted ? 'replaced' : 'removed');
    const write = cleaning(record, view, setting);
    // One that is out of service already costs the cluster nothing more, and may itself hold the last place.
    return record.order.replacing || presentOutcome(record)?.state !== 'Ready'
      ? atWork(write, { write })
      : { row, next: { record: write, probe: false } };
  }
  const fix = `Run \`slipway approve ${setting.id}\` to drain and remove it, or put it back.`;
  return { row: { state: 'Waiting', reason: 'ApprovalNeeded', message: 'It is no longer in the Site', fix } };
}

function whileCleaning(record: MachineRecord, view: MachineView, setting: Setting): Standing {
  const again = cleaning(record, view, setting);
  const outcome = presentOutcome(record);
  if (again.order.attempt !== record.order.attempt || again.order.abandon !== record.order.abandon)
    return atWork(again, { write: again });
  const standing = outcome?.state === 'Failed' ? { row: outcome } : atWork(record);
  const isOutOfReach =
    outcome?.state === 'Retrying' || ['HostUnreachable', 'HostKeyChanged'].includes(outcome?.reason ?? '');
  if (!isOutOfReach) return standing;
  const command = `slipway ${view.wanted ? 'replace' : 'approve'} ${setting.id} ${view.name} --abandon`;
  return {
    ...standing,
    row: { ...standing.row, fix: `If the host is dead or has been reinstalled, run \`${command}\`.` },
  };
}

function afterCleaning({ order, facts }: MachineRecord, { wanted }: MachineView, setting: Setting): Standing {
  if (!wanted) return { row: { state: 'Deleting', reason: 'Removed', message: 'It has been removed' }, write: null };
  const sameHost = !order.abandon && !hasMoved(order.machine, wanted);
  const write = provisioning(
    wanted,
    sameHost ? { hostKey: facts.hostKey, bootImage: facts.bootImage } : {},
    setting,
    true,
  );
  return write ? atWork(write, { write }) : { row: queued('provisioned'), busy: true };
}

/** A first provisioning that is stuck gives up its place, so that one bad machine does not stop the others. */
export function atWork(record: MachineRecord, { write }: { write?: MachineRecord } = {}): Standing {
  const { order, facts } = write ?? record;
  const outcome = presentOutcome(write ?? record);
  const starting = order.goal === 'clean' ? 'It is being drained and cleaned' : 'It is being provisioned';
  const takesOutOfService = order.replacing || (order.goal === 'clean' && facts.joined);
  const row = outcome ?? { state: 'Working', reason: 'Starting', message: starting };
  return { row, active: true, busy: Boolean(takesOutOfService) || row.state === 'Working', write };
}

function provisioning(
  machine: Machine,
  facts: Facts,
  { basis, attemptOf, now }: Setting,
  replacing?: boolean,
): MachineRecord | undefined {
  return (
    basis && {
      order: {
        goal: 'provision',
        machine,
        ...basis,
        replacing,
        attempt: attemptOf(machine),
        givenAt: now.toISOString(),
      },
      facts,
      request: {},
    }
  );
}

/** The old address is cleaned, with the login that the spec has now if it is the same host. */
function cleaning({ order, facts, request }: MachineRecord, { wanted }: MachineView, setting: Setting): MachineRecord {
  const machine = wanted && !hasMoved(order.machine, wanted) ? wanted : order.machine;
  const abandon = request.abandon || order.abandon;
  const controlPlane = setting.basis?.controlPlane ?? order.controlPlane;
  const attempt = setting.attemptOf(machine);
  return {
    order: {
      ...order,
      goal: 'clean',
      machine,
      controlPlane,
      abandon,
      replacing: undefined,
      attempt,
      givenAt: setting.now.toISOString(),
    },
    facts,
    request: {},
  };
}

/** The order loses its mark, and the outcome stays that order's. */
function settled({ order: old, facts, request }: MachineRecord): MachineRecord {
  const order = { ...old, replacing: undefined };
  return {
    order,
    facts: { ...facts, outcome: facts.outcome && { ...facts.outcome, inputs: inputsOfOrder(order) } },
    request,
  };
}

function hasMoved(before: Machine, now: Machine): boolean {
  const place = ({ ssh, internalAddress }: Machine): string =>
    JSON.stringify([ssh.address, ssh.port ?? 22, internalAddress]);
  return place(before) !== place(now);
}

function bare(version: string): string {
  return version.replace(/^v|[-+].*/g, '');
}

function queued(verb: string): Summary {
  return { state: 'Pending', reason: 'Queued', message: `It waits its turn to be ${verb}` };
}

function bootRow(boot: Summary): Summary {
  if (boot.state !== 'Pending')
    return { ...boot, reason: 'BootPending', message: `Its boot configuration is not Ready: ${boot.message}` };
  return {
    state: 'Waiting',
    reason: 'BootPending',
    message: 'Its boot configuration is not Ready yet',
    fix: 'If this lasts, check that a worker runs the pxe lifecycle.',
  };
}
