/** What can be told of a TenantControlPlane from stored objects alone. */
import { z } from 'zod';
import type { KubeObject, ObjectRef } from '../../../api/kubernetes.js';
import {
  isPaused,
  isSettled,
  outcomeSchema,
  storedOutcome,
  summaryOf,
  type Summary,
  type Verdict,
} from '../../../api/outcome.js';
import { tenantAnnotations, type TenantControlPlane } from '../../../api/tenant/kamaji.js';
import { hashOf } from '../../../clients/hash.js';

const tenantOutcomeSchema = outcomeSchema.extend({ warnings: z.array(z.string()).optional() });

export type TenantOutcome = z.infer<typeof tenantOutcomeSchema>;

export const kamajiPauseFix = `Remove its annotation ${tenantAnnotations.paused}.`;

export function outcomeOn(plane: TenantControlPlane): TenantOutcome | undefined {
  return storedOutcome(plane, tenantOutcomeSchema);
}

export function kubeconfigSecretOf({ metadata, status }: TenantControlPlane): ObjectRef | undefined {
  const name = status?.kubeconfig?.admin?.secretName;
  return name ? { namespace: metadata.namespace, name } : undefined;
}

export function isPausedInKamaji({ metadata }: TenantControlPlane): boolean {
  return metadata.annotations?.[tenantAnnotations.paused] !== undefined;
}

/** The object's hash, a dot, and its kubeconfig Secret's. The first can so be checked without the Secret. */
export function inputsOf(plane: TenantControlPlane, secret: KubeObject | undefined): string {
  return `${hashOfPlane(plane)}.${hashOf([secret?.metadata.uid, secret?.metadata.resourceVersion], 8)}`;
}

export function isCurrent(plane: TenantControlPlane, inputs: string): boolean {
  return inputs.startsWith(`${hashOfPlane(plane)}.`);
}

function hashOfPlane(plane: TenantControlPlane): string {
  const { metadata, spec, status } = plane;
  return hashOf([
    metadata.uid,
    metadata.deletionTimestamp,
    Object.values(tenantAnnotations).map((name) => metadata.annotations?.[name]),
    spec,
    status?.controlPlaneEndpoint,
    status?.kubernetesResources?.version,
    kubeconfigSecretOf(plane),
  ]);
}

/** Drift inside the tenant cannot be seen from here: the Schedule looks for it. */
export function judgeTenant(plane: TenantControlPlane | undefined, secret: KubeObject | undefined): Verdict {
  if (!plane || plane.metadata.deletionTimestamp) return { inputs: 'gone', paused: false, state: 'settled' };
  const inputs = inputsOf(plane, secret);
  const paused = isPaused(plane) || isPausedInKamaji(plane);
  return { inputs, paused, state: isSettled(outcomeOn(plane), inputs) ? 'settled' : 'unsettled' };
}

export function summarizeTenant(plane: TenantControlPlane): Summary {
  if (isPausedInKamaji(plane)) return { state: 'Paused', message: 'It is paused in Kamaji', fix: kamajiPauseFix };
  if (plane.metadata.deletionTimestamp) return { state: 'Deleting', message: 'Nothing is removed from the tenant' };
  const outcome = outcomeOn(plane);
  const current = outcome && isCurrent(plane, outcome.inputs) ? outcome : undefined;
  return { ...summaryOf(plane, current), warnings: current?.warnings };
}
