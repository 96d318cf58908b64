/** The ways onto the hosts of a control plane: a machine's own, and those of its fellow members. */
import { setTimeout as sleep } from 'node:timers/promises';
import { fault, isProblem } from '../../api/problem.js';
import { isMember } from '../../api/site/index.js';
import type { SiteMachine } from '../../api/site/machine.js';
import type { NamespacedRef } from '../../api/targets.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { Session } from '../../clients/ssh/session.js';
import { claimedByAnother, type HostFacts } from '../host/record.js';
import { accessTo } from '../site/machine/access.js';
import { lookAt, type HostStep } from '../site/machine/checks.js';
import { firstTaintsOf } from '../site/machine/labels.js';
import { currentMachine, listMachines } from '../site/machine/record.js';
import { hostOf, hostSpecOf } from '../site/machine/state.js';
import { addressOf, type Member } from './settings.js';

export type Reach = Pick<HostStep, 'kube' | 'ssh' | 'signal'>;

export interface OnHost {
  step: HostStep;
  machine: SiteMachine;
  session: Session;
  facts: HostFacts;
  member: Member;
}

/** Longer waits are the workflow's. */
const patienceMs = 30_000;

/** The control-plane machines that have a host. */
export async function listMembers(kube: Kube, site: NamespacedRef): Promise<SiteMachine[]> {
  return (await listMachines(kube, site)).filter(({ spec, status }) => isMember(spec.machine) && status?.host);
}

/** Soon gives up on a host that is down. */
export async function visit<T>(
  { kube, ssh, signal }: Reach,
  machine: SiteMachine,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const { login } = await accessTo(kube, machine);
  return ssh.withSession({ ...login, timeoutMs: 10_000 }, signal, work);
}

export async function onHost<T>(step: HostStep, work: (host: OnHost) => Promise<T>): Promise<T> {
  const machine = await currentMachine(step.kube, step.seen);
  const { spec } = machine;
  return lookAt(step, machine, hostOf(machine), ({ session, facts, owner }) => {
    if (owner === 'another') throw claimedByAnother(session.where, facts);
    if (owner === 'nobody') throw fault('Superseded', `${session.where} has come back blank, so the work begins again`);
    const member = {
      host: hostSpecOf(spec, hostOf(machine)),
      controlPlane: spec.controlPlane,
      address: addressOf(hostOf(machine)),
      inUserNamespace: facts.inUserNamespace,
      taints: firstTaintsOf(machine),
    };
    return work({ step, machine, session, facts, member });
  });
}

/** Repeats `work` while it has only to wait. */
export async function patiently<T>({ signal }: Reach, work: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + patienceMs; ; await sleep(500, undefined, { signal })) {
    try {
      return await work();
    } catch (error) {
      if (!isProblem(error) || error.facts.kind === 'blocked' || Date.now() >= deadline) throw error;
    }
  }
}
