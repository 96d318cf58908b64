import { kubeconfigFor } from '../activities/control-plane/keys.js';
import { describeCluster } from '../activities/site/control-plane.js';
import { refOfSite } from '../activities/site/object.js';
import { blocked } from '../api/problem.js';
import type { Slipway } from './client.js';

/** The stored one, or with `lifeMs` a new one whose rights RBAC can take away. */
export async function kubeconfigOf(slipway: Slipway, id: string, lifeMs?: number): Promise<string> {
  const [site, kube] = [await slipway.site(id), await slipway.kube()];
  const { controlPlane } = site.spec;
  if (lifeMs === undefined)
    return Buffer.from((await describeCluster(kube, refOfSite(site), controlPlane)).kubeconfig.bytes).toString();
  if (controlPlane?.kubeadm) return kubeconfigFor(kube, site, { organization: 'kubeadm:cluster-admins', lifeMs });
  throw blocked('InvalidInput', `slipway did not build the control plane of ${id}, and so cannot sign for it`, {
    fix: 'Leave --ttl out.',
  });
}
