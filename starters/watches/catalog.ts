import { ownerOf } from '../../activities/catalog/marks.js';
import { catalogOf, checkPollingInterval, outcomeOn, pollingMs } from '../../activities/catalog/source.js';
import { judgeCatalog, summarizeCatalog } from '../../activities/catalog/state.js';
import { bundles, catalogSources, packages, syncCatalogSpec, type CatalogSource } from '../../api/catalog/index.js';
import { formatDuration } from '../../api/duration.js';
import { refOf, type KubeObject } from '../../api/kubernetes.js';
import { requestFor } from '../../api/runs.js';
import { formatReference, parseReference } from '../../clients/oci/reference.js';
import type { Watch, WatchContext, Watched } from './watched.js';

export const catalog: Watched<CatalogSource> = {
  kind: catalogSources,
  request: ({ name }) => requestFor(syncCatalogSpec, { name }),
  summarize: summarizeCatalog,
  async plan(source) {
    const seen = catalogOf(source, refOf(source));
    checkPollingInterval(seen);
    const everyMs = pollingMs(seen.pollingInterval);
    return [
      `publish ${formatReference(parseReference(seen.image))}${everyMs ? `, and poll it every ${formatDuration(everyMs)}` : ''}`,
    ];
  },
};

export function watchCatalogs({ stores, oci, signal }: WatchContext): Watch {
  const sources = stores.of(catalogSources);
  const made = [packages, bundles].map((kind) => stores.of(kind, { metadataOnly: true }));
  const ownerName = (object: KubeObject | undefined): string[] => [(object && ownerOf(object)?.name) ?? []].flat();
  const madeBy = made.map((store) => store.index(ownerName));

  return {
    request: catalog.request,
    ready: Promise.all([sources, ...made].map(({ ready }) => ready)),
    refs() {
      const names = [
        ...sources.list().map(({ metadata }) => metadata.name),
        ...made.flatMap((store) => store.list().flatMap(ownerName)),
      ];
      return [...new Set(names)].map((name) => ({ name }));
    },
    onChange(touch) {
      sources.onChange((source, old) => touch({ name: (source ?? old)?.metadata.name ?? '' }));
      for (const store of made)
        store.onChange((object, old) => [object, old].flatMap(ownerName).forEach((name) => touch({ name })));
    },
    judge: (ref) => judgeCatalog(sources.get(ref), () => madeBy.flatMap((lookUp) => lookUp(ref.name))),
    intervalMs: (ref) => pollingMs(sources.get(ref)?.spec?.pollingInterval),
    // Pushing a mended image under the same tag is enough to go on, even for a catalog that is not polled.
    async recheck(ref) {
      const source = sources.get(ref);
      const failedDigest = source && outcomeOn(source)?.failedDigest;
      if (!failedDigest) return false;
      const image = parseReference(source.spec?.image ?? '');
      return !image.digest && (await oci.resolveDigest(image, signal)) !== failedDigest;
    },
  };
}
