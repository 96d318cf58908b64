import { join } from 'node:path';
import { CatalogContents } from '../../activities/clustercatalog/contents.js';
import { createClusterCatalogActivities } from '../../activities/clustercatalog/index.js';
import { clusterCatalogs } from '../../api/clustercatalog/index.js';
import { blocked } from '../../api/problem.js';
import { watchClusterCatalogs } from '../../starters/watches/clustercatalog.js';
import type { LifecycleParts, WorkerContext } from '../context.js';
import { listenForCatalogs } from '../serve/catalogs/listen.js';
import { Replica } from '../serve/catalogs/replica.js';
import { catalogRoutes } from '../serve/catalogs/routes.js';

export async function clustercatalog(context: WorkerContext): Promise<LifecycleParts> {
  const { settings, oci, signal, log } = context;
  const url = settings.catalogUrl;
  if (!url) {
    throw blocked('InvalidInput', 'The clustercatalog lifecycle needs --catalog-url', {
      fix: 'Give the URL by which operator-controller reaches --catalog-listen.',
    });
  }
  const { kube, stores } = await context.cluster();
  const store = stores.of(clusterCatalogs);
  const contents = new CatalogContents({ dir: join(context.cacheDir, 'catalogs'), oci });
  return {
    activities: createClusterCatalogActivities({ kube, oci, contents, url }),
    watch: watchClusterCatalogs({ stores, oci, signal }, url),
    listen() {
      const replica = new Replica({ kube, store, contents, signal, log });
      void replica.keepUp(settings.sweepInterval);
      return listenForCatalogs(settings, catalogRoutes(replica, url), log);
    },
    routeWatches: () => [store.health],
  };
}
