// Reads the provider's objects in v1beta3 where that is served, else in v1beta2, and gives both the shape of v1beta2.
import type { Kind, KubeObject } from '../../api/kubernetes.js';
import { guestsNamespace as namespace, powerClusters, powerImages, powerMachines } from '../../api/powervs/index.js';
import type { IBMPowerVSCluster, IBMPowerVSImage, IBMPowerVSMachine, WorkspaceRef } from '../../api/powervs/index.js';
import { isProblem } from '../../api/problem.js';
import type { Kube } from '../../clients/kubernetes/index.js';

interface ClusterV1beta3 extends KubeObject {
  status?: Pick<NonNullable<IBMPowerVSCluster['status']>, 'vpc' | 'conditions'> & {
    initialization?: { provisioned?: boolean };
    loadBalancers?: { name: string; id?: string; hostname?: string }[];
  };
}

interface MachineV1beta3 extends KubeObject {
  spec?: { workspace?: WorkspaceRef };
  status?: IBMPowerVSMachine['status'] & { conditions?: { status: string; message?: string }[] };
}

function v1beta3<T extends KubeObject>({ kind, plural, namespaced }: Kind): Kind<T> {
  return { apiVersion: 'infrastructure.cluster.x-k8s.io/v1beta3', kind, plural, namespaced };
}

/** The newer goes first: it is the stored one, so it needs no conversion webhook. */
function either<T>(newer: Promise<T>, older: () => Promise<T>): Promise<T> {
  return newer.catch((error: unknown) => {
    if (isProblem(error, 'KindNotServed')) return older();
    throw error;
  });
}

export function clusterOf(kube: Kube, name: string): Promise<IBMPowerVSCluster | undefined> {
  const ref = { namespace, name };
  const newer = kube
    .get(v1beta3<ClusterV1beta3>(powerClusters), ref)
    .then((cluster) => cluster && olderCluster(cluster));
  return either(newer, () => kube.get(powerClusters, ref));
}

export function imageOf(kube: Kube, name: string): Promise<IBMPowerVSImage | undefined> {
  const ref = { namespace, name };
  return either(kube.get(v1beta3<IBMPowerVSImage>(powerImages), ref), () => kube.get(powerImages, ref));
}

export function machinesOf(kube: Kube): Promise<IBMPowerVSMachine[]> {
  const newer = kube.list(v1beta3<MachineV1beta3>(powerMachines), { namespace }).then((all) => all.map(olderMachine));
  return either(newer, () => kube.list(powerMachines, { namespace }));
}

function olderCluster({ status = {}, ...cluster }: ClusterV1beta3): IBMPowerVSCluster {
  const loadBalancers = Object.fromEntries((status.loadBalancers ?? []).map((each) => [each.name, each]));
  return { ...cluster, status: { ...status, ready: status.initialization?.provisioned, loadBalancers } };
}

function olderMachine({ spec, status, ...machine }: MachineV1beta3): IBMPowerVSMachine {
  const fault = status?.conditions?.find((each) => each.status === 'False' && each.message)?.message;
  return { ...machine, spec: { serviceInstance: spec?.workspace }, status: { ...status, fault } };
}
