import { describeSiteCluster } from '../activities/site/control-plane.js';
import { describeTarget, mintJoinToken } from '../activities/tenant/join-token.js';
import { tenantControlPlaneSource } from '../activities/tenant/kamaji/source.js';
import type { TenantDescription } from '../activities/tenant/source.js';
import type { Lifecycle } from '../api/lifecycles.js';
import { blocked, waiting } from '../api/problem.js';
import { isSitePart, parseId, workerLifecycleOf } from '../api/targets.js';
import { configureTenantSpec, type TenantInput } from '../api/tenant/index.js';
import type { Kube } from '../clients/kubernetes/index.js';
import { quote } from '../clients/ssh/shell.js';
import type { Slipway } from './client.js';

export interface JoinToken extends Awaited<ReturnType<typeof mintJoinToken>> {
  /** The whole `kubeadm join`, for a shell. */
  command: string;
}

type Finder = (kube: Kube, target: TenantInput, signal: AbortSignal) => Promise<TenantDescription | undefined>;

/** How the control plane behind an ID is found, by the ID's first part. */
const finders: Partial<Record<Lifecycle, Finder>> = {
  tenant: (kube, target, signal) => describeTarget(tenantControlPlaneSource(kube), target, signal),
  site: (kube, target) => describeSiteCluster(kube, isSitePart(target) ? target.site : target),
};

/** Talks to the two API servers only, so that the token passes through no workflow. */
export async function joinToken(slipway: Slipway, id: string, ttlMs: number): Promise<JoinToken> {
  const find = finders[workerLifecycleOf(id)];
  if (!find) {
    const forms = Object.keys(finders).map((lifecycle) => `${lifecycle}/NAMESPACE/NAME`);
    throw blocked('InvalidInput', `${id} has no control plane to join`, { fix: `Give ${forms.join(' or ')}.` });
  }
  const target = configureTenantSpec.input.parse(parseId(id).target);
  const { signal } = new AbortController();
  const description = await find(await slipway.kube(), target, signal);
  if (!description) throw waiting('NotFound', `${id} does not exist`, { fix: '`slipway status` lists what does.' });

  const made = await mintJoinToken(description, ttlMs, signal);
  const hashes = made.caCertHashes.flatMap((hash) => ['--discovery-token-ca-cert-hash', hash]);
  const words = ['kubeadm', 'join', made.endpoint, '--token', made.token, ...hashes];
  const command = words.map((word) => (/^[\w.:-]+$/.test(word) ? word : quote(word))).join(' ');
  return { command, ...made };
}
