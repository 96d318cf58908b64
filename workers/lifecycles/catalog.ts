import { createCatalogActivities, inCluster } from '../../activities/catalog/index.js';
import { watchCatalogs } from '../../starters/watches/catalog.js';
import type { LifecycleParts, WorkerContext } from '../context.js';

export async function catalog({ cluster, oci, signal }: WorkerContext): Promise<LifecycleParts> {
  const { kube, stores } = await cluster();
  return {
    activities: createCatalogActivities({ oci, clusterOf: inCluster(kube) }),
    watch: watchCatalogs({ stores, oci, signal }),
  };
}
