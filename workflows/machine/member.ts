/** What the runbooks do differently on a machine of a control plane that slipway builds. */
import type { NodeHealth } from '../../api/node/index.js';
import type { SeenMachine } from '../../api/site/machine.js';
import { runHook } from './hooks.js';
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
  await runHook(run, machine, 'afterJoin');
}

/** Brings etcd, the API server and the controllers to the Site's version and configuration. The kubelet comes later. */
export async function configureMember(run: MachineRun, machine: SeenMachine): Promise<NodeHealth> {
  await run.step('Wait for the host', steps.awaitHost, machine);
  if (!machine.begun) await run.step('Check the host', steps.checkMachine, machine);
  await run.step('Stage the new programs', steps.stageKubernetes, machine);
  await run.step('Check the configuration, and pull the images', steps.stageMember, machine);
  if (!machine.begun) {
    await run.step('Prove the quorum', steps.proveQuorum, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
    await run.step('Back etcd up', steps.backUpMember, machine);
  }
  await run.step('Step aside', steps.stepAside, machine);
  await run.step('Upgrade the control plane', steps.upgradeMember, machine);
  await run.step('Wait for the control plane', steps.awaitMember, machine);
  return run.step('Return to service', steps.returnMember, machine);
}

/** It asks nothing of the cluster's API, and so also mends one whose certificates have expired. */
export async function renewMember(run: MachineRun, machine: SeenMachine): Promise<NodeHealth> {
  await run.step('Wait for the host', steps.awaitHost, machine);
  if (!machine.begun) {
    await run.step('Prove the quorum', steps.proveQuorum, machine);
    await run.step('Wait for its turn', steps.awaitTurn, machine);
  }
  await run.step('Step aside', steps.stepAside, machine);
  await run.step('Renew the certificates', steps.renewCertificates, machine);
  await run.step('Wait for the control plane', steps.awaitMember, machine);
  return run.step('Return to service', steps.returnMember, machine);
}
