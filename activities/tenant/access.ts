/** The way into a tenant. */
import { keyOf, type ObjectRef } from '../../api/kubernetes.js';
import { blocked, isProblem, Problem } from '../../api/problem.js';
import { tenantAnnotations } from '../../api/tenant/kamaji.js';
import { certificatesIn } from '../../clients/kubernetes/bootstrap-tokens.js';
import { embeddedContext, Kube, readSecretValue, type KubeContext } from '../../clients/kubernetes/index.js';
import { parseEndpoint } from './network.js';
import type { TenantDescription, TenantKubeconfig } from './source.js';

/** What anyone may know of a control plane: its kubeconfig's server and certificate authority. */
export interface PublicAccess {
  server: string;
  authorityData: string;
}

/** Waits for a missing Secret or key. */
export async function readKubeconfig(kube: Kube, secret: ObjectRef, key: string): Promise<TenantKubeconfig> {
  return { bytes: await readSecretValue(kube, secret, key), origin: `in Secret ${keyOf(secret)} (key ${key})` };
}

/** The administrator's context as slipway dials it, and what nodes are told. */
export function accessOf({ kubeconfig, dialAddress }: TenantDescription): { context: KubeContext } & PublicAccess {
  const context = embeddedContext(kubeconfig.bytes, kubeconfig.origin);
  const { server, 'certificate-authority-data': data } = context.cluster;
  const url = new URL(server);
  if (url.protocol !== 'https:' || url.username || url.password) {
    throw blocked('InvalidKubeconfig', `The server in the kubeconfig ${kubeconfig.origin} is not a plain HTTPS URL`, {
      fix: 'Write it as https://HOST:PORT.',
    });
  }
  // Only the certificates are passed on: `cluster-info` is public, and a bundle may hold a key as well.
  const authority = certificatesIn(data ?? '').join('');
  if (!authority) {
    throw blocked('InvalidKubeconfig', `The kubeconfig ${kubeconfig.origin} has no certificate authority`, {
      fix: 'Put it in certificate-authority-data: joining nodes need it to trust the API server.',
    });
  }
  const dial = dialAddress && parseEndpoint(dialAddress, url.port || '443', 'The dial address');
  return {
    context: dial ? { ...context, cluster: { ...context.cluster, server: `https://${dial}` } } : context,
    server,
    authorityData: Buffer.from(authority).toString('base64'),
  };
}

/** Connects for the length of `work`. No connection outlives it, since a worker may serve hundreds of tenants. */
export async function withTenant<T>(
  description: TenantDescription,
  signal: AbortSignal,
  work: (kube: Kube, access: PublicAccess) => Promise<T>,
): Promise<T> {
  const { context, ...access } = accessOf(description);
  const kube = Kube.of(context);
  try {
    return await work(kube.within(signal), access);
  } catch (error) {
    const { dialAddress, kamaji } = description;
    if (!dialAddress || !isProblem(error, 'KubernetesUnreachable')) throw error;
    const origin = kamaji ? ` (annotation ${tenantAnnotations.dialAddress})` : '';
    const fix = `Check that the API server answers at the dial address ${dialAddress}${origin}, and that its certificate covers that address.`;
    throw new Problem({ ...error.facts, fix });
  } finally {
    await kube.close();
  }
}
