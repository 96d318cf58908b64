/** A cluster's keys, and the record of its founding. They are Secrets with no owner, so they outlive the Site. */
import { generateKeyPairSync, X509Certificate } from 'node:crypto';
import type { ConnectionOptions } from 'node:tls';
import { keyOf, secrets, type Manifest, type Secret } from '../../api/kubernetes.js';
import { blocked, waiting } from '../../api/problem.js';
import { siteLabel, type Site } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import { issue, makeAuthority, type KeyPair } from '../../clients/certificates.js';
import { embeddedContext, secretValue, type Kube } from '../../clients/kubernetes/index.js';
import { toYaml } from '../../clients/yaml.js';
import { labelOf } from '../site/names.js';
import { refOfSite } from '../site/object.js';
import { endpointOf, fingerprintsOf } from './settings.js';

const DAY_MS = 86_400_000;
const AUTHORITY_LIFE_MS = 3650 * DAY_MS;
const KUBECONFIG_LIFE_MS = 365 * DAY_MS;
const RENEW_BEFORE_MS = 180 * DAY_MS;

/** By the end of its Secret's name, which is Cluster API's: the files of each pair under /etc/kubernetes/pki. */
export const keyFiles = {
  etcd: { name: 'etcd-ca', cert: 'etcd/ca.crt', key: 'etcd/ca.key' },
  proxy: { name: 'front-proxy-ca', cert: 'front-proxy-ca.crt', key: 'front-proxy-ca.key' },
  sa: { name: undefined, cert: 'sa.pub', key: 'sa.key' },
  // Last, so that a Site that has it has all.
  ca: { name: 'kubernetes', cert: 'ca.crt', key: 'ca.key' },
};

export type KeyName = keyof typeof keyFiles;
export type Keys = Record<KeyName, KeyPair>;
type SecretName = KeyName | 'kubeconfig';
export const keyNames = Object.keys(keyFiles) as KeyName[];

/** On the Secret of the cluster's CA, as JSON. */
export const foundingAnnotation = 'slipway.dev/founding';

export interface Founding {
  /** The one machine that may run `kubeadm init`. It is written before that runs. */
  founder?: string;
  /** What it was told, from `fingerprintsOf`. */
  settings?: Record<string, string>;
  /** With `configuration`, what kubeadm keeps in the cluster, and starts each new member with. */
  version?: string;
  /** From `configurationOf`. */
  configuration?: string;
  /** The SHA-256 of the snapshot from which the founder starts, if it is a restore. */
  backup?: string;
  /** The UID of the cluster's namespace `kube-system`, once it has answered. From then on every machine joins. */
  cluster?: string;
}

export function secretOf({ namespace, name }: NamespacedRef, suffix: SecretName): NamespacedRef {
  return { namespace, name: `${name}-${suffix}` };
}

function foundingIn(secret: Secret | undefined): Founding {
  return JSON.parse(secret?.metadata.annotations?.[foundingAnnotation] ?? '{}') as Founding;
}

export async function readFounding(kube: Kube, site: NamespacedRef): Promise<Founding> {
  return foundingIn(await kube.get(secrets, secretOf(site, 'ca')));
}

/** A guarded write. */
export async function changeFounding(
  kube: Kube,
  site: NamespacedRef,
  change: (founding: Founding) => Founding,
): Promise<Founding> {
  const written = await kube.update(secrets, secretOf(site, 'ca'), (live) => {
    const text = JSON.stringify(change(foundingIn(live)));
    return text === live.metadata.annotations?.[foundingAnnotation]
      ? undefined
      : { metadata: { annotations: { [foundingAnnotation]: text } } };
  });
  if (!written) throw keysLost(secretOf(site, 'ca'));
  return foundingIn(written);
}

export async function readKeyPair(kube: Kube, site: NamespacedRef, name: KeyName): Promise<KeyPair> {
  const secret = await kube.get(secrets, secretOf(site, name));
  const [cert, key] = ['tls.crt', 'tls.key'].map((each) => secretValue(secret, each)?.toString());
  if (!cert || !key) throw keysLost(secretOf(site, name));
  return { cert, key };
}

export async function readKeys(kube: Kube, site: NamespacedRef): Promise<Keys> {
  const pairs = await Promise.all(keyNames.map(async (name) => [name, await readKeyPair(kube, site, name)]));
  return Object.fromEntries(pairs) as Keys;
}

/** A short-lived client certificate for etcd or the API server, as their own host reaches them. */
export async function loginTo(kube: Kube, site: NamespacedRef, name: 'etcd' | 'ca'): Promise<ConnectionOptions> {
  const authority = await readKeyPair(kube, site, name);
  const host = name === 'etcd' ? '127.0.0.1' : 'kubernetes';
  return { host, ca: authority.cert, ...(await issue(authority, { name: 'slipway', lifeMs: DAY_MS })) };
}

function keysLost(ref: NamespacedRef): Error {
  return waiting('KeysLost', `The Secret ${keyOf(ref)} with one of the cluster's keys is gone or empty`, {
    fix: 'Restore it from your backup. New keys would lock every machine out.',
  });
}

/** Makes the keys before any host is touched, and keeps the stored kubeconfig fresh. `isBegun`: a machine has joined. */
export async function keepKeys(kube: Kube, site: Site, isBegun: boolean): Promise<void> {
  const ref = refOfSite(site);
  const found = await ownSecrets(kube, ref);
  const founding = foundingIn(found.get('ca'));
  refuseChanges(site, founding);

  for (const name of keyNames.filter((each) => !found.get(each))) {
    if (isBegun || founding.founder) throw keysLost(secretOf(ref, name));
    await kube.create(secrets, keySecret(ref, name, await newKeyPair(name)));
  }

  const server = `https://${endpointOf(site.spec)}`;
  const old = secretValue(found.get('kubeconfig'), 'value');
  if (old && found.get('ca') && isFresh(old, server)) return;
  const value = await kubeconfigFor(kube, site, { organization: 'system:masters', lifeMs: KUBECONFIG_LIFE_MS });
  await kube.apply(secrets, secretFor(ref, 'kubeconfig', { value }));
}

/** Throws if a Secret has one of their names, and was not made for the Site. */
export async function ownSecrets(kube: Kube, site: NamespacedRef): Promise<Map<SecretName, Secret | undefined>> {
  const names = [...keyNames, 'kubeconfig'] as const;
  const found = await Promise.all(names.map((name) => kube.get(secrets, secretOf(site, name))));
  const foreign = found.find((secret) => secret && secret.metadata.labels?.[siteLabel] !== labelOf(site));
  if (!foreign) return new Map(names.map((name, index) => [name, found[index]]));
  const message = `The Secret ${keyOf(foreign.metadata)} was not made for this Site, and may be another cluster's`;
  throw blocked('SecretTaken', message, {
    fix: 'Give the Site another name, or delete that Secret and run `slipway sync`.',
  });
}

export function keySecret(site: NamespacedRef, name: KeyName, { cert, key }: KeyPair): Manifest {
  return secretFor(site, name, { 'tls.crt': cert, 'tls.key': key });
}

function secretFor(site: NamespacedRef, name: SecretName, stringData: object): Manifest {
  const metadata = { ...secretOf(site, name), labels: { [siteLabel]: labelOf(site) } };
  return { apiVersion: secrets.apiVersion, kind: secrets.kind, metadata, stringData };
}

export function refuseChanges({ spec }: Site, { settings, cluster, backup }: Founding): void {
  if (!cluster && !backup) return;
  const now = fingerprintsOf(spec);
  const changed = settings && Object.keys({ ...settings, ...now }).filter((field) => settings[field] !== now[field]);
  if (!changed?.length) return;
  throw blocked(
    'ControlPlaneChanged',
    `The control plane was built with another ${changed.join(', ')}, which slipway cannot change`,
    {
      fix: 'Undo that edit.',
    },
  );
}

async function newKeyPair(name: KeyName): Promise<KeyPair> {
  const authority = keyFiles[name].name;
  if (authority) return makeAuthority({ name: authority, lifeMs: AUTHORITY_LIFE_MS });
  const { publicKey, privateKey } = generateKeyPairSync('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs1', format: 'pem' },
  });
  return { cert: publicKey, key: privateKey };
}

function isFresh(kubeconfig: Buffer, server: string): boolean {
  const { cluster, user } = embeddedContext(kubeconfig, "in the Site's Secret");
  const { validTo } = new X509Certificate(Buffer.from(user['client-certificate-data'] ?? '', 'base64'));
  return cluster.server === server && Date.parse(validTo) > Date.now() + RENEW_BEFORE_MS;
}

export async function kubeconfigFor(
  kube: Kube,
  site: Site,
  holder: { organization: string; lifeMs: number },
): Promise<string> {
  const authority = await readKeyPair(kube, refOfSite(site), 'ca');
  const { name } = site.metadata;
  const user = `${name}-admin`;
  const { cert, key } = await issue(authority, { name: user, ...holder });
  const cluster = { server: `https://${endpointOf(site.spec)}`, 'certificate-authority-data': btoa(authority.cert) };
  return toYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name: user, user: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) } }],
    contexts: [{ name, context: { cluster: name, user } }],
    'current-context': name,
  });
}
