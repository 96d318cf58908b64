/** Reads all that the planner and the Site's status are made of. It writes nothing. */
import { configMaps, secrets } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { isProblem, type ProblemFacts } from '../../api/problem.js';
import type { PartRow, Site } from '../../api/site/index.js';
import type { SiteMachine } from '../../api/site/machine.js';
import { configMapsIn, everyHostsIn, loginSecretsOf, machinesOf, secretsIn } from '../../api/site/pools.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { readFounding } from '../control-plane/keys.js';
import { bareVersion } from '../host/kube-node.js';
import { bootStates } from './boot.js';
import { catalogRows } from './content.js';
import { boundCluster, tenantControlPlaneRow, withClusterOf } from './control-plane.js';
import { listMachines } from './machine/record.js';
import { machineFrom, unreadable } from './migration.js';
import { refOfPart, selectorOf } from './names.js';
import { refOfSite, versionsOf } from './object.js';
import { skewOf, skewOfUpgrade } from './plan/versions.js';
import type { SiteView } from './plan/view.js';

export interface Survey extends SiteView {
  controlPlane?: PartRow;
  catalogs: PartRow[];
  /** Why the cluster could not be asked, or cannot take the Site's version. */
  problem?: ProblemFacts;
  /** Some of `machines` are still ConfigMaps. */
  needsMigration: boolean;
}

export interface SurveyOptions extends Pick<SiteView, 'hold'> {
  signal: AbortSignal;
  /** The CatalogSources are those of the Site's present spec. */
  catalogsWritten: boolean;
}

export async function survey(kube: Kube, site: Site, options: SurveyOptions): Promise<Survey> {
  const [records, controlPlane] = await Promise.all([readRecords(kube, site), tenantControlPlaneRow(kube, site)]);
  const entries = [...machinesOf(site.spec), ...records.machines.map(({ spec }) => spec.machine)];
  const hosts = everyHostsIn(site.spec);
  const secretNames = [...entries.flatMap(loginSecretsOf), ...hosts.flatMap(secretsIn)];
  const { namespace } = refOfSite(site);
  const [cluster, boots, ofSecrets, ofMaps] = await Promise.all([
    lookIntoCluster(kube, site, records.machines, options),
    bootStates(kube, site),
    versionsOf(kube, secrets, namespace, secretNames),
    versionsOf(kube, configMaps, namespace, hosts.flatMap(configMapsIn)),
  ]);
  const hold = options.hold ?? (cluster.problem && 'Checks');
  const references = { secrets: ofSecrets, configMaps: ofMaps };
  return { site, ...records, ...cluster, ...references, controlPlane, boots, hold, now: new Date().toISOString() };
}

async function readRecords(
  kube: Kube,
  site: Site,
): Promise<Pick<Survey, 'machines' | 'unreadable' | 'needsMigration'>> {
  const ref = refOfSite(site);
  // In this order, so that a record that is migrated meanwhile is in one list at least.
  const old = await kube.list(configMaps, selectorOf(ref));
  const machines = new Map((await listMachines(kube, ref)).map((machine) => [machine.metadata.name, machine]));
  const found = { unreadable: new Map<string, string>(), needsMigration: false };
  for (const configMap of old) {
    const { name } = configMap.metadata;
    const machine = machineFrom(site, configMap);
    if (machine) {
      found.needsMigration = true;
      if (!machines.get(name)?.status) machines.set(name, machine);
      continue;
    }
    const known = [...(site.spec.machines ?? []), ...(site.status?.machines ?? [])];
    const entry = known.find((each) => refOfPart({ site: ref, part: each.name }).name === name);
    found.unreadable.set(entry?.name ?? name, unreadable(configMap));
  }
  return { machines: [...machines.values()], ...found };
}

async function lookIntoCluster(
  kube: Kube,
  site: Site,
  machines: SiteMachine[],
  { signal, hold, catalogsWritten }: SurveyOptions,
): Promise<Pick<Survey, 'cluster' | 'isUnfounded' | 'builtVersion' | 'catalogs' | 'problem'>> {
  const { controlPlane, kubernetesVersion: asked } = site.spec;
  const unseen = { catalogs: await catalogRows(undefined, site, false) };
  if (!controlPlane || (hold && machines.length === 0)) return unseen;
  const founding = controlPlane.kubeadm && (await readFounding(kube, refOfSite(site)));
  const builtVersion = founding?.cluster || founding?.backup ? founding.version : undefined;
  if (founding && !founding.cluster) return { ...unseen, builtVersion, isUnfounded: true };
  try {
    const way = { controlPlane, cluster: boundCluster(machines) };
    return await withClusterOf(kube, refOfSite(site), way, signal, async (cluster, id) => {
      const [listed, catalogs, { gitVersion }] = await Promise.all([
        cluster.list(nodes),
        catalogRows(cluster, site, catalogsWritten),
        cluster.request<{ gitVersion: string }>({ action: "read the control plane's version", path: '/version' }),
      ]);
      const kubernetesVersion = asked ?? `v${bareVersion(gitVersion)}`;
      const byName = new Map(listed.map((node) => [node.metadata.name, node]));
      return {
        cluster: { id, kubernetesVersion, nodes: byName },
        catalogs,
        builtVersion,
        problem: builtVersion
          ? skewOfUpgrade(kubernetesVersion, builtVersion, machines)
          : skewOf(kubernetesVersion, gitVersion),
      };
    });
  } catch (error) {
    if (!isProblem(error)) throw error;
    return { ...unseen, problem: error.facts };
  }
}
