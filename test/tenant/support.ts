import { readFileSync } from 'node:fs';
import { kinds } from '../../activities/tenant/objects/wanted.js';
import { keyOf, type Kind, type ObjectRef } from '../../api/kubernetes.js';
import { tenantControlPlanes } from '../../api/tenant/kamaji.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { Stack } from '../support/stack.js';

export const DUAL_STACK = { 'service-cluster-ip-range': '10.96.0.0/12,fd00:96::/108' };
export const BOTH_ADDONS = { coreDNS: {}, kubeProxy: {} };
export const OWNED = { 'slipway.dev/own-phases': 'true' };

export interface PlaneOptions {
  kubeconfig?: string | Buffer;
  annotations?: Record<string, string>;
  spec?: any;
  version?: string;
  state?: string;
  address?: string;
}

/** A TenantControlPlane with the status that Kamaji gives a running one. */
export function planeOf(name: string, options: PlaneOptions = {}): any {
  const { annotations = OWNED, spec = {}, version = 'v1.34.3', state = 'Ready', address = '192.0.2.10:6443' } = options;
  return {
    apiVersion: tenantControlPlanes.apiVersion,
    kind: tenantControlPlanes.kind,
    metadata: { namespace: 'default', name, annotations },
    spec: {
      controlPlane: { service: { serviceType: 'ClusterIP' } },
      networkProfile: {},
      ...spec,
      kubernetes: { version, kubelet: {}, ...spec.kubernetes },
    },
    status: {
      controlPlaneEndpoint: address,
      kubeconfig: { admin: { secretName: `${name}-admin-kubeconfig` } },
      kubernetesResources: { version: { status: state, version } },
    },
  };
}

export function kubeconfigSecret(name: string, kubeconfig: string | Buffer, key = 'super-admin.conf') {
  const metadata = { namespace: 'default', name: `${name}-admin-kubeconfig` };
  return { apiVersion: 'v1', kind: 'Secret', metadata, data: { [key]: Buffer.from(kubeconfig).toString('base64') } };
}

/** Plays Kamaji: makes the object and its Secret, then writes its status. Gives the workflow ID. */
export async function addPlane(stack: Stack, name: string, options: PlaneOptions) {
  const { status, ...plane } = planeOf(name, options);
  await stack.apply(...(options.kubeconfig ? [kubeconfigSecret(name, options.kubeconfig)] : []), plane);
  await stack.kube.patch(tenantControlPlanes, plane.metadata, { status }, { subresource: 'status' });
  return `tenant/default/${name}`;
}

/** The text of a kubeconfig file, with another server or user. */
export function kubeconfigLike(path: string, { cluster = {}, user }: { cluster?: object; user?: object } = {}) {
  const file = JSON.parse(readFileSync(path, 'utf8'));
  Object.assign(file.clusters[0].cluster, cluster);
  if (user) file.users[0].user = user;
  return JSON.stringify(file);
}

const BUILT_IN =
  /\/(kubernetes|extension-apiserver-authentication|kube-apiserver-legacy-service-account-token-tracking)$/;

/** Every object of the kinds that the phases make, without the API server's own, by `Kind namespace/name`. */
export async function objectsIn(kube: Kube) {
  const lists = await Promise.all(
    Object.values(kinds).map((kind) => kube.list(kind, { labelSelector: '!kubernetes.io/bootstrapping' })),
  );
  const entries = lists.flat().map((object) => [`${object.kind} ${keyOf(object.metadata)}`, object as any] as const);
  return Object.fromEntries(entries.filter(([name]) => !BUILT_IN.test(name)));
}

export function locate(name: string): [Kind, ObjectRef] {
  const [, kind, namespace, object] = /^(\w+) (?:(.+)\/)?(.+)$/.exec(name)!;
  return [Object.values(kinds).find((each) => each.kind === kind)!, { namespace, name: object! }];
}

/** Makes the API server bare again. */
export async function wipe(kube: Kube) {
  await forEachAtOnce(Object.keys(await objectsIn(kube)), 8, (name) => kube.delete(...locate(name)));
}
