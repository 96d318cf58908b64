import type { NodeHealth } from '../../api/node/index.js';
import type { SeenMachine } from '../../api/site/machine.js';
import { runHook } from './hooks.js';
import { provisionMember } from './member.js';
import type { Provisioner } from './provision.js';
import { steps, type MachineRun } from './steps.js';

/** Resets the host and joins it again, or another in its place. The new Node gets the old one's labels and taints. */
export async function replaceMachine(
  run: MachineRun,
  machine: SeenMachine,
  provisioner: Provisioner,
): Promise<NodeHealth> {
  const isMember = machine.role === 'control-plane';
  if (!machine.begun) {
    const needs = await run.step('Check the host', steps.checkMachine, machine);
    if (needs) await run.step('Fetch the programs', steps.fetchDownloads, { host: machine, needs });
    if (machine.hasPower) await run.step('Check the power', steps.checkPower, machine);
    if (isMember) await run.step('Prove the quorum', steps.proveQuorum, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
    await run.step('Drain the Node', steps.drainNode, machine);
  }
  if (!machine.begun || machine.phase === 'Cleaning') {
    await runHook(run, machine, 'beforeClean');
    if (isMember) await run.step('Leave etcd', steps.leaveEtcd, machine);
    await run.step('Clean the host', steps.cleanHost, machine);
  }
  if (machine.hasPower) await run.step('Cycle the power', steps.cyclePower, machine);
  await run.step('Wait for the host', steps.awaitHost, machine);
  await (isMember ? provisionMember(run, machine, provisioner) : provisioner.provision(run, machine));
  await run.step('Wait for the Node', steps.awaitNode, machine);
  return run.step('Uncordon the Node', steps.uncordonNode, machine);
}
