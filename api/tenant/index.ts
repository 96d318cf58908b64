import { z } from 'zod';
import type { Gone, Seen, WorkflowSpec } from '../runs.js';
import { idOf, isSitePart, namespacedRef, sitePart } from '../targets.js';

const tenantInput = z.union([namespacedRef, sitePart]);

export type TenantInput = z.infer<typeof tenantInput>;

const imageFields = {
  imageRepository: z
    .string()
    .regex(/^[\w.:/[\]-]*$/, 'must be a registry and a path, such as registry.example.com/k8s')
    .optional(),
  imageTag: z
    .string()
    .regex(/^(\w[\w.+-]{0,127}(@sha256:[\da-f]{64})?)?$/, 'must be an image tag, such as v1.12.1')
    .optional(),
};

/** An add-on that is present, even as `{}`, is on. */
export const addonsSchema = z.strictObject({
  coreDNS: z
    .strictObject({
      ...imageFields,
      /** Takes the place of kubeadm's Corefile. */
      corefile: z.string().min(1).optional(),
      /** Leaves a Corefile that exists as it is. Default: an edit is undone. */
      keepCorefile: z.boolean().optional(),
    })
    .optional(),
  kubeProxy: z.strictObject(imageFields).optional(),
});

export type Addons = z.infer<typeof addonsSchema>;
export type AddonName = keyof Addons;

export const addonNames: AddonName[] = ['coreDNS', 'kubeProxy'];

/** One operation of RFC 6902. */
export interface JsonPatch {
  op: string;
  path: string;
  from?: string;
  value?: unknown;
}

/** What can be said about a control plane. The steps check every value, and name the one that is wrong. */
export interface TenantParameters {
  /** The version that runs. Default: the API server's answer to `/version`. */
  version?: string;
  /** `HOST[:PORT]` at which nodes reach the API server. Default: the kubeconfig's server. */
  endpoint?: string;
  /** `HOST[:PORT]` at which slipway reaches it. Default: the kubeconfig's server. */
  dialAddress?: string;
  /** One range, or one of each family. Default: 10.244.0.0/16. */
  podCidrs?: string[];
  /** Likewise, the primary family first. Default: 10.96.0.0/16. */
  serviceCidrs?: string[];
  /** Default: the tenth address of each Service range. */
  dnsServiceIPs?: string[];
  /** Default: cluster.local. */
  clusterDomain?: string;
  /** `systemd`, the default, or `cgroupfs`. */
  cgroupDriver?: string;
  /** Applied to the kubelets' configuration last. */
  kubeletPatches?: JsonPatch[];
  /** Default: none. One that slipway made and that is not listed is removed. */
  addons?: Addons;
}

/** A TenantControlPlane, or the control plane of a Site, as one pass saw it. */
export interface SeenTenant extends Seen {
  target: TenantInput;
}

/** One write to the tenant. */
export interface Repair {
  action: 'create' | 'update' | 'replace' | 'delete';
  /** Such as `ConfigMap kube-public/cluster-info`. */
  object: string;
  /** The paths that differed, without their values. */
  fields?: string[];
}

/** What a pass found out about a control plane that is now joinable. */
export interface TenantFacts {
  version: string;
  /** `HOST:PORT`, as in `kubeadm-config`. */
  endpoint: string;
  /** Kamaji's checksum of `cluster-info`. It is only reported. */
  checksum: string;
  /** The add-ons that slipway keeps. */
  addons: AddonName[];
  /** False beside a live Kamaji. */
  ownedFully: boolean;
  warnings: string[];
  /** How many of its objects slipway did not make, and so leaves alone. Only for a Site's. */
  foreign?: number;
}

export type TenantResult = ({ state: 'Ready'; repaired: Repair[] } & TenantFacts) | Gone;

export const configureTenantSpec: WorkflowSpec<TenantInput, TenantResult> = {
  type: 'configureTenant',
  lifecycle: 'tenant',
  input: tenantInput,
  id: (input) => idOf('tenant', input),
  summary: (input) => `Make the control plane ${isSitePart(input) ? `of ${input.site.name}` : input.name} joinable`,
};
