/** Bootstrap tokens in the cluster that a host joins. */
import { createHash, randomInt, X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { parseInput } from '../../api/input.js';
import { configMaps, secrets, timestamp, type ObjectRef } from '../../api/kubernetes.js';
import { blocked, waiting, type Problem } from '../../api/problem.js';
import { hasStatus, secretValue, type Kube } from '../../clients/kubernetes/index.js';
import { parseYaml } from '../../clients/yaml.js';
import type { HostAccess } from './description.js';
import type { Invitation } from './plan/join-config.js';

type Owner = HostAccess['owner'];

const LIFE_MS = 30 * 60_000;
const SIGNATURE_WAIT_MS = 20_000;
const CLUSTER_INFO = { namespace: 'kube-public', name: 'cluster-info' };
const namedCluster = z.object({ cluster: z.object({ server: z.url(), 'certificate-authority-data': z.string() }) });
const clusterInfoSchema = z.object({ clusters: z.tuple([namedCluster], z.unknown()) });

/** Makes the owner's short-lived token, or renews the one that a lost attempt made. */
export async function mintToken(kube: Kube, owner: Owner, signal: AbortSignal): Promise<Invitation> {
  const id = tokenIdFor(owner);
  const expiration = timestamp(new Date(Date.now() + LIFE_MS));
  const stringData = {
    description: descriptionFor(owner),
    'token-id': id,
    'token-secret': Array.from({ length: 16 }, () => randomInt(36).toString(36)).join(''),
    expiration,
    'usage-bootstrap-authentication': 'true',
    'usage-bootstrap-signing': 'true',
    'auth-extra-groups': 'system:bootstrappers:kubeadm:default-node-token',
  };
  const manifest = { apiVersion: 'v1', kind: 'Secret', metadata: refTo(id), type: 'bootstrap.kubernetes.io/token' };
  const secret = await kube.create(secrets, { ...manifest, stringData }).catch((error: unknown) => {
    if (!hasStatus(error, 409)) throw error;
    return kube.update(secrets, refTo(id), (live) => {
      if (String(secretValue(live, 'description')) === stringData.description) return { stringData: { expiration } };
      throw waiting('TokenTaken', `The cluster has another bootstrap token with the ID ${id}`, { fix: 'Delete it.' });
    });
  });

  // kubeadm would look for the signature only every five seconds.
  for (const deadline = Date.now() + SIGNATURE_WAIT_MS; ; await sleep(100, undefined, { signal })) {
    const { data = {} } = (await kube.get(configMaps, CLUSTER_INFO)) ?? {};
    if (data.kubeconfig === undefined) throw notJoinable('it has no ConfigMap kube-public/cluster-info');
    if (`jws-kubeconfig-${id}` in data) {
      return { ...discoveryOf(data.kubeconfig), token: `${id}.${String(secretValue(secret, 'token-secret'))}` };
    }
    if (Date.now() > deadline) throw notJoinable('its bootstrapsigner controller does not sign cluster-info');
  }
}

export async function revokeToken(kube: Kube, owner: Owner): Promise<void> {
  const secret = await kube.get(secrets, refTo(tokenIdFor(owner)));
  if (secret && String(secretValue(secret, 'description')) === descriptionFor(owner)) {
    await kube.delete(secrets, secret.metadata, { uid: secret.metadata.uid });
  }
}

/** kubeadm takes five minutes to give up on a dead token, and the user's commands have run by then. */
export async function checkToken(kube: Kube, id: string): Promise<void> {
  const secret = await kube.get(secrets, refTo(id));
  const expiration = secretValue(secret, 'expiration')?.toString();
  if (secret && !(Date.parse(expiration ?? '') < Date.now())) return;
  const cause = secret ? 'has expired' : 'is not known to the cluster; it has probably expired';
  throw waiting('TokenExpired', `The token in the bootstrap data ${cause}`, {
    fix: 'Put a fresh token in the bootstrap Secret. With Cluster API, check its kubeadm bootstrap controller.',
  });
}

/** cluster-info holds the address that Nodes use, which need not be the worker's. Its kubeconfig has no context. */
function discoveryOf(kubeconfig: string): Omit<Invitation, 'token'> {
  const what = 'The kubeconfig in kube-public/cluster-info';
  const { clusters } = parseInput(clusterInfoSchema, parseYaml(kubeconfig, what), what);
  const { server, 'certificate-authority-data': authority } = clusters[0].cluster;
  const pems = Buffer.from(authority, 'base64')
    .toString()
    .match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!pems) throw blocked('InvalidInput', `${what} has no certificate authority`, { fix: 'Add it.' });

  const publicKeys = pems.map((pem) => new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' }));
  const { hostname, port } = new URL(server);
  return {
    endpoint: `${hostname}:${port || 443}`,
    caCertHashes: publicKeys.map((der) => `sha256:${createHash('sha256').update(der).digest('hex')}`),
  };
}

function tokenIdFor({ id }: Owner): string {
  return createHash('sha256').update(id).digest().readBigUInt64BE().toString(36).padStart(6, '0').slice(-6);
}

function descriptionFor({ id }: Owner): string {
  return `Lets one host join. Made by slipway for ${id}`;
}

function refTo(id: string): ObjectRef {
  return { namespace: 'kube-system', name: `bootstrap-token-${id}` };
}

function notJoinable(cause: string): Problem {
  return waiting('ClusterNotJoinable', `The cluster cannot be joined yet: ${cause}`, {
    fix: 'Check that its control plane was set up for kubeadm, and that kube-controller-manager runs.',
  });
}
