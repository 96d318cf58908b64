/** What the runbooks do differently on a machine of a control plane that slipway builds. */
import type { SeenMachine } from '../../api/site/machine.js';
import type { Provisioner } from './provision.js';
import { steps, type MachineRun } from './steps.js';

/** Hosts are made ready side by side. etcd then takes one new member at a time; the first starts the cluster. */
export async function provisionMember(run: MachineRun, machine: SeenMachine, provisioner: Provisioner): Promise<void> {
  await provisioner.install(run, machine);
  await run.step('Prepare the endpoint', steps.prepareMember, machine);
  if (!machine.turn) {
    await run.step('Prove the quorum', steps.proveQuorum, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
  }
  await run.step('Start the control plane', steps.startMember, machine);
  await run.step('Wait for the control plane', steps.awaitMember, machine);
}
