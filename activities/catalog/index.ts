import { catalogSources, type Catalog, type CatalogInput, type Publication } from '../../api/catalog.js';
import { outcomeOf } from '../../api/outcome.js';
import { blocked, type ProblemFacts } from '../../api/problem.js';
import { isSitePart } from '../../api/targets.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { pinReference, type OciClient } from '../../clients/oci/index.js';
import { asActivities, type StepContext } from '../steps.js';
import { readImageCatalog } from './content/index.js';
import { findPublication, publish, unpublish, type PinnedCatalog } from './publish.js';
import { catalogOf, checkPollingInterval, recordOutcome } from './source.js';

export interface CatalogDependencies {
  oci: OciClient;
  /** The cluster that holds the target's CatalogSource. See `inCluster`. */
  clusterOf(this: void, target: CatalogInput, signal: AbortSignal): Promise<Kube>;
}

/** `clusterOf` for the CatalogSources of the worker's own cluster. */
export function inCluster(kube: Kube): CatalogDependencies['clusterOf'] {
  return async (target, signal) => {
    if (isSitePart(target)) throw blocked('InvalidInput', "A Site's catalog is published by the site lifecycle");
    return kube.within(signal);
  };
}

const nameOf = (target: CatalogInput): string => (isSitePart(target) ? target.part : target.name);

export type CatalogActivities = ReturnType<typeof createCatalogActivities>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- the type is that of the steps below
export function createCatalogActivities({ oci, clusterOf }: CatalogDependencies) {
  return asActivities({
    async readCatalogSource(target: CatalogInput, { signal }: StepContext): Promise<Catalog | undefined> {
      const source = await (await clusterOf(target, signal)).get(catalogSources, { name: nameOf(target) });
      return source && !source.metadata.deletionTimestamp ? catalogOf(source, target) : undefined;
    },

    async resolveCatalogImage(catalog: Catalog, { signal }: StepContext): Promise<{ digest: string }> {
      checkPollingInterval(catalog);
      return { digest: await oci.resolveDigest(catalog.image, signal) };
    },

    async findPublication(catalog: PinnedCatalog, { signal }: StepContext): Promise<Publication | undefined> {
      return findPublication(await clusterOf(catalog.target, signal), catalog);
    },

    async publishCatalog(catalog: PinnedCatalog, { signal, note }: StepContext): ReturnType<typeof publish> {
      const kube = await clusterOf(catalog.target, signal);
      const message = `Publishing ${catalog.digest}`;
      await recordOutcome(kube, catalog, { state: 'Working', reason: 'Publishing', message, inputs: catalog.inputs });
      const image = pinReference(catalog.image, catalog.digest);
      return publish({ kube, catalog, note, read: () => readImageCatalog({ oci, image, signal }) });
    },

    async removeCatalog(target: CatalogInput, { signal }: StepContext): Promise<number> {
      return unpublish(await clusterOf(target, signal), nameOf(target));
    },

    async reportCatalogReady(
      { catalog, published }: { catalog: Catalog; published: Publication },
      { signal }: StepContext,
    ): Promise<void> {
      const outcome = {
        state: 'Ready',
        reason: 'ContentsAvailable',
        message: describe(published),
        inputs: catalog.inputs,
      } as const;
      await recordOutcome(await clusterOf(catalog.target, signal), catalog, { ...outcome, published });
    },

    async reportCatalogProblem(
      { seen, problem }: { seen: Catalog; problem: ProblemFacts },
      { signal }: StepContext,
    ): Promise<void> {
      const failedDigest = problem.kind === 'blocked' ? seen.digest : undefined;
      await recordOutcome(await clusterOf(seen.target, signal), seen, {
        ...outcomeOf(problem, seen.inputs),
        failedDigest,
      });
    },
  });
}

function describe({ packages, bundles, skipped, warnings }: Publication): string {
  const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? '' : 's'}`;
  return [
    `${count(packages, 'package')} and ${count(bundles, 'bundle')} are published`,
    ...(skipped.length > 0 ? [`not published: ${skipped.join('; ')}`] : []),
    ...(warnings.length > 0 ? ['the catalog has warnings'] : []),
  ].join('; ');
}
