// What the Cluster API provider's objects say. Every field of their status may be missing.
import type {
  Bootstrap,
  IBMPowerVSCluster,
  IBMPowerVSImage,
  IBMPowerVSMachine,
  Infrastructure,
  ProvisionInput,
} from '../../api/powervs/index.js';
import { guestsNamespace } from '../../api/powervs/index.js';
import { blocked, waiting } from '../../api/problem.js';
import { namesOf } from './names.js';

const lookAtProvider =
  "Read the Cluster API provider's log and run the command again. If the installer has ended, add --repair.";

/** Throws what is still missing, or what has failed. */
export function infrastructureOf(
  input: ProvisionInput,
  cluster?: IBMPowerVSCluster,
  image?: IBMPowerVSImage,
): Infrastructure {
  const names = namesOf(input);
  if (image?.status?.imageState === 'failed') {
    const said = image.status.conditions?.flatMap(({ message }) => message ?? []).join('; ');
    throw blocked('ImageFailed', `The import of IBMPowerVSImage ${names.image} failed${said ? `: ${said}` : ''}`, {
      fix: 'Check its bucket and object, have the provider import it anew, and run the command again.',
    });
  }
  const notYet = (what: string): never => {
    throw waiting('InfrastructureNotReady', what, { fix: lookAtProvider });
  };
  const subject = `IBMPowerVSCluster ${guestsNamespace}/${input.infraID}`;
  if (!cluster) return notYet(`${subject} does not exist`);
  const { ready, vpc, loadBalancers = {}, conditions = [] } = cluster.status ?? {};
  if (!ready) {
    const unmet = conditions
      .filter(({ status }) => status !== 'True')
      .map(({ type, reason, message }) => `${type} (${message ?? reason ?? 'no reason given'})`);
    return notYet(`${subject} is not ready${unmet.length > 0 ? `: ${unmet.join(', ')}` : ''}`);
  }
  const balancer = (ending: string): Infrastructure['internal'] => {
    const { id, hostname } = Object.entries(loadBalancers).find(([name]) => name.endsWith(ending))?.[1] ?? {};
    return id && hostname
      ? { id, hostname }
      : notYet(`${subject} shows no ID and hostname for the load balancer ${input.infraID}${ending}`);
  };
  const internal = balancer('-loadbalancer-int');
  const api = input.publish === 'External' ? balancer('-loadbalancer') : internal;
  if (!image) return notYet(`IBMPowerVSImage ${guestsNamespace}/${names.image} does not exist`);
  return { vpcId: vpc?.id || notYet(`${subject} shows no VPC ID`), internal, apiHostname: api.hostname };
}

/** Looks at all machines at once. Throws until each master and the bootstrap has an address. */
export function bootstrapOf(input: ProvisionInput, machines: IBMPowerVSMachine[]): Bootstrap {
  const byName = new Map(machines.map((machine) => [machine.metadata.name, machine]));
  const bootstrapName = namesOf(input).bootstrap;
  const bootstrap = byName.get(bootstrapName);
  const leaving = bootstrap?.metadata.deletionTimestamp !== undefined;
  const masters = Array.from({ length: input.controlPlaneReplicas }, (_, index) => `${input.infraID}-master-${index}`);
  const wanted = leaving ? masters : [...masters, bootstrapName];

  for (const name of wanted) {
    const { failureReason, failureMessage, fault, instanceState } = byName.get(name)?.status ?? {};
    if (!failureReason && instanceState !== 'ERROR') continue;
    const said = [failureReason, failureMessage ?? fault].filter(Boolean).join(': ') || 'its state is ERROR';
    throw blocked('MachineFailed', `IBMPowerVSMachine ${name} has failed: ${said}`, {
      fix: 'Mend that cause, have the machine made anew, and run the command again.',
    });
  }
  const missing = wanted.filter((name) => !addressOf(byName.get(name)));
  if (missing.length > 0) {
    const states = missing.map(
      (name) =>
        `${name} (${byName.has(name) ? (byName.get(name)?.status?.instanceState ?? 'no state') : 'does not exist'})`,
    );
    throw waiting('MachinesNotReady', `No address yet for ${states.join(', ')}`, { fix: lookAtProvider });
  }
  const { serviceInstance, serviceInstanceID } = bootstrap?.spec ?? {};
  return {
    address: leaving ? undefined : addressOf(bootstrap),
    workspace: { id: serviceInstance?.id || serviceInstanceID || undefined, name: serviceInstance?.name || undefined },
  };
}

export function addressOf(machine: IBMPowerVSMachine | undefined): string | undefined {
  return machine?.status?.addresses?.find(({ type, address }) => type === 'InternalIP' && address)?.address;
}
