import { createCatalogActivities } from '../../activities/catalog/index.js';
import { createNodeActivities, Downloader } from '../../activities/node/index.js';
import {
  createSiteActivities,
  inClusterOfSite,
  siteMachineSource,
  siteTenantSource,
} from '../../activities/site/index.js';
import { createTenantActivities } from '../../activities/tenant/index.js';
import { isPaused } from '../../api/outcome.js';
import { sites } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import { createDispatcher } from '../../clients/http.js';
import { parseManifests } from '../../clients/kubernetes/index.js';
import { crdsText } from '../../starters/crds.js';
import { watchSites } from '../../starters/watches/site.js';
import type { LifecycleParts, WorkerContext } from '../context.js';

/** A Site's queue has its own steps, and those of the lifecycles that its parts go through. */
export async function site({ settings, cluster, oci, cache, signal }: WorkerContext): Promise<LifecycleParts> {
  const { kube, stores } = await cluster();
  const dispatcher = createDispatcher({ caFile: settings.caFile });
  const stored = stores.of(sites);
  const paused = (ref: NamespacedRef): boolean => [stored.get(ref) ?? []].flat().some(isPaused);
  const catalogCrds = parseManifests(Buffer.from(crdsText(['catalog'])), 'the catalog CRDs');
  const checkMs = settings.siteCheckInterval;
  const { caFile, plainHttpRegistries, registriesConf } = settings;
  const downloads = { caFile, plainHttpRegistries, registriesConf };
  const namespaces = settings.namespaces.length > 0 ? settings.namespaces : undefined;
  return {
    activities: {
      ...createSiteActivities({ kube, namespaces: settings.namespaces, catalogCrds, checkMs, downloads }),
      ...createTenantActivities({ source: siteTenantSource(kube) }),
      ...createNodeActivities({
        source: siteMachineSource(kube, paused),
        downloader: new Downloader(cache, dispatcher),
      }),
      ...createCatalogActivities({ oci, clusterOf: inClusterOfSite(kube) }),
    },
    watch: watchSites({ stores, signal }, { kube, namespaces, checkMs }),
    close: () => dispatcher.destroy(),
  };
}
