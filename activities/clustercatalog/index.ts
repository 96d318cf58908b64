import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import {
  clusterCatalogs,
  namingWebhook,
  type ClusterCatalog,
  type ClusterCatalogInput,
  type SeenCatalog,
  type Served,
} from '../../api/clustercatalog/index.js';
import { dated, outcomeOf, statusAnnotation } from '../../api/outcome.js';
import { fault, type ProblemFacts } from '../../api/problem.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { OciClient } from '../../clients/oci/index.js';
import { changesBetween } from '../catalog/changes.js';
import type { OpenSource, Source } from '../catalog/content/source.js';
import { count } from '../catalog/lines.js';
import { FILES } from '../catalog/reader/served-files.js';
import { asActivities, type StepContext } from '../steps.js';
import type { CatalogContents, Content } from './contents.js';
import {
  baseUrl,
  checkSpec,
  claimOf,
  inputsOf,
  outcomeOn,
  promisedBy,
  seenOf,
  statusOf,
  type NewOutcome,
} from './state.js';

export interface ClusterCatalogDependencies {
  kube: Kube;
  oci: OciClient;
  contents: CatalogContents;
  /** How clients reach the workers' catalog routes. */
  url: string;
}

type Pinned = SeenCatalog & { digest: string };

export type ClusterCatalogActivities = ReturnType<typeof createClusterCatalogActivities>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- the type is that of the steps below
export function createClusterCatalogActivities({ kube, oci, contents, url }: ClusterCatalogDependencies) {
  /** A write that lands only while the object is what the pass saw. */
  async function update(
    seen: SeenCatalog,
    signal: AbortSignal,
    change: (live: ClusterCatalog) => Record<string, object> | undefined,
    subresource?: 'status',
  ): Promise<void> {
    await kube
      .within(signal)
      .update(clusterCatalogs, seen, (live) => change(stillCurrent(live, seen)), { subresource })
      .catch((error: unknown) => {
        throw namingWebhook(error);
      });
  }

  /** The status first: the annotation is what says that the work is done. An equal outcome writes nothing. */
  async function record(seen: SeenCatalog, signal: AbortSignal, given: Omit<NewOutcome, 'inputs'>): Promise<void> {
    const next = { ...given, inputs: seen.inputs };
    const status = (live: ClusterCatalog): { status: object } | undefined => {
      const wanted = statusOf(live, next, url);
      if (isDeepStrictEqual(wanted, live.status)) return undefined;
      return { status: { resolvedSource: null, urls: null, lastUnpacked: null, ...wanted } };
    };
    await update(seen, signal, status, 'status');
    await update(seen, signal, (live) => {
      const old = outcomeOn(live);
      const outcome = JSON.stringify(dated({ served: old?.served, ...next }, old));
      const claim = claimOf(live);
      if (!claim && isDeepStrictEqual(JSON.parse(outcome), old)) return undefined;
      // A catalog that is withdrawn loses its finalizer only with the news that it is.
      const isLettingGo = seen.wanted !== 'Available' && next.state !== 'Ready';
      return { metadata: { ...(!isLettingGo && claim), annotations: { [statusAnnotation]: outcome } } };
    });
  }

  return asActivities({
    async readClusterCatalog(target: ClusterCatalogInput, { signal }: StepContext): Promise<SeenCatalog | undefined> {
      const object = await kube.within(signal).get(clusterCatalogs, target);
      return object && seenOf(object, url);
    },

    async resolveClusterCatalog(
      { seen, known }: { seen: SeenCatalog; known?: string },
      { signal }: StepContext,
    ): Promise<string> {
      await update(seen, signal, (live) => {
        const metadata = claimOf(live);
        return metadata && { metadata };
      });
      checkSpec(seen);
      return known ?? oci.resolveDigest(seen.image, signal);
    },

    async unpackClusterCatalog(catalog: Pinned, { signal, note }: StepContext): Promise<Served> {
      const { digest } = catalog;
      const live = stillCurrent(await kube.within(signal).get(clusterCatalogs, catalog), catalog);
      const [old, before] = [outcomeOn(live), promisedBy(live)];
      // Trouble stays on record while the next attempt is made, so that it shows as one and costs no writes.
      const isRetry =
        old?.inputs === catalog.inputs && (['Retrying', 'Waiting'].includes(old.state) || old.failedDigest === digest);
      const announced = isRetry
        ? undefined
        : record(catalog, signal, { state: 'Working', reason: 'Unpacking', message: `Unpacking ${digest}` });
      const unpacked = contents.get(catalog, signal);
      await Promise.allSettled([announced, unpacked]);
      await announced;
      const content = await unpacked;

      const { packages, bundles } = content;
      if (!before || before.digest === digest) return { digest, packages, bundles };
      note('Comparing with the last version');
      const openOld = async (): Promise<OpenSource> => ({
        source: sourceOf(await contents.get(before, signal)),
        close: async () => undefined,
      });
      const changes = await changesBetween({ from: before.digest, openOld, source: sourceOf(content) }, signal);
      return { digest, packages, bundles, changes };
    },

    async reportServing(
      { catalog, served }: { catalog: Pinned; served: Served },
      { signal }: StepContext,
    ): Promise<string> {
      const counts = `${count(served.packages, 'package')} and ${count(served.bundles, 'bundle')} are served`;
      const message = served.changes ? `${counts}; ${served.changes.summary}` : counts;
      await record(catalog, signal, {
        state: 'Ready',
        reason: 'Available',
        message,
        served: { ...served, image: catalog.image },
      });
      return baseUrl(url, catalog.name);
    },

    async withdrawClusterCatalog(seen: SeenCatalog, { signal }: StepContext): Promise<void> {
      const message =
        seen.wanted === 'Deleted' ? 'It is being deleted' : 'It is not served, as spec.availabilityMode asks';
      await record(seen, signal, { state: 'Ready', reason: 'Unavailable', message, served: undefined });
    },

    async reportClusterCatalogProblem(
      { seen, problem }: { seen: SeenCatalog; problem: ProblemFacts },
      { signal }: StepContext,
    ): Promise<void> {
      const failedDigest = problem.kind === 'blocked' ? seen.digest : undefined;
      await record(seen, signal, { ...outcomeOf(problem, seen.inputs), failedDigest });
    },
  });
}

function stillCurrent(live: ClusterCatalog | undefined, { name, inputs }: SeenCatalog): ClusterCatalog {
  if (!live || inputsOf(live) !== inputs) throw fault('Superseded', `ClusterCatalog ${name} has changed`);
  return live;
}

function sourceOf({ dir }: Content): Source {
  return { kind: 'path', name: join(dir, FILES.plain) };
}
