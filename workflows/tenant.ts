import type { TenantActivities } from '../activities/tenant/index.js';
import { configureTenantSpec, type Repair, type TenantInput, type TenantResult } from '../api/tenant.js';
import { reconcile } from './reconcile.js';
import { activitiesOf } from './run.js';

const steps = activitiesOf<TenantActivities>();

/** Gives a hosted control plane what `kubeadm init` would, and repairs whatever has drifted since. */
export function configureTenant(input: TenantInput): Promise<TenantResult> {
  // By object, since a run may make several passes.
  const repaired = new Map<string, Repair>();
  const note = (repairs: Repair[]): void => repairs.forEach((repair) => repaired.set(repair.object, repair));

  return reconcile(configureTenantSpec, input, {
    report: steps.reportTenantProblem,
    async pass(run, target): Promise<TenantResult> {
      const tenant = await run.step('Read the control plane', steps.readTenant, target);
      if (!tenant) return { state: 'Deleted' };
      run.observe(tenant);

      const { facts, repairs } = await run.step('Repair what nodes need to join', steps.makeTenantJoinable, tenant);
      note(repairs);
      note(await run.step('Repair CoreDNS and kube-proxy', steps.repairTenantAddons, tenant));

      await run.step('Report Ready', steps.reportTenantReady, { tenant, facts });
      return { state: 'Ready', ...facts, repaired: [...repaired.values()] };
    },
  });
}
