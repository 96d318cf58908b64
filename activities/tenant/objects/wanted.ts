/** The pieces that the builders share. */
import { configMaps, keyOf, type Kind, type Manifest, type ObjectRef } from '../../../api/kubernetes.js';
import { toYaml } from '../../../clients/yaml.js';

/** An object that a tenant should hold. */
export interface Wanted {
  kind: Kind;
  manifest: Manifest;
  /** The keys of a ConfigMap that hold YAML, which is compared by its meaning. */
  documents?: string[];
}

const rbacGroup = 'rbac.authorization.k8s.io';
const kindOf = (apiVersion: string, kind: string, namespaced = true): Kind => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced,
});

export const kinds = {
  configMap: configMaps,
  serviceAccount: kindOf('v1', 'ServiceAccount'),
  service: kindOf('v1', 'Service'),
  deployment: kindOf('apps/v1', 'Deployment'),
  daemonSet: kindOf('apps/v1', 'DaemonSet'),
  role: kindOf(`${rbacGroup}/v1`, 'Role'),
  roleBinding: kindOf(`${rbacGroup}/v1`, 'RoleBinding'),
  clusterRole: kindOf(`${rbacGroup}/v1`, 'ClusterRole', false),
  clusterRoleBinding: kindOf(`${rbacGroup}/v1`, 'ClusterRoleBinding', false),
};

export const inKubeSystem = (name: string): ObjectRef => ({ namespace: 'kube-system', name });
export const group = (name: string): object => ({ apiGroup: rbacGroup, kind: 'Group', name });
export const user = (name: string): object => ({ apiGroup: rbacGroup, kind: 'User', name });
export const account = (name: string): object => ({ kind: 'ServiceAccount', ...inKubeSystem(name) });

export function nameOf({ manifest }: Wanted): string {
  return `${manifest.kind} ${keyOf(manifest.metadata)}`;
}

export function wanted(kind: Kind, metadata: Manifest['metadata'], fields: object = {}): Wanted {
  return { kind, manifest: { apiVersion: kind.apiVersion, kind: kind.kind, metadata, ...fields } };
}

export function yamlConfigMap(metadata: Manifest['metadata'], documents: Record<string, object>): Wanted {
  const data = Object.fromEntries(Object.entries(documents).map(([key, document]) => [key, toYaml(document)]));
  return { ...wanted(kinds.configMap, metadata, { data }), documents: Object.keys(documents) };
}

export function clusterBinding(name: string, role: string, subject: object): Wanted {
  const roleRef = { apiGroup: rbacGroup, kind: 'ClusterRole', name: role };
  return wanted(kinds.clusterRoleBinding, { name }, { roleRef, subjects: [subject] });
}

/** A Role and its binding that let the subjects read one ConfigMap. */
export function readerOf(configMap: ObjectRef, name: string, subjects: object[]): Wanted[] {
  const metadata = { namespace: configMap.namespace, name };
  const rule = { apiGroups: [''], resources: ['configmaps'], resourceNames: [configMap.name], verbs: ['get'] };
  return [
    wanted(kinds.role, metadata, { rules: [rule] }),
    wanted(kinds.roleBinding, metadata, { roleRef: { apiGroup: rbacGroup, kind: 'Role', name }, subjects }),
  ];
}
