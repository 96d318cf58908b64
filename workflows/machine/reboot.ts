import type { NodeHealth } from '../../api/node/index.js';
import type { SeenMachine } from '../../api/site/machine.js';
import type { Provisioner } from './provision.js';
import { steps, type MachineRun } from './steps.js';

export async function rebootMachine(
  run: MachineRun,
  machine: SeenMachine,
  provisioner: Provisioner,
): Promise<NodeHealth> {
  const isMember = machine.role === 'control-plane';
  // Only a start from off is sure to boot from the network.
  const cycles = machine.hasPower && machine.runsFromMemory;
  if (!cycles || !machine.begun) await run.step('Wait for the host', steps.awaitHost, machine);
  if (!machine.begun) {
    const needs = await run.step('Check the host', steps.checkMachine, machine);
    if (needs) await run.step('Fetch the programs', steps.fetchDownloads, { host: machine, needs });
    if (cycles) await run.step('Check the power', steps.checkPower, machine);
    if (isMember) await run.step('Prove the quorum', steps.proveQuorum, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
    await run.step('Drain the Node', steps.drainNode, machine);
  }
  if (!machine.begun || machine.phase === 'Rebooting') {
    if (isMember) await run.step('Step aside', steps.stepAside, machine);
    if (cycles) await run.step('Cycle the power', steps.cyclePower, machine);
    else await run.step('Reboot the host', steps.rebootHost, { host: machine, id: machine.operationId });
  }
  if (cycles) await run.step('Wait for the boot', steps.awaitHost, machine);
  if (machine.runsFromMemory) await provisioner.provision(run, machine);
  if (isMember) await run.step('Wait for the control plane', steps.awaitMember, machine);
  await run.step('Wait for the Node', steps.awaitNode, machine);
  return run.step('Uncordon the Node', steps.uncordonNode, machine);
}
