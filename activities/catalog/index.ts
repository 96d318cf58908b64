import { catalogSources, type Catalog, type CatalogInput, type Publication } from '../../api/catalog/index.js';
import { outcomeOf } from '../../api/outcome.js';
import { blocked, waiting, type ProblemFacts } from '../../api/problem.js';
import { isSitePart } from '../../api/targets.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { OciClient } from '../../clients/oci/index.js';
import { asActivities, type StepContext } from '../steps.js';
import { changesBetween } from './changes.js';
import { openImage } from './content/image.js';
import type { OpenSource } from './content/source.js';
import type { JobSettings } from './job/manifest.js';
import { UnpackJobs, type Rendered } from './job/unpack-jobs.js';
import { count } from './lines.js';
import { findPublication, publish, unpublish, type PinnedCatalog, type Published } from './publish.js';
import { catalogOf, checkPollingInterval, outcomeOn, recordOutcome, stillCurrent } from './source.js';

export interface CatalogDependencies {
  oci: OciClient;
  /** Has `opm render` read each image in a Job. Default: the worker reads it from the registry. */
  jobs?: JobSettings;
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
export function createCatalogActivities({ oci, clusterOf, jobs }: CatalogDependencies) {
  function unpackJobs(kube: Kube): UnpackJobs {
    if (jobs) return new UnpackJobs(kube, jobs);
    throw waiting(
      'UnpackModeDiffers',
      'This worker reads catalogs from the registry, and the one before it used a Job',
      {
        fix: 'Give every worker the same --catalog-unpack.',
      },
    );
  }

  return asActivities({
    async readCatalogSource(target: CatalogInput, { signal }: StepContext): Promise<Catalog | undefined> {
      const source = await (await clusterOf(target, signal)).get(catalogSources, { name: nameOf(target) });
      return source && !source.metadata.deletionTimestamp ? catalogOf(source, target) : undefined;
    },

    async resolveCatalogImage(
      catalog: Catalog,
      { signal }: StepContext,
    ): Promise<{ digest: string; unpack: 'registry' | 'job' }> {
      checkPollingInterval(catalog);
      return { digest: await oci.resolveDigest(catalog.image, signal), unpack: jobs ? 'job' : 'registry' };
    },

    async findPublication(catalog: PinnedCatalog, { signal }: StepContext): Promise<Publication | undefined> {
      return findPublication(await clusterOf(catalog.target, signal), catalog);
    },

    async startUnpackJob(catalog: PinnedCatalog, { signal }: StepContext): Promise<void> {
      const kube = await clusterOf(catalog.target, signal);
      if (await unpackJobs(kube).start(catalog)) await recordUnpacking(kube, catalog);
    },

    async awaitUnpackJob(catalog: PinnedCatalog, { signal, note }: StepContext): Promise<Rendered> {
      const kube = await clusterOf(catalog.target, signal);
      return unpackJobs(kube).rendered(catalog, signal, note, () => recordUnpacking(kube, catalog));
    },

    async publishCatalog(
      { catalog, rendered }: { catalog: PinnedCatalog; rendered?: Rendered },
      { signal, note }: StepContext,
    ): Promise<Published> {
      const kube = await clusterOf(catalog.target, signal);
      const message = `Publishing ${catalog.digest}`;
      const before = await recordOutcome(kube, catalog, {
        state: 'Working',
        reason: 'Publishing',
        message,
        inputs: catalog.inputs,
      });
      const image = (digest: string): Promise<OpenSource> => openImage(oci, catalog.image, digest, signal);
      const { source, close } = await (rendered ? unpackJobs(kube).open(rendered, signal) : image(catalog.digest));
      try {
        const { publication, writes } = await publish({ kube, catalog, note, signal, content: source });
        const from = before?.published?.digest;
        // With a Job, the old layers are not the worker's to fetch.
        if (rendered || !from || from === catalog.digest) return { publication, writes };
        note('Comparing with the last version');
        const changes = await changesBetween({ from, openOld: () => image(from), source }, signal);
        return { publication: { ...publication, changes }, writes };
      } finally {
        await close();
      }
    },

    async removeUnpackJobs(catalog: Catalog, { signal }: StepContext): Promise<void> {
      await unpackJobs(await clusterOf(catalog.target, signal)).remove(catalog.name);
    },

    async removeCatalog(target: CatalogInput, { signal }: StepContext): Promise<number> {
      const kube = await clusterOf(target, signal);
      if (jobs) await unpackJobs(kube).remove(nameOf(target));
      return unpublish(kube, nameOf(target));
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
      const kube = await clusterOf(seen.target, signal);
      await recordOutcome(kube, seen, { ...outcomeOf(problem, seen.inputs), failedDigest });
      // Its error is on record, and the next run must not meet the same failed Job.
      if (jobs && failedDigest) await unpackJobs(kube).remove(seen.name);
    },
  });
}

/** A fault stays on record while the next Job tries, so that Jobs which keep failing show as one lasting trouble. */
async function recordUnpacking(kube: Kube, catalog: PinnedCatalog): Promise<void> {
  const { name, inputs, digest } = catalog;
  const message = `A Job is unpacking ${digest}`;
  const old = outcomeOn(stillCurrent(await kube.get(catalogSources, { name }), catalog));
  if (old?.inputs === inputs && (old.state === 'Retrying' || old.message === message)) return;
  await recordOutcome(kube, catalog, { state: 'Working', reason: 'Unpacking', message, inputs });
}

function describe({ packages, bundles, skipped, warnings, changes }: Publication): string {
  return [
    `${count(packages, 'package')} and ${count(bundles, 'bundle')} are published`,
    ...(changes ? [changes.summary] : []),
    ...(skipped.length > 0 ? [`not published: ${skipped.join('; ')}`] : []),
    ...(warnings.length > 0 ? ['the catalog has warnings'] : []),
  ].join('; ');
}
