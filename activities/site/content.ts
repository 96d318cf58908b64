/** What a Site puts into its new cluster: manifests and catalogs. */
import { catalogSources, syncCatalogSpec } from '../../api/catalog/index.js';
import { configMaps, keyOf, type Kind } from '../../api/kubernetes.js';
import { isProblem, waiting } from '../../api/problem.js';
import { requestFor, type RunRequest } from '../../api/runs.js';
import { siteLabel, type PartRow, type Site } from '../../api/site/index.js';
import { applyManifests, parseManifests, type Kube, type LocatedManifest } from '../../clients/kubernetes/index.js';
import { summarizeCatalog } from '../catalog/state.js';
import { configMapsOf, refOfSite } from './object.js';
import { labelOf } from './names.js';
import { rowOf } from './rows.js';

const manager = 'slipway-site';
const crds: Kind = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
};

/** In the order of the ConfigMaps, and in each by key. */
export async function readSiteManifests(kube: Kube, site: Site): Promise<LocatedManifest[]> {
  const manifests: LocatedManifest[] = [];
  for (const name of configMapsOf(site)) {
    const ref = { ...refOfSite(site), name };
    const found = await kube.get(configMaps, ref);
    if (!found)
      throw waiting('ReferenceMissing', `The ConfigMap ${keyOf(ref)} does not exist`, {
        fix: 'Create it, or correct the name.',
      });
    // `kubectl create configmap` stores a file that is not UTF-8 as binary data.
    const files = [
      ...Object.entries(found.data ?? {}).map(([key, text]) => [key, Buffer.from(text)] as const),
      ...Object.entries(found.binaryData ?? {}).map(([key, text]) => [key, Buffer.from(text, 'base64')] as const),
    ];
    for (const [key, bytes] of files.toSorted(([a], [b]) => (a < b ? -1 : 1)))
      manifests.push(...parseManifests(bytes, `ConfigMap ${keyOf(ref)}, key ${key}`));
  }
  return manifests;
}

export async function applyAll(cluster: Kube, manifests: LocatedManifest[]): Promise<void> {
  for await (const _ of applyManifests(cluster, manifests, { manager }));
}

/** Makes the cluster's CatalogSources those of the Site. Returns the runs that publish them, or remove what was published. */
export async function writeCatalogs(cluster: Kube, site: Site, catalogCrds: LocatedManifest[]): Promise<RunRequest[]> {
  const ref = refOfSite(site);
  const { catalogs = [] } = site.spec;
  // CRDs that the cluster has, such as catalogd's own, stay as they are.
  for (const crd of catalogCrds) if (!(await cluster.get(crds, crd.manifest.metadata))) await applyAll(cluster, [crd]);

  const existing = await cluster.list(catalogSources, { labelSelector: `${siteLabel}=${labelOf(ref)}` });
  for (const { name, image } of catalogs) {
    if (existing.some(({ metadata, spec }) => metadata.name === name && spec?.image === image)) continue;
    const { apiVersion, kind } = catalogSources;
    await cluster.apply(
      catalogSources,
      { apiVersion, kind, metadata: { name, labels: { [siteLabel]: labelOf(ref) } }, spec: { image } },
      { manager },
    );
  }
  for (const { metadata } of existing) {
    if (!catalogs.some(({ name }) => name === metadata.name))
      await cluster.delete(catalogSources, metadata, { uid: metadata.uid });
  }
  const names = new Set([...catalogs, ...(site.status?.catalogs ?? [])].map(({ name }) => name));
  return [...names].map((part) => requestFor(syncCatalogSpec, { site: ref, part }));
}

/** `cluster` is undefined while the control plane is not joinable. */
export async function catalogRows(cluster: Kube | undefined, site: Site, written: boolean): Promise<PartRow[]> {
  const { catalogs = [] } = site.spec;
  const old = site.status?.catalogs ?? [];
  const labelSelector = `${siteLabel}=${labelOf(refOfSite(site))}`;
  const listing = cluster && catalogs.length > 0 ? cluster.list(catalogSources, { labelSelector }) : undefined;
  const sources = await listing?.catch((error: unknown) => {
    if (isProblem(error, 'KindNotServed')) return [];
    throw error;
  });
  const rows = catalogs.map(({ name }): PartRow => {
    const source = sources?.find(({ metadata }) => metadata.name === name);
    if (source) return rowOf(name, summarizeCatalog(source));
    return (
      old.find((row) => row.name === name && !sources) ?? {
        name,
        state: 'Pending',
        message: 'It waits for the control plane',
      }
    );
  });
  return written ? rows : [...rows, ...old.filter((row) => !catalogs.some(({ name }) => name === row.name))];
}
