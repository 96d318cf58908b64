/** A KKInstance's status, in the words that KubeKey's other controllers expect. */
import { isDeepStrictEqual } from 'node:util';
import type { Phase } from '../../api/node/host.js';
import type { InstanceCondition, InstanceStatus, KubeNode } from '../../api/node/objects.js';
import { explain, type ProblemFacts } from '../../api/problem.js';
import { bareVersion } from '../host/kube-node.js';
import type { HostEvent } from '../host/source.js';

type Wanted = Omit<InstanceCondition, 'lastTransitionTime'>;
type Change = Omit<InstanceStatus, 'conditions'> & { conditions: Wanted[] };

const PHASES = [
  { phase: 'os', type: 'InstanceBootstrapped', reason: 'InitOSFailed', severity: 'Warning' },
  { phase: 'packages', type: 'InstanceRepositoryReady', reason: 'InstanceRepositoryFailed', severity: 'Warning' },
  { phase: 'binaries', type: 'InstanceBinariesReady', reason: 'GetBinaryFailed', severity: 'Error' },
  { phase: 'runtime', type: 'InstanceCRIReady', reason: 'InstallCRIFailed', severity: 'Error' },
  { phase: 'join', type: 'InstanceProvisioned', reason: 'RunCloudConfigFailed', severity: 'Error' },
] as const;

const IN_READY: string[] = PHASES.filter(({ phase }) => phase !== 'packages').map(({ type }) => type);
const DELETING = 'InstanceDeletingBootstrapped';
const NODE_HEALTHY = 'NodeHealthy';
const UPGRADED = 'KKInstanceInPlaceUpgraded';
const STAGED = 'KKInstanceInPlaceUpgradeBinaries';
const UPGRADING = 'InPlaceUpgrading';
/** Ours. A True condition has no message, so a command that fails beside a good join needs a condition of its own. */
export const COMMANDS_SUCCEEDED = 'BootstrapCommandsSucceeded';

/** These are found before the host is touched, but belong to a later phase. */
const PHASE_OF_REASON: Partial<Record<string, Phase>> = {
  UnsupportedRuntime: 'runtime',
  FailedGetBootstrapData: 'join',
};

const NODE_INFO_FIELDS = [
  'architecture',
  'bootID',
  'containerRuntimeVersion',
  'kernelVersion',
  'kubeProxyVersion',
  'kubeletVersion',
  'machineID',
  'operatingSystem',
  'osImage',
  'systemUUID',
];

const isTrue = (type: string): Wanted => ({ type, status: 'True' });
const isFalse = (type: string, severity: string, reason: string, message?: string): Wanted => ({
  type,
  status: 'False',
  severity,
  reason,
  ...(message && { message }),
});

export function finishedIn(status: InstanceStatus | undefined): Phase[] {
  const holds = (type: string): boolean => conditionIn(status, type)?.status === 'True';
  return PHASES.filter(({ type }) => holds(type)).map(({ phase }) => phase);
}

export function isUpgrading(status: InstanceStatus | undefined): boolean {
  return status?.instanceState === UPGRADING;
}

/** As its kubelet's, when its Node was last looked at. */
export function reports(status: InstanceStatus | undefined, version: string): boolean {
  return bareVersion(status?.nodeInfo?.kubeletVersion ?? '') === bareVersion(version);
}

export function hasUpgradedTo(version: string, status: InstanceStatus | undefined): boolean {
  return reports(status, version) && conditionIn(status, UPGRADED)?.status === 'True';
}

/**
 * The status after an event. Conditions that others wrote stay, and a time moves only when its condition changes.
 * `upgrade` is the version of an in-place upgrade that is asked for.
 */
export function statusAfter(
  status: InstanceStatus,
  event: HostEvent,
  deleting: boolean,
  now: string,
  upgrade?: string,
): InstanceStatus {
  const { conditions: wanted, ...fields } =
    event.type === 'problem' && upgrade !== undefined && !hasUpgradedTo(upgrade, status)
      ? { conditions: upgradeProblems(status, event.problem) }
      : changeFor(status, event, deleting);
  const all = new Map((status.conditions ?? []).map((condition) => [condition.type, condition]));
  const set = (next: Wanted): void => {
    const { lastTransitionTime: _, ...old } = all.get(next.type) ?? {};
    if (!isDeepStrictEqual(old, next)) all.set(next.type, { ...next, lastTransitionTime: now });
  };
  wanted.forEach(set);
  for (const type of [STAGED, UPGRADED])
    if (upgrade === undefined && all.get(type)?.status === 'False') all.delete(type);
  const ready = readyOf([...all.values()], deleting);
  if (ready) set(ready);

  const rank = ({ type }: InstanceCondition): string => (type === 'Ready' ? '' : type);
  const conditions = [...all.values()].sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  return { ...status, ...fields, ...(conditions.length > 0 && { conditions }) };
}

/** Cluster API's summary: the worst of the four, the earliest among equals, and a count of the steps. */
export function readyOf(conditions: Wanted[], deleting: boolean): Wanted | undefined {
  const members = IN_READY.flatMap((type) => conditions.find((condition) => condition.type === type) ?? []);
  const ranks = ['False/Error', 'False/Warning', 'False/Info', 'True', 'Unknown'];
  const rank = ({ status, severity }: Wanted): number =>
    ranks.indexOf(status === 'False' ? `False/${severity || 'Info'}` : status);
  const [worst] = members.toSorted((a, b) => rank(a) - rank(b));
  if (!worst || worst.status === 'True') return worst && isTrue('Ready');

  const { status, severity, reason } = worst;
  const message = deleting
    ? worst.message
    : `${members.filter((member) => member.status === 'True').length} of 4 completed`;
  return {
    type: 'Ready',
    status,
    ...(severity && { severity }),
    ...(reason && { reason }),
    ...(message && { message }),
  };
}

function changeFor(status: InstanceStatus, event: HostEvent, deleting: boolean): Change {
  switch (event.type) {
    case 'hostKey':
      return { conditions: [] };
    case 'claiming':
      return { instanceState: 'bootstrapping', conditions: phaseConditions(status, finishedIn(status)) };
    case 'progress':
      // The join counts only with the report on its commands.
      return {
        conditions: phaseConditions(
          status,
          event.finished.filter((phase) => phase !== 'join'),
        ),
      };
    case 'joined': {
      const message = `${event.failedCommands.join(', ')}. No command is run twice: finish its work on the host.`;
      const commands =
        event.failedCommands.length > 0 && isFalse(COMMANDS_SUCCEEDED, 'Warning', 'CommandFailed', message);
      const conditions = [...PHASES.map(({ type }) => isTrue(type)), commands || isTrue(COMMANDS_SUCCEEDED)];
      return { instanceState: 'running', conditions };
    }
    case 'registered':
      return { ...factsOfNode(event.node), conditions: [] };
    case 'ready':
      return { instanceState: 'running', ...factsOfNode(event.node), conditions: [isTrue(NODE_HEALTHY)] };
    case 'staged':
      return { conditions: [isTrue(STAGED)] };
    case 'upgrading':
      // A step that is tried again goes on showing why.
      return {
        instanceState: UPGRADING,
        conditions: isUpgrading(status) ? [] : [isFalse(UPGRADED, 'Info', 'InstanceInPlaceUpgrading')],
      };
    case 'upgraded':
      return { instanceState: 'running', ...factsOfNode(event.node), conditions: [isTrue(UPGRADED)] };
    case 'cleaning':
      return {
        instanceState: 'cleaning',
        conditions: conditionIn(status, DELETING) ? [] : [isFalse(DELETING, 'Info', 'Cleaning')],
      };
    case 'released':
      return { instanceState: 'cleaned', conditions: [isTrue(DELETING)] };
    case 'problem':
      return { conditions: problemConditions(status, event.problem, deleting) };
  }
}

/** The phase at hand keeps its last failure while it is tried again, so that its condition does not flicker. */
function phaseConditions(status: InstanceStatus, finished: Phase[]): Wanted[] {
  const atHand = PHASES.find(({ phase }) => !finished.includes(phase))?.type;
  return PHASES.flatMap(({ phase, type }) => {
    if (finished.includes(phase)) return isTrue(type);
    return type === atHand && conditionIn(status, type)?.status === 'False' ? [] : isFalse(type, 'Info', 'Pending');
  });
}

function upgradeProblems(status: InstanceStatus, problem: ProblemFacts): Wanted[] {
  const severity = problem.reason.startsWith('WaitingFor') ? 'Info' : problem.kind === 'blocked' ? 'Error' : 'Warning';
  const isOfBinaries = /^(Download|Checksum|Upload)/.test(problem.reason) && !isUpgrading(status);
  return [
    isFalse(UPGRADED, severity, problem.reason, explain(problem)),
    ...(isOfBinaries ? [isFalse(STAGED, 'Error', 'KKInstanceInPlaceUpgradeGetBinaryFailed', explain(problem))] : []),
  ];
}

function problemConditions(status: InstanceStatus, problem: ProblemFacts, deleting: boolean): Wanted[] {
  const message = explain(problem);
  if (deleting) return [isFalse(DELETING, 'Warning', 'ClearEnvironmentFailed', message)];
  if (problem.reason === 'InstanceFailed') return [];

  const finished = finishedIn(status);
  if (finished.includes('join')) {
    const isGone = problem.reason === 'NodeNotFound' && status.nodeRef !== undefined;
    if (isGone) return [isFalse(NODE_HEALTHY, 'Error', 'NodeNotFound', message)];
    const reason =
      problem.reason === 'NodeConditionsFailed' || status.nodeRef ? 'NodeConditionsFailed' : 'NodeProvisioning';
    return [isFalse(NODE_HEALTHY, 'Warning', reason, message)];
  }

  const open = PHASES.filter(({ phase }) => !finished.includes(phase));
  const failing = open.find(({ phase }) => phase === PHASE_OF_REASON[problem.reason]) ?? open[0];
  return open.map(({ type, severity, reason }) => {
    if (type !== failing?.type) return isFalse(type, 'Info', 'Pending');
    const isRoutine = problem.reason.startsWith('WaitingFor');
    return isRoutine ? isFalse(type, 'Info', problem.reason, message) : isFalse(type, severity, reason, message);
  });
}

/** The CRD requires all of these fields, though newer kubelets leave some out. */
function factsOfNode({ metadata: { name, uid }, status }: KubeNode): Pick<InstanceStatus, 'nodeRef' | 'nodeInfo'> {
  const text = (value: unknown): string => (typeof value === 'string' ? value : '');
  const nodeInfo = Object.fromEntries(NODE_INFO_FIELDS.map((field) => [field, text(status?.nodeInfo?.[field])]));
  return { nodeRef: { apiVersion: 'v1', kind: 'Node', name, uid }, nodeInfo };
}

function conditionIn(status: InstanceStatus | undefined, type: string): InstanceCondition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}
