/** The steps that look at a machine's host before anything is done to it. They change nothing there. */
import semver from 'semver';
import type { HostNeeds } from '../../../api/node/index.js';
import { blocked, isProblem, waiting } from '../../../api/problem.js';
import type { Machine } from '../../../api/site/index.js';
import type { SiteMachine } from '../../../api/site/machine.js';
import { idOf } from '../../../api/targets.js';
import { nameOfAddress } from '../../../clients/ssh/connect.js';
import { fingerprint } from '../../../clients/ssh/host-keys.js';
import type { Session } from '../../../clients/ssh/session.js';
import { refuseUnfit } from '../../host/check.js';
import { withBastionKey, withHost, type Ssh } from '../../host/connect.js';
import { needsOf } from '../../host/install.js';
import { claimedByAnother, readFacts, type HostFacts } from '../../host/record.js';
import { bootStall } from '../power/progress.js';
import { accessTo, trusting } from './access.js';
import { saveNode, withOwnNode } from './node.js';
import { changeStatus, currentMachine } from './record.js';
import type { MachineStep } from './service.js';
import { hasMoved, hostOf, hostSpecOf, phaseOf, siteOf, whereIs } from './state.js';

export type HostStep = MachineStep & { ssh: Ssh };

interface Look {
  session: Session;
  facts: HostFacts;
  owner: 'us' | 'another' | 'nobody';
}

/** Until the host answers with a key that is trusted. It sends the host no credential. */
export async function awaitHost({ kube, seen, signal, ssh }: HostStep): Promise<void> {
  const machine = await currentMachine(kube, seen);
  const entry = hostOf(machine);
  const trust = (key: string, where: string): Promise<unknown> =>
    changeStatus(kube, seen, (live) => trusting(key, where, live));
  const login = await withBastionKey({ ssh, login: (await accessTo(kube, machine)).login, signal, trust });
  const key = await ssh.scan({ ...login, timeoutMs: 4000 }, signal, login.hostKeys).catch(async (error: unknown) => {
    throw isProblem(error, 'HostUnreachable') ? ((await bootStall(kube, machine)) ?? silenceOf(machine)) : error;
  });
  if (machine.status?.power?.booting)
    await changeStatus(kube, seen, ({ status }) => ({ power: { ...status?.power, booting: undefined } }));

  // Each machine keeps the bastion's key, so that it need not ask the others again.
  const [bastion, [bastionKey] = []] = [login.bastion && nameOfAddress(login.bastion), login.bastion?.hostKeys];
  if (bastion && bastionKey && !machine.status?.hostKeys?.[bastion]) await trust(bastionKey, bastion);

  if (login.hostKeys.includes(key)) {
    if (machine.status?.offeredHostKey) await changeStatus(kube, seen, () => ({ offeredHostKey: undefined }));
  } else if (login.hostKeys.length === 0 || key === machine.spec.operation?.approvedHostKey) {
    await trust(key, whereIs(entry));
  } else {
    await changeStatus(kube, seen, () => ({ offeredHostKey: key }));
    throw waiting('HostKeyUnapproved', `${whereIs(entry)} shows a host key that is not trusted, ${fingerprint(key)}`, {
      fix: `Check it, then run \`slipway approve ${idOf('site', siteOf(machine))} ${entry.name}\`, or put it under knownHosts in Secret ${entry.ssh.secret}.`,
    });
  }
}

function silenceOf(machine: SiteMachine): Error {
  const entry = hostOf(machine);
  const message = `${whereIs(entry)} does not answer on SSH`;
  if (phaseOf(machine) === 'Rebooting')
    return waiting('Rebooting', `${message} yet`, { fix: "If this lasts, look at the host's console." });
  return waiting(machine.status?.host ? 'HostDown' : 'HostNotAnswering', message, {
    fix: entry.boot?.server ? `Power on the Server ${entry.boot.server}.` : 'Start the host, or correct its address.',
  });
}

/** Proves the cluster, the login and the host's owner. Returns what a join that follows would have to download. */
export async function checkMachine(step: HostStep): Promise<HostNeeds | undefined> {
  const { kube, seen, signal } = step;
  const machine = await currentMachine(kube, seen);
  const { spec, status } = machine;
  const node = await withOwnNode(kube, machine, signal, async (_cluster, own) => own);
  if (seen.operation === 'Upgrade') refuseDowngrade(machine);

  const joinsAgain = seen.operation === 'Replace' || (seen.operation === 'Reboot' && spec.machine.boot !== undefined);
  const needs = ({ session, facts }: Look): Promise<HostNeeds> =>
    needsOf(session, hostSpecOf(spec, spec.machine), facts);
  if (spec.operation?.abandon) {
    // What takes a dead host's place may not be there yet.
    const arch = node?.status?.nodeInfo?.architecture;
    return joinsAgain && typeof arch === 'string' ? { arch, runtime: false } : undefined;
  }
  if (!status?.host) return undefined;

  const moves = seen.operation === 'Replace' && hasMoved(status.host, spec.machine);
  const here = await lookAt(step, machine, hostOf(machine), async (look) => {
    await checkOwner(step, machine, look);
    if (!joinsAgain || moves) return undefined;
    // The check that follows the cleaning would come too late. What the host has as a node goes with that.
    const [blank, host] = [{ ...look.facts, hasKubeletConf: false }, hostSpecOf(spec, spec.machine)];
    await refuseUnfit(look.session, {
      spec: { ...host, ignoreChecks: [...host.ignoreChecks, 'ports', 'disk'] },
      facts: blank,
    });
    return needs(look);
  });
  if (!moves) return here;
  return lookAt(step, machine, spec.machine, async (look) => {
    if (look.owner === 'another') throw claimedByAnother(look.session.where, look.facts);
    if (look.owner === 'nobody')
      await refuseUnfit(look.session, { spec: hostSpecOf(spec, spec.machine), facts: look.facts });
    return needs(look);
  });
}

async function checkOwner(
  { kube, seen }: HostStep,
  machine: SiteMachine,
  { session, facts, owner }: Look,
): Promise<void> {
  // A host that has gone to another cluster by hand has a kubelet, and no record of ours.
  const isTaken = owner === 'another' || (owner === 'nobody' && facts.hasKubeletConf);
  const leavesHost =
    seen.operation === 'Remove' || (seen.operation === 'Replace' && hasMoved(hostOf(machine), machine.spec.machine));
  if (owner === 'us' || (isTaken && leavesHost)) {
    const forgotten = { host: undefined, machineId: undefined, kubernetesVersion: undefined };
    await changeStatus(kube, seen, () => (isTaken ? forgotten : { machineId: facts.machineId }));
    return;
  }
  if (owner === 'another') throw claimedByAnother(session.where, facts);
  if (!leavesHost) await refuseUnfit(session, { spec: hostSpecOf(machine.spec, hostOf(machine)), facts });
  if (seen.operation === 'Upgrade' || seen.operation === 'Reboot') {
    throw blocked('HostBlank', `${session.where} has been reinstalled, and is no longer a node`, {
      fix: `Run \`slipway replace ${idOf('site', siteOf(machine))} ${machine.spec.machine.name}\`.`,
    });
  }
}

/** A kubelet's state on disk is not made to be read by an older minor version. */
function refuseDowngrade(machine: SiteMachine): void {
  const [from, to] = [machine.status?.kubernetesVersion, machine.spec.kubernetesVersion];
  if (!from || semver.minor(to) >= semver.minor(from)) return;
  throw blocked('Downgrade', `It runs ${from}, and cannot go back to ${to} in place`, {
    fix: `Correct kubernetesVersion, or run \`slipway replace ${idOf('site', siteOf(machine))} --outdated\`.`,
  });
}

/** For a machine that runs from memory, and whose Node has fallen silent. */
export async function awaitBlankHost(step: HostStep): Promise<void> {
  const { kube, seen, signal } = step;
  const machine = await currentMachine(kube, seen);
  await lookAt(step, machine, hostOf(machine), async ({ session, facts, owner }) => {
    if (owner === 'another') throw claimedByAnother(session.where, facts);
    if (owner === 'nobody') return;
    throw waiting('NodeNotReady', `Its Node is silent, though ${session.where} answers and has not restarted`, {
      fix: `See "journalctl -u kubelet" on the host, or run \`slipway replace ${idOf('site', siteOf(machine))} ${machine.spec.machine.name}\`.`,
    });
  });
  const node = await withOwnNode(kube, machine, signal, async (_cluster, own) => own);
  await changeStatus(kube, seen, ({ status }) => ({ savedNode: saveNode(node, status?.savedNode) }));
}

export async function lookAt<T>(
  { kube, seen, signal, ssh }: HostStep,
  machine: SiteMachine,
  entry: Machine,
  work: (look: Look) => Promise<T>,
): Promise<T> {
  const { login, owner } = await accessTo(kube, machine, entry);
  const trust = (key: string, where: string): Promise<unknown> =>
    changeStatus(kube, seen, (live) => trusting(key, where, live));
  return withHost({ ssh, login, signal, trust }, async (session) => {
    const facts = await readFacts(session);
    return work({ session, facts, owner: !facts.claim ? 'nobody' : facts.claim.id === owner.id ? 'us' : 'another' });
  });
}
