import { createTenantActivities, tenantControlPlaneSource } from '../../activities/tenant/index.js';
import { watchTenants } from '../../starters/watches/tenant.js';
import type { LifecycleParts, WorkerContext } from '../context.js';

export async function tenant({ settings, cluster }: WorkerContext): Promise<LifecycleParts> {
  const { kube, stores } = await cluster();
  return {
    activities: createTenantActivities({ source: tenantControlPlaneSource(kube) }),
    watch: watchTenants({ stores }, settings.tenantDriftInterval),
  };
}
