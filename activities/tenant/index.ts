import type { ProblemFacts } from '../../api/problem.js';
import type { SeenTenant, TenantFacts, TenantInput } from '../../api/tenant/index.js';
import { asActivities, type StepContext } from '../steps.js';
import { repairTenant } from './repair.js';
import type { TenantSource } from './source.js';

export { readKubeconfig } from './access.js';
export { tenantControlPlaneSource } from './kamaji/source.js';
export type { TenantDescription, TenantEvent, TenantSource } from './source.js';

export type TenantActivities = ReturnType<typeof createTenantActivities>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- the type is that of the steps below
export function createTenantActivities({ source }: { source: TenantSource }) {
  return asActivities({
    readTenant(target: TenantInput, { signal }: StepContext): Promise<SeenTenant | undefined> {
      return source.read(target, signal);
    },

    async repairTenant(tenant: SeenTenant, { signal }: StepContext): ReturnType<typeof repairTenant> {
      return repairTenant(await source.describe(tenant, signal), signal);
    },

    reportTenantReady(
      { tenant, facts }: { tenant: SeenTenant; facts: TenantFacts },
      { signal }: StepContext,
    ): Promise<void> {
      return source.record(tenant, { type: 'ready', facts }, signal);
    },

    reportTenantProblem(
      { seen, problem }: { seen: SeenTenant; problem: ProblemFacts },
      { signal }: StepContext,
    ): Promise<void> {
      return source.record(seen, { type: 'problem', problem }, signal);
    },
  });
}
