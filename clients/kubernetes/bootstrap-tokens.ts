/** Bootstrap tokens, and the `cluster-info` ConfigMap through which a joining host finds and trusts its cluster. */
import { createHash, randomInt, X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { parseInput } from '../../api/input.js';
import { configMaps, type Manifest, type ObjectRef } from '../../api/kubernetes.js';
import { blocked, waiting, type Problem } from '../../api/problem.js';
import { parseYaml } from '../yaml.js';
import type { Kube } from './client.js';

export const bootstrapGroup = 'system:bootstrappers:kubeadm:default-node-token';
export const clusterInfo = { namespace: 'kube-public', name: 'cluster-info' };

const signatureWaitMs = 20_000;
const namedCluster = z.object({ cluster: z.object({ server: z.url(), 'certificate-authority-data': z.string() }) });
const clusterInfoSchema = z.object({ clusters: z.tuple([namedCluster], z.unknown()) });

export interface Discovery {
  /** `HOST:PORT` as Nodes reach it, which need not be the worker's way. */
  endpoint: string;
  caCertHashes: string[];
}

export function randomTokenPart(length: number): string {
  return Array.from({ length }, () => randomInt(36).toString(36)).join('');
}

export function tokenRef(id: string): ObjectRef {
  return { namespace: 'kube-system', name: `bootstrap-token-${id}` };
}

export function tokenManifest(token: {
  id: string;
  secret: string;
  expiration: string;
  description: string;
}): Manifest {
  const stringData = {
    description: token.description,
    'token-id': token.id,
    'token-secret': token.secret,
    expiration: token.expiration,
    'usage-bootstrap-authentication': 'true',
    'usage-bootstrap-signing': 'true',
    'auth-extra-groups': bootstrapGroup,
  };
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: tokenRef(token.id),
    type: 'bootstrap.kubernetes.io/token',
    stringData,
  };
}

/** Waits until `cluster-info` is signed with the token. kubeadm would look for that only every five seconds. */
export async function signedDiscovery(kube: Kube, id: string, signal: AbortSignal): Promise<Discovery> {
  for (const deadline = Date.now() + signatureWaitMs; ; await sleep(100, undefined, { signal })) {
    const { data = {} } = (await kube.get(configMaps, clusterInfo)) ?? {};
    if (data.kubeconfig === undefined) throw notJoinable('it has no ConfigMap kube-public/cluster-info');
    if (`jws-kubeconfig-${id}` in data) return discoveryOf(data.kubeconfig);
    if (Date.now() > deadline) throw notJoinable('its bootstrapsigner controller does not sign cluster-info');
  }
}

/** The certificates in a kubeconfig's `certificate-authority-data`, as PEM. None if one of them is broken. */
export function certificatesIn(authorityData: string): string[] {
  const text = Buffer.from(authorityData, 'base64').toString();
  const pems = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  try {
    return pems.map((pem) => new X509Certificate(pem).toString());
  } catch {
    return [];
  }
}

/** This kubeconfig has no context. */
function discoveryOf(kubeconfig: string): Discovery {
  const what = 'The kubeconfig in kube-public/cluster-info';
  const { clusters } = parseInput(clusterInfoSchema, parseYaml(kubeconfig, what), what);
  const { server, 'certificate-authority-data': authority } = clusters[0].cluster;
  const pems = certificatesIn(authority);
  if (pems.length === 0) throw blocked('InvalidInput', `${what} has no certificate authority`, { fix: 'Add it.' });

  const publicKeys = pems.map((pem) => new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' }));
  const { hostname, port } = new URL(server);
  return {
    endpoint: `${hostname}:${port || 443}`,
    caCertHashes: publicKeys.map((der) => `sha256:${createHash('sha256').update(der).digest('hex')}`),
  };
}

function notJoinable(cause: string): Problem {
  return waiting('ClusterNotJoinable', `The cluster cannot be joined yet: ${cause}`, {
    fix: 'Check that its control plane was set up for kubeadm, and that kube-controller-manager runs with bootstrapsigner.',
  });
}
