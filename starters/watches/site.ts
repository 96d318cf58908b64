import { configMapsOf, judgeSite, refOfSite, secretsOf, summarizeSite } from '../../activities/site/object.js';
import { configMaps, keyOf, secrets, type KubeObject, type ObjectRef } from '../../api/kubernetes.js';
import { requestFor } from '../../api/runs.js';
import { bringUpSiteSpec, retryAnnotation, siteLabel, sites, type Site } from '../../api/site/index.js';
import type { Stores } from '../../clients/kubernetes/index.js';
import type { Watch, Watched } from './watched.js';

export const site: Watched<Site> = {
  kind: sites,
  request: ({ namespace = 'default', name }) => requestFor(bringUpSiteSpec, { namespace, name }),
  summarize: summarizeSite,
  // Only a sync tries failed machines again, and the mark tells it from a scheduled check.
  async beforeSync(object, kube) {
    if (!object.status?.machines?.some(({ state }) => state === 'Failed')) return;
    await kube.patch(sites, object.metadata, {
      metadata: { annotations: { [retryAnnotation]: new Date().toISOString() } },
    });
  },
};

/** The Site whose record this is, if it is one. */
function ownersOf(record: KubeObject | undefined): ObjectRef[] {
  const { namespace, labels, ownerReferences = [] } = record?.metadata ?? {};
  return labels?.[siteLabel]
    ? ownerReferences.filter(({ kind }) => kind === sites.kind).map(({ name }) => ({ namespace, name }))
    : [];
}

export function watchSites(stores: Stores, checkMs: number): Watch {
  const all = stores.of(sites);
  const [secretStore, mapStore] = [
    stores.of(secrets, { metadataOnly: true }),
    stores.of(configMaps, { metadataOnly: true }),
  ];
  const using = (namesOf: (each: Site) => string[]): ((key: string) => Site[]) =>
    all.index((each) => namesOf(each).map((name) => keyOf({ ...refOfSite(each), name })));
  const users = [
    { store: secretStore, lookUp: using(secretsOf) },
    { store: mapStore, lookUp: using(configMapsOf) },
  ];
  const recordsOf = mapStore.index((record) => ownersOf(record).map(keyOf));

  return {
    request: site.request,
    ready: Promise.all([all.ready, secretStore.ready, mapStore.ready]),
    refs: () => [
      ...new Map(
        [...all.list().map(refOfSite), ...mapStore.list().flatMap(ownersOf)].map((ref) => [keyOf(ref), ref]),
      ).values(),
    ],
    onChange(touch) {
      all.onChange((now, old) => [now ?? old ?? []].flat().map(refOfSite).forEach(touch));
      for (const { store, lookUp } of users) {
        store.onChange((now: KubeObject | undefined, old: KubeObject | undefined) => {
          for (const { metadata } of [now ?? old ?? []].flat()) lookUp(keyOf(metadata)).map(refOfSite).forEach(touch);
        });
      }
    },
    judge(ref) {
      const found = all.get(ref);
      const versions = (kind: { kind: string }, name: string): string | undefined =>
        (kind === secrets ? secretStore : mapStore).get({ namespace: ref.namespace, name })?.metadata.resourceVersion;
      return judgeSite(found, versions, !found && recordsOf(keyOf(ref)).length > 0);
    },
    intervalMs: (ref) => (all.get(ref) ? checkMs : undefined),
  };
}
