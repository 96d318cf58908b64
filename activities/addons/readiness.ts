/** Whether an object is ready, by the rules of `kubectl rollout status` and of the usual conditions. Pure. */
import type { Condition, KubeObject } from '../../api/kubernetes.js';

type Count =
  | 'observedGeneration'
  | 'replicas'
  | 'updatedReplicas'
  | 'readyReplicas'
  | 'availableReplicas'
  | 'desiredNumberScheduled'
  | 'updatedNumberScheduled'
  | 'numberAvailable';

interface Workload extends KubeObject {
  spec?: { replicas?: number; updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } } };
  status?: Partial<Record<Count, number>> & { phase?: string; conditions?: Condition[] };
}

function conditionOf({ status }: Workload, type: string): Condition | undefined {
  return Array.isArray(status?.conditions) ? status.conditions.find((each) => each.type === type) : undefined;
}

const holds = (object: Workload, type: string): boolean => conditionOf(object, type)?.status === 'True';

export function runsOnce({ apiVersion, kind }: Pick<KubeObject, 'apiVersion' | 'kind'>): boolean {
  return ['batch/v1 Job', 'v1 Pod'].includes(`${apiVersion} ${kind}`);
}

export function hasFailed(object: Workload): boolean {
  return runsOnce(object) && (holds(object, 'Failed') || object.status?.phase === 'Failed');
}

export function hasFinished(object: Workload): boolean {
  return hasFailed(object) || (runsOnce(object) && (holds(object, 'Complete') || object.status?.phase === 'Succeeded'));
}

/** Undefined if it is ready. */
export function whyNotReady(object: Workload): string | undefined {
  const { apiVersion, kind, metadata, spec, status } = object;
  const { replicas = 1, updateStrategy } = spec ?? {};
  const short = (count: Count, wanted: number, what: string): string | undefined =>
    (status?.[count] ?? 0) < wanted ? `${status?.[count] ?? 0} of ${wanted} pods are ${what}` : undefined;
  const unless = (type: string): string | undefined => (holds(object, type) ? undefined : `it is not ${type}`);
  const rolls = updateStrategy?.type !== 'OnDelete';

  if (metadata.deletionTimestamp) return 'it is being deleted';
  if (hasFinished(object)) return hasFailed(object) ? 'it has failed' : undefined;
  const observed = status?.observedGeneration ?? (apiVersion === 'apps/v1' ? 0 : Infinity);
  if (observed < (metadata.generation ?? 0)) return 'its controller has not seen it yet';
  switch (`${apiVersion} ${kind}`) {
    case 'apps/v1 Deployment':
      return (
        short('updatedReplicas', replicas, 'up to date') ??
        ((status?.replicas ?? 0) > replicas ? 'old pods are still there' : undefined) ??
        short('availableReplicas', replicas, 'available')
      );
    case 'apps/v1 ReplicaSet':
      return short('availableReplicas', replicas, 'available');
    case 'apps/v1 StatefulSet': {
      const updated = rolls ? replicas - (updateStrategy?.rollingUpdate?.partition ?? 0) : 0;
      return short('updatedReplicas', updated, 'up to date') ?? short('readyReplicas', replicas, 'ready');
    }
    case 'apps/v1 DaemonSet': {
      const nodes = status?.desiredNumberScheduled ?? 0;
      return (
        short('updatedNumberScheduled', rolls ? nodes : 0, 'up to date') ?? short('numberAvailable', nodes, 'available')
      );
    }
    case 'batch/v1 Job':
      return unless('Complete');
    case 'v1 Pod':
      return unless('Ready');
    case 'apiextensions.k8s.io/v1 CustomResourceDefinition':
      return unless('Established');
    case 'apiregistration.k8s.io/v1 APIService':
      return unless('Available');
    default:
      return conditionOf(object, 'Ready') && unless('Ready');
  }
}
