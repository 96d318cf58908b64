import {
  checkSpec,
  imageOf,
  judge,
  outcomeOn,
  pollMsOf,
  summarize,
  wantedOf,
} from '../../activities/clustercatalog/state.js';
import { clusterCatalogs, serveCatalogSpec, type ClusterCatalog } from '../../api/clustercatalog/index.js';
import { formatDuration } from '../../api/duration.js';
import { refOf } from '../../api/kubernetes.js';
import { requestFor } from '../../api/runs.js';
import type { Watch, WatchContext, Watched } from './watched.js';

export const clustercatalog: Watched<ClusterCatalog> = {
  kind: clusterCatalogs,
  request: ({ name }) => requestFor(serveCatalogSpec, { name }),
  summarize,
  async plan(object) {
    if (wantedOf(object) !== 'Available') return ['stop serving it'];
    const image = imageOf(object);
    checkSpec({ name: object.metadata.name, image });
    const everyMs = pollMsOf(object);
    return [`serve ${image}${everyMs ? `, and poll it every ${formatDuration(everyMs)}` : ''}`];
  },
};

export function watchClusterCatalogs({ stores, oci, signal }: WatchContext, url: string): Watch {
  const store = stores.of(clusterCatalogs);
  return {
    request: clustercatalog.request,
    ready: store.ready,
    refs: () => store.list().map(refOf),
    onChange: (touch) => store.onChange((object, old) => touch({ name: (object ?? old)?.metadata.name ?? '' })),
    judge: (ref) => judge(store.get(ref), url),
    intervalMs(ref) {
      const object = store.get(ref);
      return object && pollMsOf(object);
    },
    // Pushing a mended image under the same tag is enough to go on, even for a catalog that is not polled.
    async recheck(ref) {
      const object = store.get(ref);
      const failedDigest = object && outcomeOn(object)?.failedDigest;
      if (!failedDigest || imageOf(object).includes('@')) return false;
      return (await oci.resolveDigest(imageOf(object), signal)) !== failedDigest;
    },
  };
}
