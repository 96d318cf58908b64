import { describeControlPlane } from '../../activities/tenant/kamaji/describe.js';
import { judgeTenant, kubeconfigSecretOf, summarizeTenant } from '../../activities/tenant/kamaji/state.js';
import { planTenant } from '../../activities/tenant/repair.js';
import { keyOf, refOf, secrets } from '../../api/kubernetes.js';
import { isProblem } from '../../api/problem.js';
import { requestFor } from '../../api/runs.js';
import { tenantControlPlanes, type TenantControlPlane } from '../../api/tenant/kamaji.js';
import { configureTenantSpec } from '../../api/tenant/index.js';
import type { Watch, WatchContext, Watched } from './watched.js';

export const tenant: Watched<TenantControlPlane> = {
  kind: tenantControlPlanes,
  request: ({ namespace = 'default', name }) => requestFor(configureTenantSpec, { namespace, name }),
  summarize: summarizeTenant,
  async plan(plane, kube) {
    try {
      return await planTenant(await describeControlPlane(kube, plane), new AbortController().signal);
    } catch (error) {
      // Every new object is in this state, so it is part of the plan.
      if (isProblem(error, 'ControlPlaneNotReady')) return [`wait: ${error.facts.message}`];
      throw error;
    }
  },
};

export function watchTenants({ stores }: Pick<WatchContext, 'stores'>, driftCheckMs: number): Watch {
  const planes = stores.of(tenantControlPlanes);
  const kubeconfigs = stores.of(secrets, { metadataOnly: true });
  const planesUsing = planes.index((plane) => [kubeconfigSecretOf(plane) ?? []].flat().map(keyOf));

  return {
    request: tenant.request,
    ready: Promise.all([planes.ready, kubeconfigs.ready]),
    refs: () => planes.list().map(refOf),
    onChange(touch) {
      planes.onChange((plane, old) => [plane ?? old ?? []].flat().map(refOf).forEach(touch));
      kubeconfigs.onChange((secret, old) => {
        for (const { metadata } of [secret ?? old ?? []].flat()) planesUsing(keyOf(metadata)).map(refOf).forEach(touch);
      });
    },
    judge(ref) {
      const plane = planes.get(ref);
      const secret = plane && kubeconfigSecretOf(plane);
      return judgeTenant(plane, secret && kubeconfigs.get(secret));
    },
    intervalMs: (ref) => (planes.get(ref) ? driftCheckMs : undefined),
  };
}
