import type { NodeHealth, NodeResult } from '../../api/node/index.js';
import { Problem, waiting } from '../../api/problem.js';
import type { SeenMachine } from '../../api/site/machine.js';
import { factsOf } from '../engine/failures.js';
import { joinMachine, recoverMachine } from './join.js';
import { configureMember, renewMember } from './member.js';
import type { Provisioner } from './provision.js';
import { rebootMachine } from './reboot.js';
import { removeMachine } from './remove.js';
import { replaceMachine } from './replace.js';
import { steps, type MachineRun } from './steps.js';
import { upgradeMachine } from './upgrade.js';

/** It is run from its top at every pass. It ends with the machine's Node, if there is still one. */
type Runbook = (run: MachineRun, machine: SeenMachine, provisioner: Provisioner) => Promise<NodeHealth | undefined>;

const runbooks: Record<SeenMachine['operation'], Runbook> = {
  PowerOn: (run, machine) => run.step('Switch the machine on', steps.switchOnAlone, machine),
  Join: joinMachine,
  Recover: recoverMachine,
  Upgrade: upgradeMachine,
  Reboot: rebootMachine,
  Replace: replaceMachine,
  Remove: removeMachine,
  Configure: configureMember,
  Renew: renewMember,
  Cancel: (run, machine) => run.step('Uncordon the Node', steps.uncordonNode, machine),
};

/** Carries out the operation that the Site has admitted. */
export async function operate(run: MachineRun, machine: SeenMachine, provisioner: Provisioner): Promise<NodeResult> {
  if (machine.failure) throw new Problem(machine.failure);
  try {
    const node = await runbooks[machine.operation](run, machine, provisioner);
    return node ? { state: 'Ready', node, warnings: provisioner.warnings } : { state: 'Deleted' };
  } catch (error) {
    const { kind, reason, message, fix } = factsOf(error);
    // The next pass waits for the host, and there the new key can be approved.
    if (reason === 'HostKeyChanged') throw waiting(reason, message, { fix });
    const wasDraining =
      reason === 'DrainTimedOut' || (machine.phase === 'Draining' && kind === 'blocked' && reason !== 'HookFailed');
    if (wasDraining) await run.step('Put the Node back into service', steps.undoDrain, machine);
    throw error;
  }
}
