import { secrets, timestamp } from '../../api/kubernetes.js';
import { blocked } from '../../api/problem.js';
import type { TenantInput } from '../../api/tenant/index.js';
import {
  randomTokenPart,
  signedDiscovery,
  tokenManifest,
  type Discovery,
} from '../../clients/kubernetes/bootstrap-tokens.js';
import { withTenant } from './access.js';
import type { TenantDescription, TenantSource } from './source.js';

/** All that a host needs in order to join. The token is a secret: never return this from an activity. */
export interface JoinToken extends Discovery {
  token: string;
  expiresAt: string;
}

const longestLifeMs = 24 * 3_600_000;

/** Makes a bootstrap token, and resolves once `cluster-info` is signed with it. Temporal has no part in this. */
export async function mintJoinToken(
  description: TenantDescription,
  lifeMs: number,
  signal: AbortSignal,
): Promise<JoinToken> {
  if (!(lifeMs >= 60_000 && lifeMs <= longestLifeMs)) {
    throw blocked('InvalidInput', 'A join token lives from 1m to 24h', { fix: 'Give a life within that range.' });
  }
  return withTenant(description, signal, async (kube) => {
    const [id, secret] = [randomTokenPart(6), randomTokenPart(16)];
    const expiresAt = timestamp(new Date(Date.now() + lifeMs));
    const manifest = tokenManifest({ id, secret, expiration: expiresAt, description: 'Made by `slipway join-token`' });
    await kube.create(secrets, manifest, { metadataOnly: true });
    try {
      return { ...(await signedDiscovery(kube, id, signal)), token: `${id}.${secret}`, expiresAt };
    } catch (error) {
      // Nobody has seen it. If this fails too, it expires.
      await kube.delete(secrets, manifest.metadata).catch(() => undefined);
      throw error;
    }
  });
}

/** The description of a target outside a workflow. Undefined if its object is gone. */
export async function describeTarget(
  source: TenantSource,
  target: TenantInput,
  signal: AbortSignal,
): Promise<TenantDescription | undefined> {
  const tenant = await source.read(target, signal);
  return tenant && source.describe(tenant, signal);
}
