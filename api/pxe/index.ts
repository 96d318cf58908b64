import { z } from 'zod';
import { keyOf, type Condition, type Kind, type KubeObject } from '../kubernetes.js';
import { outcomeSchema } from '../outcome.js';
import type { ProblemFacts } from '../problem.js';
import type { Gone, Seen, WorkflowSpec } from '../runs.js';
import { idOf, namespacedRef, type NamespacedRef } from '../targets.js';

const metal = 'metal.ironcore.dev/v1alpha1';
const boot = 'boot.ironcore.dev/v1alpha1';

export interface Server extends KubeObject {
  spec?: {
    systemUUID?: string;
    bootConfigurationRef?: NamespacedRef;
    maintenanceBootConfigurationRef?: NamespacedRef;
    serverClaimRef?: NamespacedRef;
    /** One of these two is there if metal-operator switches the machine. */
    bmcRef?: object;
    bmc?: object;
    unclaimable?: boolean;
    taints?: { key: string }[];
  };
  status?: {
    state?: string;
    powerState?: string;
    networkInterfaces?: { macAddress?: string; ip?: string; ips?: string[] }[];
    processors?: { instructionSet?: string }[];
  };
}

export interface BootStatus {
  /** `Pending`, `Ready` or `Error`. */
  state?: string;
  conditions?: Condition[];
  /** Only on boot configs, and only where their CRD has the field. */
  observedGeneration?: number;
}

export interface ServerBootConfiguration extends KubeObject {
  spec?: { serverRef?: { name?: string }; image?: string; ignitionSecretRef?: { name?: string } };
  status?: BootStatus;
}

export interface ServerClaim extends KubeObject {
  spec: NonNullable<ServerBootConfiguration['spec']> & { power: 'On' | 'Off' };
}

export interface BootConfigSpec {
  systemUUID?: string;
  ignitionSecretRef?: { name?: string };
  systemIPs?: string[];
  kernelURL?: string;
  initrdURL?: string;
  squashfsURL?: string;
  ipxeScriptSecretRef?: { name?: string };
  networkIdentifiers?: string[];
  ukiURL?: string;
}

/** An IPXEBootConfig or an HTTPBootConfig: the child of a ServerBootConfiguration, or made by hand. */
export interface BootConfig extends KubeObject {
  spec?: BootConfigSpec;
  status?: BootStatus;
}

export const servers: Kind<Server> = { apiVersion: metal, kind: 'Server', plural: 'servers', namespaced: false };
export const serverBootConfigurations: Kind<ServerBootConfiguration> = {
  apiVersion: metal,
  kind: 'ServerBootConfiguration',
  plural: 'serverbootconfigurations',
  namespaced: true,
};
export const serverClaims: Kind<ServerClaim> = {
  apiVersion: metal,
  kind: 'ServerClaim',
  plural: 'serverclaims',
  namespaced: true,
};
export const ipxeBootConfigs: Kind<BootConfig> = {
  apiVersion: boot,
  kind: 'IPXEBootConfig',
  plural: 'ipxebootconfigs',
  namespaced: true,
};
export const httpBootConfigs: Kind<BootConfig> = {
  apiVersion: boot,
  kind: 'HTTPBootConfig',
  plural: 'httpbootconfigs',
  namespaced: true,
};

const layersSchema = z.partialRecord(z.enum(['kernel', 'initrd', 'squashfs', 'uki']), z.string());

/** Digests, by what the layer is for. */
export type Layers = z.infer<typeof layersSchema>;
export type Role = keyof Layers;

export type BootMode = 'ipxe' | 'http';

interface BootModeFacts {
  kind: Kind<BootConfig>;
  label: string;
  /** boot-operator's field manager. Under another, a field that we stop sending would stay on a child that it made. */
  manager: string;
  condition: string;
  imageFailure: string;
  required: Role[];
  optional: Role[];
}

export const bootModes: Record<BootMode, BootModeFacts> = {
  ipxe: {
    kind: ipxeBootConfigs,
    label: 'IPXE',
    manager: 'boot.ironcore.dev/controller-manager',
    condition: 'IPXEBootReady',
    imageFailure: 'ImageDetailsFailed',
    required: ['kernel', 'initrd'],
    optional: ['squashfs'],
  },
  http: {
    kind: httpBootConfigs,
    label: 'HTTP',
    manager: 'server-boot-controller',
    condition: 'HTTPBootReady',
    imageFailure: 'UKIURLConstructionFailed',
    required: ['uki'],
    optional: [],
  },
};

export interface PxeSettings {
  modes: BootMode[];
  /** How machines reach the boot routes, without a trailing slash. */
  serviceUrl?: string;
  /** What the URL of a UKI starts with. */
  imageServerUrl?: string;
  /** For a Server that does not say which it has. */
  architecture: string;
  allowedRegistries: string[];
}

const bootImageSchema = z.object({
  /** What the tag named. Unknown when the layers were taken over from boot-operator. */
  digest: z.string().optional(),
  layers: layersSchema,
});

export type BootImage = z.infer<typeof bootImageSchema>;

export const pxeOutcomeSchema = outcomeSchema.extend({
  generation: z.number(),
  warnings: z.array(z.string()).optional(),
  /** What a generation was resolved to. It outlives later failures, and a child that is deleted. */
  pinned: bootImageSchema.extend({ revision: z.string(), architecture: z.string() }).optional(),
});

export type PxeOutcome = z.infer<typeof pxeOutcomeSchema>;

/** A ServerBootConfiguration, with its Server and its Secret, as one pass saw them. */
export interface BootConfiguration extends Seen {
  handMade: false;
  ref: NamespacedRef;
  /** The object's uid and generation. */
  revision: string;
  image: string;
  architecture: string;
  machine: { uuid: string; ips: string[]; identifiers: string[] };
  ignitionSecret?: string;
  /** Why no child can be written. */
  obstacle?: ProblemFacts;
  /** Why the Ignition Secret cannot be served. */
  payloadProblem?: ProblemFacts;
  warnings: string[];
  /** It says Ready of something other than its present spec. */
  staleReady: boolean;
  /** What this generation is known to boot. */
  known: BootImage;
  /** The layers of Ready children that another controller made. */
  adoptable: Layers;
  /** False when `known` has all that is needed. */
  needsResolving: boolean;
  /** The step that read it has published it too. */
  isPublished?: boolean;
}

/** Boot configs that belong to no ServerBootConfiguration. */
export interface HandMade extends Seen {
  handMade: true;
  ref: NamespacedRef;
}

export type PxeInput = NamespacedRef;
export type PxeResult = ({ state: 'Ready' } & Partial<BootImage>) | Gone;

export const preparePxeBootSpec: WorkflowSpec<PxeInput, PxeResult> = {
  type: 'preparePxeBoot',
  lifecycle: 'pxe',
  input: namespacedRef,
  id: (input) => idOf('pxe', input),
  summary: (input) => `Prepare the network boot of ${keyOf(input)}`,
};
