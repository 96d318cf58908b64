import type { NodeHealth } from '../../api/node/index.js';
import type { SeenMachine } from '../../api/site/machine.js';
import { runHook } from './hooks.js';
import { steps, type MachineRun } from './steps.js';

/** In place: the Node, its labels and the host's data stay. Nothing is stopped until the new programs have run there. */
export async function upgradeMachine(run: MachineRun, machine: SeenMachine): Promise<NodeHealth> {
  const isMember = machine.role === 'control-plane';
  await run.step('Wait for the host', steps.awaitHost, machine);
  if (!machine.begun) {
    await run.step('Check the host', steps.checkMachine, machine);
    const staged = await run.step('Stage the new programs', steps.stageKubernetes, machine);
    if (staged?.restartsNothing) return changeInService(run, machine);
    if (isMember) await run.step('Prove the quorum', steps.proveQuorum, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
    await run.step('Drain the Node', steps.drainNode, machine);
  }
  await runHook(run, machine, 'beforeUpgrade');
  if (isMember) await run.step('Step aside', steps.stepAside, machine);
  await run.step('Upgrade the kubelet', steps.upgradeKubelet, machine);
  await run.step('Wait for the Node', steps.awaitNode, machine);
  if (isMember) await run.step('Wait for the control plane', steps.awaitMember, machine);
  await runHook(run, machine, 'afterUpgrade');
  return run.step('Uncordon the Node', steps.uncordonNode, machine);
}

/** For a change of `hosts` that neither the kubelet nor the runtime must restart for. */
async function changeInService(run: MachineRun, machine: SeenMachine): Promise<NodeHealth> {
  await run.step('Wait for its turn', steps.awaitTurn, machine);
  await runHook(run, machine, 'beforeUpgrade');
  await run.step('Change the host', steps.upgradeKubelet, machine);
  await runHook(run, machine, 'afterUpgrade');
  return run.step('Note the change', steps.uncordonNode, machine);
}
