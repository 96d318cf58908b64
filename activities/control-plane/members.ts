/** The steps by which a machine becomes a member of the control plane, and stops being one. */
import { setTimeout as sleep } from 'node:timers/promises';
import { blocked, fault, isProblem, waiting } from '../../api/problem.js';
import type { SiteMachine } from '../../api/site/machine.js';
import { issue } from '../../clients/certificates.js';
import { askLoopback } from '../../clients/ssh/https.js';
import type { Session } from '../../clients/ssh/session.js';
import { clearNodeName } from '../host/kube-node.js';
import { criSocketOf } from '../host/plan/containerd.js';
import { claimedByAnother, markFinished, type HostFacts } from '../host/record.js';
import { mintToken, revokeToken } from '../host/tokens.js';
import { withClusterOf } from '../site/control-plane.js';
import { accessTo } from '../site/machine/access.js';
import { lookAt, type HostStep } from '../site/machine/checks.js';
import { changeStatus, currentMachine, readMachine, requireTurn } from '../site/machine/record.js';
import { entering, hostOf, hostSpecOf, phaseOf, siteOf } from '../site/machine/state.js';
import { readEtcd, type Etcd } from './etcd.js';
import { changeFounding, keyNames, readFounding, readKeyPair } from './keys.js';
import { readTraces, resetKubeadm, runKubeadm, type Attempt, type Traces } from './kubeadm.js';
import { obstacleTo, type MemberChange } from './quorum.js';
import {
  addressOf,
  API_PORT,
  fingerprintsOf,
  hostIn,
  initConfiguration,
  joinConfiguration,
  peerUrlOf,
  type Member,
} from './settings.js';
import { prepareVirtualIP, switchVirtualIP } from './virtual-ip.js';

/** Longer waits are the workflow's. */
const patienceMs = 30_000;

interface OnHost {
  step: HostStep;
  machine: SiteMachine;
  session: Session;
  facts: HostFacts;
  member: Member;
}

async function onHost(step: HostStep, work: (host: OnHost) => Promise<void>): Promise<void> {
  const machine = await currentMachine(step.kube, step.seen);
  const { spec, status } = machine;
  await lookAt(step, machine, hostOf(machine), ({ session, facts, owner }) => {
    if (owner === 'another') throw claimedByAnother(session.where, facts);
    if (owner === 'nobody') throw fault('Superseded', `${session.where} has come back blank, so the work begins again`);
    const member = {
      host: hostSpecOf(spec, hostOf(machine)),
      controlPlane: spec.controlPlane,
      address: addressOf(hostOf(machine)),
      inUserNamespace: facts.inUserNamespace,
      taints: status?.savedNode?.taints ?? (spec.takesPods ? [] : undefined),
    };
    return work({ step, machine, session, facts, member });
  });
}

/** Repeats `work` while it has only to wait. */
async function patiently<T>({ signal }: HostStep, work: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + patienceMs; ; await sleep(500, undefined, { signal })) {
    try {
      return await work();
    } catch (error) {
      if (!isProblem(error) || error.facts.kind === 'blocked' || Date.now() >= deadline) throw error;
    }
  }
}

/** For a worker, which is made ready while the first member starts. */
export async function awaitFounding(step: HostStep): Promise<void> {
  const site = siteOf(await currentMachine(step.kube, step.seen));
  await patiently(step, async () => {
    if (!(await readFounding(step.kube, site)).cluster)
      throw waiting('ControlPlanePending', 'It waits for the first control-plane machine');
  });
}

export function prepareMember(step: HostStep): Promise<void> {
  return onHost(step, async ({ session, facts, member: { host, controlPlane, address } }) => {
    if (!controlPlane.kubeadm?.virtualIP || facts.marks.includes('joined')) return;
    await prepareVirtualIP({ session, spec: host, facts }, hostIn(controlPlane.endpoint ?? ''), address);
  });
}

/** Throws unless etcd can bear what the machine's operation does to its member next. */
export async function proveQuorum(step: HostStep): Promise<void> {
  const machine = await currentMachine(step.kube, step.seen);
  const { operation, controlPlane } = machine.spec;
  const change = operation?.type === 'Join' ? 'add' : operation?.type === 'Reboot' ? 'stop' : 'remove';
  if (!machine.status?.host || !(await readFounding(step.kube, siteOf(machine))).cluster) return;
  if (change === 'add' && machine.status.kubernetesVersion) return;
  if (change === 'remove' && hostIn(controlPlane.endpoint ?? '') === addressOf(hostOf(machine))) {
    throw blocked('HoldsEndpoint', `The cluster's endpoint is this machine's own address, ${controlPlane.endpoint}`, {
      fix: 'Every Node would lose the cluster with it. Put the machine back, or run `slipway cancel`.',
    });
  }
  refuseChange(change, machine, await readEtcd(step, machine));
}

function refuseChange(change: MemberChange, machine: SiteMachine, { members, known }: Etcd): void {
  const stranger = members.find(({ peerUrl }) => !known.includes(peerUrl));
  if (stranger) {
    throw waiting(
      'UnknownMember',
      `etcd has the member ${stranger.name || stranger.id} at ${stranger.peerUrl}, which is no machine of the Site`,
      {
        fix: 'Take it out with "etcdctl member remove". Until then slipway cannot tell whether the quorum would hold.',
      },
    );
  }
  const obstacle = obstacleTo(change, peerUrlOf(hostOf(machine)), members);
  if (!obstacle) return;
  throw waiting(
    'QuorumAtRisk',
    `Its member cannot be ${{ add: 'added', stop: 'stopped', remove: 'removed' }[change]}: ${obstacle}`,
    {
      fix: 'Bring the other members back, replace a dead one with `slipway replace --abandon`, or add machines.',
    },
  );
}

/** `kubeadm init` on the one machine that the record names, and only until a cluster has answered. Otherwise a join. */
export function startMember(step: HostStep): Promise<void> {
  const { kube, seen } = step;
  return onHost(step, async (host) => {
    const { machine, session, facts, member } = host;
    requireTurn(machine);
    if (!facts.marks.includes('joined')) {
      await changeStatus(kube, seen, (live) => entering('Joining', live));
      const traces = await readTraces(session);
      await ((await mayFound(host)) ? found(host, traces) : join(host, traces));
      await markFinished(session, 'join', member.host);
    }
    await changeStatus(kube, seen, ({ spec, status }) => ({
      kubernetesVersion: status?.kubernetesVersion ?? spec.kubernetesVersion,
    }));
  });
}

async function mayFound({ step: { kube }, machine }: OnHost): Promise<boolean> {
  const site = siteOf(machine);
  const { name } = machine.spec.machine;
  const before = await readFounding(kube, site);
  if (before.cluster) return false;
  // A founder that has been cleaned or abandoned has left nothing that anybody has joined.
  const earlier =
    before.founder && before.founder !== name && (await readMachine(kube, { site, part: before.founder }));
  const settings = fingerprintsOf({ ...machine.spec, machines: [machine.spec.machine] });
  const now = await changeFounding(kube, site, (live) => {
    const isFree = live.founder === before.founder && !live.cluster && !(earlier && earlier.status?.host);
    return isFree ? { founder: name, settings } : live;
  });
  if (now.cluster || now.founder === name) return !now.cluster;
  throw waiting('ControlPlanePending', `It waits for ${now.founder}, which has begun to start the cluster`);
}

async function keysOf({ step: { kube }, machine }: OnHost): Promise<Attempt['keys']> {
  return new Map(
    await Promise.all(keyNames.map(async (name) => [name, await readKeyPair(kube, siteOf(machine), name)] as const)),
  );
}

async function found(host: OnHost, traces: Traces): Promise<void> {
  const { step, machine, session, member } = host;
  if (!traces.succeeded) {
    await switchVirtualIP(session, 'enable');
    const args = ['init', '--skip-token-print', ...(traces.hasManifests ? ['--skip-phases=preflight'] : [])];
    await runKubeadm(session, { traces, args, config: initConfiguration(member), keys: await keysOf(host) });
  }
  const site = siteOf(machine);
  const cluster = await patiently(step, () =>
    withClusterOf(step.kube, site, machine.spec, step.signal, async (_, id) => id),
  );
  await changeFounding(step.kube, site, (live) => ({ ...live, cluster }));
}

async function join(host: OnHost, traces: Traces): Promise<void> {
  const { step, machine, session, facts, member } = host;
  const { kube, signal } = step;
  const { owner } = await accessTo(kube, machine);
  await withClusterOf(kube, siteOf(machine), machine.spec, signal, async (cluster) => {
    if (!traces.succeeded) {
      const etcd = await readEtcd(step, machine);
      const own = etcd.members.find(({ peerUrl }) => peerUrl === peerUrlOf(hostOf(machine)));
      const carriesOn = own !== undefined && traces.hasEtcdData;
      if (own && traces.attempts === 0) {
        throw blocked(
          'MemberInTheWay',
          `etcd has a member at ${own.peerUrl} already, though this host has never joined`,
          {
            fix: `If that member is gone for good, run \`slipway replace\` for this machine.`,
          },
        );
      }
      if (!carriesOn) {
        // The member goes before its data: one that came back without it would be promoted, and then crash.
        if (own) await etcd.remove(own);
        refuseChange('add', machine, { ...etcd, members: etcd.members.filter((each) => each !== own) });
        if (traces.attempts > 0) await resetKubeadm(session, criSocketOf(member.host));
        await clearNodeName(cluster, member.host, facts.machineId);
      }
      // A voter lacks at most its label and taint, and kubeadm would refuse a second join under its name.
      const rest = own?.isLearner ? ['--skip-phases=preflight'] : ['phase', 'control-plane-join', 'mark-control-plane'];
      const config = joinConfiguration(member, await mintToken(cluster, owner, signal));
      await runKubeadm(session, {
        traces,
        args: ['join', ...(carriesOn ? rest : [])],
        config,
        keys: await keysOf(host),
      });
    }
    await revokeToken(cluster, owner);
  });
  await switchVirtualIP(session, 'enable');
}

/** Until all four programs answer on the host itself. Their pods would look well even if the host were gone. */
export function awaitMember(step: HostStep): Promise<void> {
  return onHost(step, async ({ machine, session }) => {
    const loginOf = async (name: 'ca' | 'etcd', host: string) => {
      const authority = await readKeyPair(step.kube, siteOf(machine), name);
      return { host, ca: authority.cert, ...(await issue(authority, { name: 'slipway', lifeMs: 3_600_000 })) };
    };
    // The last two sign their own certificates, and are sent nothing.
    const checks = [
      [
        'etcd',
        {
          port: 2379,
          path: '/v3/cluster/member/list',
          body: { linearizable: true },
          tls: await loginOf('etcd', '127.0.0.1'),
        },
      ],
      ['kube-apiserver', { port: API_PORT, path: '/readyz', tls: await loginOf('ca', 'kubernetes') }],
      ['kube-controller-manager', { port: 10257, path: '/healthz', tls: { rejectUnauthorized: false } }],
      ['kube-scheduler', { port: 10259, path: '/healthz', tls: { rejectUnauthorized: false } }],
    ] as const;
    await patiently(step, async () => {
      for (const [program, request] of checks) {
        const answer = await askLoopback(session, request).catch((error: unknown) => {
          if (!isProblem(error, 'NoAnswer')) throw error;
        });
        if (answer?.status === 200) continue;
        throw waiting('MemberNotReady', `${program} is not ready on ${session.where}`, {
          fix: 'If this lasts, see its log under /var/log/pods on the host.',
        });
      }
    });
  });
}

/** Takes the member out through another, as `kubeadm reset` may leave it in and still report success. */
export async function leaveEtcd(step: HostStep): Promise<void> {
  const machine = await currentMachine(step.kube, step.seen);
  if (phaseOf(machine) !== 'Cleaning') throw fault('Superseded', 'The machine is not being cleaned');
  if (!machine.status?.host || !(await readFounding(step.kube, siteOf(machine))).cluster) return;
  const etcd = await readEtcd(step, machine);
  const own = etcd.members.find(({ peerUrl }) => peerUrl === peerUrlOf(hostOf(machine)));
  if (!own) return;
  refuseChange('remove', machine, etcd);
  if (!machine.spec.operation?.abandon)
    await lookAt(step, machine, hostOf(machine), ({ session }) => switchVirtualIP(session, 'disable'));
  await etcd.remove(own);
}
