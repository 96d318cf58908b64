import type { z } from 'zod';
import type { Kind, KubeObject } from '../kubernetes.js';
import { destroyInput, provisionInput, removeBootstrapInput, type PowerVSCluster } from './input.js';
import type { WorkflowSpec } from '../runs.js';

export type { DestroyInput, PowerVSCluster, ProvisionInput, RemoveBootstrapInput } from './input.js';

/** Where the OpenShift installer puts its Cluster API objects. */
export const guestsNamespace = 'openshift-cluster-api-guests';

export interface IBMPowerVSCluster extends KubeObject {
  status?: {
    ready?: boolean;
    vpc?: { id?: string };
    loadBalancers?: Record<string, { id?: string; hostname?: string }>;
    conditions?: { type: string; status: string; reason?: string; message?: string }[];
  };
}

export interface IBMPowerVSImage extends KubeObject {
  status?: { imageState?: string; conditions?: { message?: string }[] };
}

export interface IBMPowerVSMachine extends KubeObject {
  spec?: { serviceInstance?: WorkspaceRef; serviceInstanceID?: string };
  status?: {
    addresses?: { type: string; address: string }[];
    instanceState?: string;
    failureReason?: string;
    failureMessage?: string;
    fault?: string;
  };
}

const group = { apiVersion: 'infrastructure.cluster.x-k8s.io/v1beta2', namespaced: true };
export const powerClusters: Kind<IBMPowerVSCluster> = {
  ...group,
  kind: 'IBMPowerVSCluster',
  plural: 'ibmpowervsclusters',
};
export const powerImages: Kind<IBMPowerVSImage> = { ...group, kind: 'IBMPowerVSImage', plural: 'ibmpowervsimages' };
export const powerMachines: Kind<IBMPowerVSMachine> = {
  ...group,
  kind: 'IBMPowerVSMachine',
  plural: 'ibmpowervsmachines',
};

export interface WorkspaceRef {
  id?: string;
  name?: string;
}

/** What the Cluster API provider has built. */
export interface Infrastructure {
  vpcId: string;
  internal: { id: string; hostname: string };
  /** Where `api` points: the public load balancer, or the internal one if publish is Internal. */
  apiHostname: string;
}

export interface Bootstrap {
  /** Absent once the machine is being deleted. */
  address?: string;
  workspace?: WorkspaceRef;
}

export interface DnsZone {
  service: 'CIS' | 'DNSServices';
  instanceCRN: string;
  id: string;
}

/** What a step did, in words for an operator. */
export interface Changes {
  /** The writes made, or in a dry run those that are due. A write in an attempt that later failed is not listed. */
  writes: string[];
  /** What was left alone, and why. */
  left: string[];
}

export interface PowerVSResult extends Changes {
  state: 'Provisioned' | 'BootstrapRemoved' | 'Destroyed' | 'Planned';
}

/** A dry run has an ID of its own, so that it neither waits for real work nor stops it. */
export const dryRunSuffix = '.dry-run';

function spec<Input extends PowerVSCluster, Given>(
  type: string,
  input: z.ZodType<Input, Given>,
  summary: (input: Input) => string,
): WorkflowSpec<Input, PowerVSResult, Given> {
  return {
    type,
    lifecycle: 'powervs',
    input,
    id: ({ infraID, dryRun }) => `powervs/${infraID}${dryRun ? dryRunSuffix : ''}`,
    summary: (given) => `${given.dryRun ? 'Dry run: ' : ''}${summary(given)} ${given.infraID}`,
  };
}

export const provisionPowerVSSpec = spec('provisionPowerVS', provisionInput, ({ repair }) =>
  repair ? 'Repair the PowerVS cluster' : 'Provision the PowerVS cluster',
);

export const removePowerVSBootstrapSpec = spec(
  'removePowerVSBootstrap',
  removeBootstrapInput,
  () => 'Remove the bootstrap machine from the load balancers of',
);

export const destroyPowerVSSpec = {
  ...spec('destroyPowerVS', destroyInput, () => 'Remove the records, rules and key of'),
  preempts: true,
};
