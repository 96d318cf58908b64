import { configMaps, refOf } from '../../api/kubernetes.js';
import { outcomeOf } from '../../api/outcome.js';
import { fault, isProblem, type ProblemFacts } from '../../api/problem.js';
import { serverBootConfigurations } from '../../api/pxe/index.js';
import type { RunRequest } from '../../api/runs.js';
import { sites, type Round, type RoundEnd, type SeenSite } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { Kube, type LocatedManifest } from '../../clients/kubernetes/index.js';
import { scanHostKey } from '../../clients/ssh/connect.js';
import type { CatalogDependencies } from '../catalog/index.js';
import { asActivities, type StepContext } from '../steps.js';
import { accessOf } from '../tenant/access.js';
import { advance, keepFinalizer } from './advance.js';
import { listBootConfigurations } from './boot.js';
import { checkSite } from './checks.js';
import { applyAll, readSiteManifests, writeCatalogs } from './content.js';
import { asPart, describeCluster, inSiteCluster } from './control-plane.js';
import { loginOf } from './machine-source.js';
import { currentSite, isTearingDown, readVersions, recordHeadline, recordStatus, seenSite } from './object.js';
import { selectorOf } from './records.js';
import type { Probe } from './rollout.js';

export { siteTenantSource } from './control-plane.js';
export { siteMachineSource } from './machine-source.js';

export interface SiteDependencies {
  kube: Kube;
  /** The namespaces that the worker may see. Empty: all. */
  namespaces: string[];
  /** Installed in a Site's cluster that has catalogs and lacks them. */
  catalogCrds: LocatedManifest[];
  /** Asks a host for its key. Default: over SSH. */
  scan?: typeof scanHostKey;
}

export type SiteActivities = ReturnType<typeof createSiteActivities>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- the type is that of the steps below
export function createSiteActivities({
  kube: management,
  namespaces,
  catalogCrds,
  scan = scanHostKey,
}: SiteDependencies) {
  function probeOf(kube: Kube, namespace: string, signal: AbortSignal): Probe {
    return async ({ order, facts }) => {
      const login = await loginOf(kube, namespace, order.machine, facts.hostKey);
      const key = await scan({ ...login, timeoutMs: 4000 }, signal, login.hostKeys).catch((error: unknown) => {
        if (!isProblem(error)) throw error;
        return undefined;
      });
      // A first key that the Secret does not trust is for the machine's run to refuse: it has no record to approve yet.
      return key === undefined
        ? undefined
        : { key, trusted: !facts.outcome || login.hostKeys.length === 0 || login.hostKeys.includes(key) };
    };
  }

  return asActivities({
    async readSite(ref: NamespacedRef, { signal }: StepContext): Promise<SeenSite | undefined> {
      const kube = management.within(signal);
      const site = await kube.get(sites, ref);
      if (!site || (site.metadata.deletionTimestamp && !isTearingDown(site))) return undefined;
      await recordHeadline(kube, site);
      return seenSite(site, await readVersions(kube, site));
    },

    async checkSite(seen: SeenSite, { signal }: StepContext): Promise<void> {
      const kube = management.within(signal);
      const site = await currentSite(kube, seen);
      await keepFinalizer(kube, seen.ref, site.spec.deletionPolicy === 'Delete');
      await checkSite(kube, site, namespaces);
    },

    async applySiteManifests(seen: SeenSite, { signal }: StepContext): Promise<void> {
      const kube = management.within(signal);
      const site = await currentSite(kube, seen);
      await inSiteCluster(kube, site, signal, async (cluster) =>
        applyAll(cluster, await readSiteManifests(kube, site)),
      );
    },

    async writeSiteCatalogs(seen: SeenSite, { signal }: StepContext): Promise<RunRequest[]> {
      const kube = management.within(signal);
      const site = await currentSite(kube, seen);
      return inSiteCluster(kube, site, signal, (cluster) => writeCatalogs(cluster, site, catalogCrds));
    },

    advanceSite(round: Round, { signal }: StepContext): Promise<RoundEnd> {
      const kube = management.within(signal);
      return advance(kube, round, probeOf(kube, round.site.ref.namespace, signal), signal);
    },

    /** What a garbage collector would do. The machines go on running. */
    async forgetSite(ref: NamespacedRef, { signal }: StepContext): Promise<void> {
      const kube = management.within(signal);
      const made = [
        ...(await listBootConfigurations(kube, ref)).map((object) => ({ kind: serverBootConfigurations, object })),
        ...(await kube.list(configMaps, { ...selectorOf(ref), metadataOnly: true })).map((object) => ({
          kind: configMaps,
          object,
        })),
      ];
      const site = await kube.get(sites, ref);
      if (site && !site.metadata.deletionTimestamp) throw fault('Superseded', 'The Site has been made anew');
      await forEachAtOnce(made, 8, ({ kind, object }) =>
        kube.delete(kind, refOf(object), { uid: object.metadata.uid }),
      );
    },

    reportSiteProblem(
      { seen, problem }: { seen: SeenSite; problem: ProblemFacts },
      { signal }: StepContext,
    ): Promise<void> {
      return recordStatus(management.within(signal), seen, outcomeOf(problem, seen.inputs));
    },
  });
}

/** The catalog lifecycle's way into a Site's cluster. Its idle connections close by themselves. */
export function inClusterOfSite(management: Kube): CatalogDependencies['clusterOf'] {
  return async (target, signal) => {
    const kube = management.within(signal);
    const { site: ref } = asPart(target);
    const site = await kube.get(sites, ref);
    return Kube.of(accessOf(await describeCluster(kube, ref, site?.spec.controlPlane)).context).within(signal);
  };
}
