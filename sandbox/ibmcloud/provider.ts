// Plays the Cluster API provider: writes the objects that it would write about a seeded cluster.
import type { Kind } from '../../api/kubernetes.js';
import { guestsNamespace, powerClusters, powerImages, powerMachines } from '../../api/powervs/index.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { SeededCluster } from './seed.js';

const namespaces: Kind = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces', namespaced: false };

export async function reportInfrastructure(
  kube: Kube,
  { infraID, vpc, publicBalancer, internalBalancer }: SeededCluster,
): Promise<void> {
  const balancers = [publicBalancer, internalBalancer].map(
    ({ id, name, hostname }) => [name, { id, hostname, state: 'active' }] as const,
  );
  await Promise.all([
    report(kube, powerClusters, infraID, {
      spec: { network: {}, serviceInstanceID: '' },
      status: { ready: true, vpc: { id: vpc.id }, loadBalancers: Object.fromEntries(balancers) },
    }),
    report(kube, powerImages, `rhcos-${infraID}`, {
      spec: {
        clusterName: infraID,
        serviceInstanceID: '',
        bucket: 'images',
        object: 'rhcos.ova.gz',
        region: 'us-south',
      },
      status: { ready: true, imageState: 'active' },
    }),
  ]);
}

export async function reportMachines(
  kube: Kube,
  { infraID, workspace, masterAddresses, bootstrapAddress }: SeededCluster,
): Promise<void> {
  const machine = (role: string, address: string): Promise<void> =>
    report(kube, powerMachines, `${infraID}-${role}`, {
      spec: { network: {}, serviceInstanceID: '', serviceInstance: { name: workspace.name } },
      status: {
        ready: true,
        instanceState: 'ACTIVE',
        zone: workspace.region_id,
        addresses: [{ type: 'InternalIP', address }],
      },
    });
  await Promise.all([
    machine('bootstrap', bootstrapAddress),
    ...masterAddresses.map((address, index) => machine(`master-${index}`, address)),
  ]);
}

export async function createGuestsNamespace(kube: Kube): Promise<void> {
  await kube.apply(namespaces, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: guestsNamespace } });
}

async function report(
  kube: Kube,
  kind: Kind,
  name: string,
  { spec, status }: { spec: object; status: object },
): Promise<void> {
  const metadata = { namespace: guestsNamespace, name };
  await kube.apply(kind, { apiVersion: kind.apiVersion, kind: kind.kind, metadata, spec });
  await kube.patch(kind, metadata, { status }, { subresource: 'status' });
}
