import type { SeenMachine } from '../../api/site/machine.js';
import { runHook } from './hooks.js';
import { steps, type MachineRun } from './steps.js';

/** A host that is not this machine's, and a Node that is not that host's, are left as they are. */
export async function removeMachine(run: MachineRun, machine: SeenMachine): Promise<undefined> {
  const isMember = machine.role === 'control-plane';
  if (!machine.begun) {
    await run.step('Check the host', steps.checkMachine, machine);
    if (isMember) await run.step('Prove the quorum', steps.proveQuorum, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
    await run.step('Drain the Node', steps.drainNode, machine);
  }
  await runHook(run, machine, 'beforeClean');
  if (isMember) await run.step('Leave etcd', steps.leaveEtcd, machine);
  await run.step('Clean the host', steps.cleanHost, machine);
  return undefined;
}
