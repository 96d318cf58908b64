/** What is proved before a member is added, stopped or removed, and how it then makes way. */
import { blocked, fault, isProblem, waiting } from '../../api/problem.js';
import type { Site } from '../../api/site/index.js';
import type { OperationType, SiteMachine } from '../../api/site/machine.js';
import { inSiteCluster } from '../site/control-plane.js';
import { lookAt, type HostStep } from '../site/machine/checks.js';
import { changeStatus, currentMachine, requireBegun, requireTurn } from '../site/machine/record.js';
import { entering, hasBegun, hostOf, outcomeOfMachine, siteOf } from '../site/machine/state.js';
import { refOfSite } from '../site/object.js';
import { refuseHandWork } from './by-hand.js';
import { noQuorum, readEtcd, type Etcd } from './etcd.js';
import { listMembers, onHost, type Reach } from './hosts.js';
import { readFounding } from './keys.js';
import { lostQuorum, obstacleTo, type EtcdMember, type MemberChange } from './quorum.js';
import { addressOf, hostIn, peerUrlOf } from './settings.js';
import { switchVirtualIP, yieldVirtualIP } from './virtual-ip.js';

const changes: Partial<Record<OperationType, MemberChange>> = { Join: 'add', Replace: 'remove', Remove: 'remove' };

/** Tells why the API server is away, if that is for lack of a quorum. */
export async function checkQuorum(reach: Reach, site: Site): Promise<void> {
  const { kube, signal } = reach;
  const ref = refOfSite(site);
  if (!(await readFounding(kube, ref)).cluster) return;
  const answers = await inSiteCluster(kube, site, signal, () => Promise.resolve(true)).catch((error: unknown) => {
    if (!isProblem(error)) throw error;
  });
  const loss = !answers && lostQuorum((await readEtcd(reach, ref)).members);
  if (loss) throw noQuorum(ref, loss);
}

/** Throws unless etcd can bear what the machine's operation does to its member, and that undoes nobody's work. */
export async function proveQuorum(step: HostStep): Promise<void> {
  const machine = await currentMachine(step.kube, step.seen);
  const { operation, controlPlane } = machine.spec;
  const change = changes[operation?.type ?? 'Join'] ?? 'stop';
  if (!machine.status?.host || !(await readFounding(step.kube, siteOf(machine))).cluster) return;
  if (change === 'add' && machine.status.kubernetesVersion) return;
  if (change === 'remove' && hostIn(controlPlane.endpoint ?? '') === addressOf(hostOf(machine))) {
    throw blocked('HoldsEndpoint', `The cluster's endpoint is this machine's own address, ${controlPlane.endpoint}`, {
      fix: 'Every Node would lose the cluster with it. Put the machine back, or run `slipway cancel`.',
    });
  }
  try {
    if (change === 'stop') await proveStop(step, machine);
    else refuseChange(change, machine, await readEtcd(step, siteOf(machine)));
  } catch (error) {
    const ahead = isProblem(error, 'QuorumAtRisk') && (await memberAtWork(step, machine));
    // Advice on dead members would have a person replace one that is only restarting.
    throw ahead ? waiting('QuorumAtRisk', `etcd changes one member at a time, and ${ahead} comes first`) : error;
  }
  if (operation?.abandon || !['Configure', 'Upgrade', 'Replace'].includes(step.seen.operation)) return;
  await lookAt(step, machine, hostOf(machine), ({ session }) => refuseHandWork(step, machine, session));
}

async function memberAtWork({ kube }: HostStep, machine: SiteMachine): Promise<string | undefined> {
  const members = await listMembers(kube, siteOf(machine));
  const isAtWork = (other: SiteMachine): boolean =>
    Boolean(other.spec.operation?.turn) && (outcomeOfMachine(other)?.state ?? 'Working') === 'Working';
  return members.find((other) => other.metadata.uid !== machine.metadata.uid && isAtWork(other))?.spec.machine.name;
}

/** Undefined if there is no quorum to keep: it is the only member, or its certificates have expired. */
async function proveStop(step: HostStep, machine: SiteMachine): Promise<Etcd | undefined> {
  const isAlone = (await listMembers(step.kube, siteOf(machine))).length === 1;
  if (isAlone || (step.seen.operation === 'Renew' && hasExpired(machine))) return undefined;
  const etcd = await readEtcd(step, siteOf(machine));
  refuseChange('stop', machine, etcd);
  return etcd;
}

export function hasExpired({ status }: SiteMachine): boolean {
  return Date.parse(status?.member?.certificatesExpire ?? '') < Date.now();
}

export function memberOf(machine: SiteMachine, { members }: Etcd): EtcdMember | undefined {
  return members.find(({ peerUrl }) => peerUrl === peerUrlOf(hostOf(machine)));
}

export function refuseChange(change: MemberChange, machine: SiteMachine, { members, known }: Etcd): void {
  const stranger = members.find(({ peerUrl }) => !known.includes(peerUrl));
  if (stranger) {
    const message = `etcd has the member ${stranger.name || stranger.id} at ${stranger.peerUrl}, which is no machine of the Site`;
    throw waiting('UnknownMember', message, {
      fix: 'Take it out with "etcdctl member remove". Until then slipway cannot tell whether the quorum would hold.',
    });
  }
  const loss = lostQuorum(members);
  if (loss) throw noQuorum(siteOf(machine), loss);
  const obstacle = obstacleTo(change, peerUrlOf(hostOf(machine)), members);
  if (!obstacle) return;
  const done = { add: 'added', stop: 'stopped', remove: 'removed' }[change];
  throw waiting('QuorumAtRisk', `Its member cannot be ${done}: ${obstacle}`, {
    fix: 'Bring the other members back, replace a dead one with `slipway replace --abandon`, or add machines.',
  });
}

/** The last proof, since a drain or a turn may have taken long. Then the leadership and the address go to another. */
export function stepAside(step: HostStep): Promise<void> {
  return onHost(step, async ({ machine, session }) => {
    const { operation, controlPlane } = machine.spec;
    const etcd = await proveStop(step, machine);
    await changeStatus(step.kube, step.seen, (live) => {
      requireTurn(live);
      if (hasBegun(live)) return {};
      if (operation?.cancelled || (operation?.type !== 'Configure' && operation?.type !== 'Renew'))
        throw fault('Superseded', 'The member is no longer to be stopped');
      return { ...entering(operation.type === 'Renew' ? 'Renewing' : 'Upgrading', live), begun: operation.id };
    });
    const own = etcd && memberOf(machine, etcd);
    if (own) await etcd.relieve(own);
    if (own && controlPlane.kubeadm?.virtualIP) await yieldVirtualIP(session, hostIn(controlPlane.endpoint ?? ''));
  });
}

/** Takes the member out through another, as `kubeadm reset` may leave it in and still report success. */
export async function leaveEtcd(step: HostStep): Promise<void> {
  const machine = await currentMachine(step.kube, step.seen);
  requireBegun(machine, ['Replace', 'Remove'], ['Cleaning']);
  if (!machine.status?.host || !(await readFounding(step.kube, siteOf(machine))).cluster) return;
  const etcd = await readEtcd(step, siteOf(machine));
  const own = memberOf(machine, etcd);
  if (!own) return;
  refuseChange('remove', machine, etcd);
  if (!machine.spec.operation?.abandon)
    await lookAt(step, machine, hostOf(machine), ({ session }) => switchVirtualIP(session, 'disable'));
  else if (own.isHealthy) {
    throw blocked('MemberAlive', `The member on ${machine.spec.machine.name} is healthy, so its host is not dead`, {
      fix: 'Run the same command without --abandon, or switch the host off.',
    });
  }
  await etcd.remove(own);
}
