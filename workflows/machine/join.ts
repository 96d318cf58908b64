import type { NodeHealth } from '../../api/node/index.js';
import type { SeenMachine } from '../../api/site/machine.js';
import { provisionMember } from './member.js';
import type { Provisioner } from './provision.js';
import { steps, type MachineRun } from './steps.js';

/** From a blank host to a Node. A host that has joined already, as this machine, is adopted as it is. */
export async function joinMachine(
  run: MachineRun,
  machine: SeenMachine,
  provisioner: Provisioner,
): Promise<NodeHealth> {
  if (machine.hasPower) await run.step('Switch the machine on', steps.switchOn, machine);
  await run.step('Wait for the host', steps.awaitHost, machine);
  if (machine.role === 'control-plane') await provisionMember(run, machine, provisioner);
  else {
    if (!machine.turn) await run.step('Wait for its turn', steps.awaitTurn, machine);
    await provisioner.provision(run, machine);
  }
  return run.keepTrying(() => run.step('Check the Node', steps.checkNode, machine));
}

/** A machine that runs from memory comes back blank from a power cut. */
export async function recoverMachine(
  run: MachineRun,
  machine: SeenMachine,
  provisioner: Provisioner,
): Promise<NodeHealth> {
  await run.step('Wait for the host', steps.awaitHost, machine);
  if (!machine.begun) {
    await run.step('See whether it is blank', steps.awaitBlankHost, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
  }
  await provisioner.provision(run, machine);
  await run.step('Wait for the Node', steps.awaitNode, machine);
  return run.step('Uncordon the Node', steps.uncordonNode, machine);
}
