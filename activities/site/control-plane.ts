/** A Site's control plane: the way into it, and the tenant lifecycle's source for one that a kubeconfig gives. */
import { isDeepStrictEqual } from 'node:util';
import { timestamp } from '../../api/kubernetes.js';
import { isPaused, outcomeOf } from '../../api/outcome.js';
import { blocked, fault, waiting } from '../../api/problem.js';
import { controlPlanePart, sites, type ControlPlane, type PartRow, type Site } from '../../api/site/index.js';
import { isSitePart, type NamespacedRef, type SitePart, type Target } from '../../api/targets.js';
import { tenantControlPlanes } from '../../api/tenant/kamaji.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { readKubeconfig, withTenant } from '../tenant/access.js';
import { describeControlPlane } from '../tenant/kamaji/describe.js';
import { summarizeTenant } from '../tenant/kamaji/state.js';
import type { TenantDescription, TenantSource } from '../tenant/source.js';
import { holdControlPlane } from './hold.js';
import { refOfSite } from './object.js';
import { rowOf } from './rows.js';

export function asPart(target: Target): SitePart {
  if (!isSitePart(target)) throw blocked('InvalidInput', 'The site lifecycle works only on the parts of a Site');
  return target;
}

export async function describeCluster(
  kube: Kube,
  { namespace, name }: NamespacedRef,
  controlPlane: ControlPlane | undefined,
): Promise<TenantDescription> {
  const { kubeconfigSecret, tenantControlPlane, ...parameters } = controlPlane ?? {};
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

/** Connects to the Site's own cluster for the length of `work`. */
export async function inSiteCluster<T>(
  kube: Kube,
  site: Site,
  signal: AbortSignal,
  work: (cluster: Kube) => Promise<T>,
): Promise<T> {
  return withTenant(await describeCluster(kube, refOfSite(site), site.spec.controlPlane), signal, work);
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
      const { site: ref } = asPart(target);
      const { controlPlane } = current(await kube.get(sites, ref), inputs).spec;
      return holdControlPlane(kube, ref, await describeCluster(kube, ref, controlPlane), { signal });
    },

    async record({ target, inputs }, event, signal) {
      const summary =
        event.type === 'problem'
          ? outcomeOf(event.problem, inputs)
          : {
              state: 'Ready' as const,
              reason: 'Joinable',
              message: `${event.facts.version} is joinable at ${event.facts.endpoint}`,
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
