import { keyOf, secrets, timestamp } from '../../../api/kubernetes.js';
import { dated, isPaused, outcomeOf, statusAnnotation } from '../../../api/outcome.js';
import { blocked, fault, waiting } from '../../../api/problem.js';
import { isSitePart, type NamespacedRef } from '../../../api/targets.js';
import { tenantControlPlanes, type TenantControlPlane } from '../../../api/tenant/kamaji.js';
import { addonNames, type SeenTenant, type TenantFacts, type TenantInput } from '../../../api/tenant/index.js';
import { hashOf } from '../../../clients/hash.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import type { TenantEvent, TenantSource } from '../source.js';
import { describeControlPlane } from './describe.js';
import {
  inputsOf,
  isCurrent,
  isPausedInKamaji,
  kamajiPauseFix,
  kubeconfigSecretOf,
  outcomeOn,
  type TenantOutcome,
} from './state.js';

/** The TenantControlPlanes of the worker's own cluster. */
export function tenantControlPlaneSource(cluster: Kube): TenantSource {
  return {
    async read(target, signal): Promise<SeenTenant | undefined> {
      const kube = cluster.within(signal);
      const plane = await kube.get(tenantControlPlanes, refIn(target));
      if (!plane || plane.metadata.deletionTimestamp) return undefined;
      if (isPausedInKamaji(plane)) {
        const message = `TenantControlPlane ${keyOf(plane.metadata)} is paused in Kamaji`;
        throw waiting('Paused', message, { fix: kamajiPauseFix, retryAfterMs: 300_000 });
      }
      const ref = kubeconfigSecretOf(plane);
      // `describe` meets the same error, at a point where it can be written to the object.
      const secret = ref && (await kube.get(secrets, ref).catch(() => undefined));
      return { target, inputs: inputsOf(plane, secret), paused: isPaused(plane) };
    },

    async describe(tenant, signal): ReturnType<TenantSource['describe']> {
      const kube = cluster.within(signal);
      const plane = await kube.get(tenantControlPlanes, refIn(tenant.target));
      return describeControlPlane(kube, stillCurrent(plane, tenant));
    },

    async record(tenant, event, signal): Promise<void> {
      const kube = cluster.within(signal);
      const ref = refIn(tenant.target);
      if (event.type === 'ready' && event.facts.ownedFully) {
        const change = (live: TenantControlPlane): { status: object } | undefined =>
          statusChange(stillCurrent(live, tenant), event.facts);
        await kube.update(tenantControlPlanes, ref, change, { subresource: 'status' });
      }
      const plane = await kube.update(tenantControlPlanes, ref, (live) => {
        const old = outcomeOn(stillCurrent(live, tenant));
        const outcome = dated(outcomeAfter(event, tenant.inputs), old);
        if (hashOf(outcome) === hashOf(old)) return undefined;
        return { metadata: { annotations: { [statusAnnotation]: JSON.stringify(outcome) } } };
      });
      stillCurrent(plane, tenant);
    },
  };
}

function refIn(target: TenantInput): NamespacedRef {
  if (isSitePart(target)) throw blocked('InvalidInput', "A Site's control plane is configured by the site lifecycle");
  return target;
}

function stillCurrent(plane: TenantControlPlane | undefined, { target, inputs }: SeenTenant): TenantControlPlane {
  if (plane && isCurrent(plane, inputs)) return plane;
  throw fault('Superseded', `TenantControlPlane ${keyOf(refIn(target))} has changed`);
}

/** The fields that Kamaji's phases write, where they differ. */
function statusChange(
  { status }: TenantControlPlane,
  { checksum, addons }: TenantFacts,
): { status: object } | undefined {
  const lastUpdate = timestamp();
  const switched = addonNames
    .map((name) => [name, { enabled: addons.includes(name), lastUpdate }] as const)
    .filter(([name, { enabled }]) => status?.addons?.[name]?.enabled !== enabled);
  const change = {
    ...(switched.length > 0 && { addons: Object.fromEntries(switched) }),
    ...(status?.kubeadmPhase?.bootstrapToken?.checksum !== checksum && {
      kubeadmPhase: { bootstrapToken: { checksum, lastUpdate } },
    }),
  };
  return Object.keys(change).length > 0 ? { status: change } : undefined;
}

function outcomeAfter(event: TenantEvent, inputs: string): Omit<TenantOutcome, 'since'> {
  if (event.type === 'problem') return outcomeOf(event.problem, inputs);
  const { version, endpoint, addons, ownedFully, warnings } = event.facts;
  const message = [
    `Nodes can join Kubernetes ${version} at ${endpoint}`,
    ...(addons.length > 0 ? [`add-ons: ${addons.join(', ')}`] : []),
    ...(ownedFully ? [] : ['Kamaji runs its own phases']),
  ].join('; ');
  return { state: 'Ready', reason: 'Joinable', message, inputs, ...(warnings.length > 0 && { warnings }) };
}
