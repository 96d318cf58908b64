/** A Site's control plane: the way into it, and the tenant lifecycle's source for one that a kubeconfig gives. */
import { isDeepStrictEqual } from 'node:util';
import { namespaceKind, timestamp } from '../../api/kubernetes.js';
import { isPaused, outcomeOf } from '../../api/outcome.js';
import { blocked, fault, waiting } from '../../api/problem.js';
import { controlPlanePart, sites, type ControlPlane, type PartRow, type Site } from '../../api/site/index.js';
import type { SiteMachine, SiteMachineSpec } from '../../api/site/machine.js';
import type { NamespacedRef } from '../../api/targets.js';
import { tenantControlPlanes } from '../../api/tenant/kamaji.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube, KubeContext } from '../../clients/kubernetes/index.js';
import { readFounding, secretOf } from '../control-plane/keys.js';
import { accessOf, readKubeconfig, withTenant } from '../tenant/access.js';
import { describeControlPlane } from '../tenant/kamaji/describe.js';
import { summarizeTenant } from '../tenant/kamaji/state.js';
import type { TenantDescription, TenantSource } from '../tenant/source.js';
import { holdControlPlane } from './hold.js';
import { asPart, listMachines } from './machine/record.js';
import { refOfSite } from './object.js';
import { rowOf } from './rows.js';

export async function describeCluster(
  kube: Kube,
  { namespace, name }: NamespacedRef,
  controlPlane: ControlPlane | undefined,
): Promise<TenantDescription> {
  const { kubeconfigSecret, tenantControlPlane, kubeadm, takeOver: _, ...parameters } = controlPlane ?? {};
  if (kubeadm) {
    const kubeconfig = await readKubeconfig(kube, secretOf({ namespace, name }, 'kubeconfig'), 'value');
    return { name, kubeconfig, dialAddress: parameters.dialAddress };
  }
  if (kubeconfigSecret) {
    const kubeconfig = await readKubeconfig(
      kube,
      { namespace, name: kubeconfigSecret.name },
      kubeconfigSecret.key ?? 'value',
    );
    return { ...parameters, name, kubeconfig };
  }
  if (!tenantControlPlane)
    throw blocked('NoControlPlane', `The Site ${namespace}/${name} has no control plane`, {
      fix: 'Add spec.controlPlane.',
    });
  const plane = await kube.get(tenantControlPlanes, { namespace, name: tenantControlPlane });
  if (!plane) {
    throw waiting('ControlPlaneMissing', `The TenantControlPlane ${namespace}/${tenantControlPlane} does not exist`, {
      fix: 'Create it, or correct spec.controlPlane.',
    });
  }
  return describeControlPlane(kube, plane);
}

/** Undefined if there is no such Site. */
export async function describeSiteCluster(kube: Kube, ref: NamespacedRef): Promise<TenantDescription | undefined> {
  const site = await kube.get(sites, ref);
  return site && describeCluster(kube, ref, site.spec.controlPlane);
}

/** The way into a cluster, and which one it must lead to. */
export type ClusterWay = Partial<Pick<SiteMachineSpec, 'cluster'>> & { controlPlane: ControlPlane | undefined };

/** The cluster that a Site's machines belong to, from the moment that one has a host. */
export function boundCluster(machines: SiteMachine[]): string | undefined {
  return machines.find(({ spec, status }) => spec.cluster && status?.host)?.spec.cluster;
}

export async function wayOfSite(kube: Kube, site: Site): Promise<ClusterWay> {
  return { controlPlane: site.spec.controlPlane, cluster: boundCluster(await listMachines(kube, refOfSite(site))) };
}

/** Connects for the length of `work`, which is also given the cluster's ID. No other cluster than the way's is touched. */
export async function withClusterOf<T>(
  kube: Kube,
  site: NamespacedRef,
  way: ClusterWay,
  signal: AbortSignal,
  work: (cluster: Kube, id: string, description: TenantDescription) => Promise<T>,
): Promise<T> {
  const description = await describeCluster(kube, site, way.controlPlane);
  const expected = way.controlPlane?.kubeadm ? (await readFounding(kube, site)).cluster : way.cluster;
  return withTenant(description, signal, async (cluster) => {
    const id = (await cluster.get(namespaceKind, { name: 'kube-system' }))?.metadata.uid;
    if (id === undefined) throw waiting('ControlPlaneNotReady', `${cluster.server} has no namespace kube-system yet`);
    if (id === (expected ?? id)) return work(cluster, id, description);
    throw blocked(
      'ClusterChanged',
      `The Site's machines have joined another cluster than the one at ${cluster.server}`,
      {
        fix: 'Name their cluster again, and remove them before you name another. If it is gone, delete the Site and make it anew.',
      },
    );
  });
}

export function contextOfCluster(
  kube: Kube,
  site: NamespacedRef,
  way: ClusterWay,
  signal: AbortSignal,
): Promise<KubeContext> {
  return withClusterOf(kube, site, way, signal, async (_cluster, _id, description) => accessOf(description).context);
}

/** Connects to the Site's own cluster for the length of `work`. */
export async function inSiteCluster<T>(
  kube: Kube,
  site: Site,
  signal: AbortSignal,
  work: (cluster: Kube) => Promise<T>,
): Promise<T> {
  return withClusterOf(kube, refOfSite(site), await wayOfSite(kube, site), signal, work);
}

/** What the Site may write into a control plane that a kubeconfig gives. With `dryRun` it does not take hold of it. */
export async function describeForRepair(
  kube: Kube,
  site: Site,
  options: { signal: AbortSignal; dryRun?: boolean },
): Promise<TenantDescription> {
  const ref = refOfSite(site);
  const held = await withClusterOf(
    kube,
    ref,
    await wayOfSite(kube, site),
    options.signal,
    (_cluster, _id, description) => holdControlPlane(kube, ref, description, options),
  );
  return { ...held, takeOver: site.spec.controlPlane?.takeOver ?? false };
}

/** A TenantControlPlane keeps its own outcome. For a kubeconfig, the tenant run writes the row. */
export async function tenantControlPlaneRow(kube: Kube, site: Site): Promise<PartRow | undefined> {
  const name = site.spec.controlPlane?.tenantControlPlane;
  const plane = name === undefined ? undefined : await kube.get(tenantControlPlanes, { ...refOfSite(site), name });
  return plane && rowOf(controlPlanePart, summarizeTenant(plane));
}

export function siteTenantSource(management: Kube): TenantSource {
  const inputsOf = ({ metadata, spec }: Site): string => hashOf([metadata.uid, spec.controlPlane]);
  const current = (site: Site | undefined, inputs: string): Site => {
    if (!site || inputsOf(site) !== inputs) throw fault('Superseded', "The Site's control plane has changed");
    return site;
  };

  return {
    async read(target, signal) {
      const { site: ref, part } = asPart(target);
      const site = await management.within(signal).get(sites, ref);
      if (part !== controlPlanePart || !site?.spec.controlPlane?.kubeconfigSecret || site.metadata.deletionTimestamp)
        return undefined;
      return { target, inputs: inputsOf(site), paused: isPaused(site) };
    },

    async describe({ target, inputs }, signal) {
      const kube = management.within(signal);
      return describeForRepair(kube, current(await kube.get(sites, asPart(target).site), inputs), { signal });
    },

    async record({ target, inputs }, event, signal) {
      const summary =
        event.type === 'problem'
          ? outcomeOf(event.problem, inputs)
          : {
              state: 'Ready' as const,
              reason: 'Joinable',
              message: `${event.facts.version} is joinable at ${event.facts.endpoint}${event.facts.foreign ? `. ${event.facts.foreign} objects that slipway did not make stay as they are` : ''}`,
            };
      const change = (live: Site): { status: object } | undefined => {
        const old = current(live, inputs).status?.controlPlane;
        const row = rowOf(controlPlanePart, {
          ...summary,
          since: old?.state === summary.state ? old.since : timestamp(),
        });
        return isDeepStrictEqual(row, old) ? undefined : { status: { controlPlane: { fix: null, ...row } } };
      };
      await management
        .within(signal)
        .update(sites, asPart(target).site, change, { subresource: 'status', metadataOnly: true });
    },
  };
}
