/** What a Site puts into its new cluster: manifests and catalogs. */
import { isDeepStrictEqual } from 'node:util';
import { catalogSources, syncCatalogSpec } from '../../api/catalog/index.js';
import { timestamp, type Kind } from '../../api/kubernetes.js';
import { fault, isProblem, Problem } from '../../api/problem.js';
import { requestFor, shorten, type RunRequest } from '../../api/runs.js';
import { addonName } from '../../api/site/addons.js';
import { siteLabel, sites, type PartRow, type Site } from '../../api/site/index.js';
import { applyManifests, type Kube, type LocatedManifest } from '../../clients/kubernetes/index.js';
import { applyAddons, siteManager as manager, type AddonSite, type AddonsResult } from '../addons/index.js';
import { summarizeCatalog } from '../catalog/state.js';
import { accessOf } from '../tenant/access.js';
import { wayOfSite, withClusterOf } from './control-plane.js';
import { labelOf } from './names.js';
import { refOfSite, revisionOf } from './object.js';
import { problemOfRows, rowOf } from './rows.js';

const crds: Kind = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
};

export interface ManifestsStep extends Pick<AddonSite, 'downloads' | 'signal' | 'dryRun'> {
  kube: Kube;
  site: Site;
  /** Where its ConfigMaps and Secrets are read. Default: `kube`. */
  sources?: AddonSite['management'];
}

export async function passOverManifests({
  kube,
  site,
  sources = kube,
  ...options
}: ManifestsStep): Promise<AddonsResult> {
  const ref = refOfSite(site);
  return withClusterOf(kube, ref, await wayOfSite(kube, site), options.signal, (cluster, _id, description) => {
    const { context } = accessOf(description);
    const target = { ...options, ref, management: sources, cluster, context, attempt: revisionOf(site) };
    return applyAddons(target, site.spec.manifests ?? []);
  });
}

/** Throws while an entry waits. One that has failed shows in its row, and stops nothing else. */
export async function applySiteManifests(step: ManifestsStep): Promise<void> {
  // A row comes before the first write: it is what has an entry pruned, should the whole list go.
  const known = step.site.status?.manifests ?? [];
  const added = (step.site.spec.manifests ?? [])
    .map((addon): PartRow => ({ name: addonName(addon), state: 'Pending', message: 'It is not applied yet' }))
    .filter(({ name }) => !known.some((row) => row.name === name));
  if (added.length > 0) await recordRows(step, [...known, ...added]);

  const { rows } = await passOverManifests(step);
  await recordRows(step, rows);
  const problem = problemOfRows(rows.filter(({ state }) => state === 'Waiting' || state === 'Retrying'));
  if (problem) throw new Problem(problem);
}

async function recordRows({ kube, site }: ManifestsStep, rows: PartRow[]): Promise<void> {
  const change = (live: Site): { status: object } | undefined => {
    if (revisionOf(live) !== revisionOf(site)) throw fault('Superseded', 'The Site has changed');
    const old = live.status?.manifests ?? [];
    const manifests = rows.map((row) => {
      const same = old.find(({ name, state }) => name === row.name && state === row.state);
      // An entry has no run of its own that would hold its whole message.
      return { ...rowOf(row.name, row), message: shorten(row.message, 1000), since: same?.since ?? timestamp() };
    });
    return isDeepStrictEqual(manifests, old) ? undefined : { status: { manifests } };
  };
  await kube.update(sites, refOfSite(site), change, { subresource: 'status', metadataOnly: true });
}

/** Makes the cluster's CatalogSources those of the Site. Returns the runs that publish them, or remove what was published. */
export async function writeCatalogs(cluster: Kube, site: Site, catalogCrds: LocatedManifest[]): Promise<RunRequest[]> {
  const ref = refOfSite(site);
  const { catalogs = [] } = site.spec;
  // CRDs that the cluster has, such as catalogd's own, stay as they are.
  for (const crd of catalogCrds) {
    if (!(await cluster.get(crds, crd.manifest.metadata)))
      for await (const _ of applyManifests(cluster, [crd], { manager }));
  }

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
