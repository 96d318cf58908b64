import { createCatalogActivities, inCluster } from '../../activities/catalog/index.js';
import { proxyOf } from '../../activities/catalog/job/credentials.js';
import type { JobSettings } from '../../activities/catalog/job/manifest.js';
import { keyOf } from '../../api/kubernetes.js';
import { blocked } from '../../api/problem.js';
import { watchCatalogs } from '../../starters/watches/catalog.js';
import type { LifecycleParts, WorkerContext } from '../context.js';
import type { Settings } from '../flags/index.js';

export async function catalog({ settings, cluster, oci, cache, signal }: WorkerContext): Promise<LifecycleParts> {
  const { kube, stores } = await cluster();
  const jobs = settings.catalogUnpack === 'job' ? { ...jobSettings(settings), cache } : undefined;
  return {
    activities: createCatalogActivities({ oci, clusterOf: inCluster(kube), jobs }),
    watch: watchCatalogs({ stores, oci, signal }),
  };
}

function jobSettings({
  catalogJobNamespace: namespace,
  opmImage,
  pullSecret,
  plainHttpRegistries,
}: Settings): Omit<JobSettings, 'cache'> {
  const local = pullSecret.filter((ref) => ref.namespace === namespace);
  if (local.length > 1 || (local.length === 0 && pullSecret.length > 0)) {
    throw blocked(
      'InvalidInput',
      `An unpack Job can mount one pull Secret of its namespace, ${namespace}, and was given ${pullSecret.map(keyOf).join(', ')}`,
      {
        fix: `Give exactly one --pull-secret in ${namespace}, or choose the namespace with --catalog-job-namespace.`,
      },
    );
  }
  return { namespace, opmImage, pullSecret: local[0]?.name, plainHttpRegistries, proxy: proxyOf(process.env) };
}
