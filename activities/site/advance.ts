/** One round over a Site: look at every machine, write the orders that are due, and put it all into the status. */
import { configMaps, secrets, timestamp } from '../../api/kubernetes.js';
import { nodes, type KubeNode } from '../../api/node/objects.js';
import { provisionNodeSpec } from '../../api/node/index.js';
import { outcomeOf } from '../../api/outcome.js';
import { isProblem, type ProblemFacts } from '../../api/problem.js';
import { preparePxeBootSpec } from '../../api/pxe/index.js';
import { requestFor, type RunRequest } from '../../api/runs.js';
import {
  retryAnnotation,
  siteFinalizer,
  sites,
  type Machine,
  type MachineRow,
  type PartRow,
  type Round,
  type RoundEnd,
  type Site,
} from '../../api/site/index.js';
import { idOf, type NamespacedRef } from '../../api/targets.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { hashOf } from '../../clients/hash.js';
import { hasStatus, type Kube } from '../../clients/kubernetes/index.js';
import { keepBootConfigurations } from './boot.js';
import { checkSkew } from './checks.js';
import { catalogRows } from './content.js';
import { inSiteCluster, tenantControlPlaneRow } from './control-plane.js';
import { standingOf, type Setting, type Standing } from './machine.js';
import { currentSite, recordStatus, refOfSite, versionsOf } from './object.js';
import { listRecords, refOfPart, writeRecord, type StoredRecord } from './records.js';
import { admit, type Probe } from './rollout.js';
import { problemOfRows, rowOf } from './rows.js';

/** Boot configurations need no parent: their own watch runs those that are not among these. */
const mostBootChildren = 50;

export async function advance(kube: Kube, round: Round, probe: Probe, signal: AbortSignal): Promise<RoundEnd> {
  const { ref, tearingDown } = round.site;
  const site = await currentSite(kube, round.site);
  const wanted = new Map((tearingDown ? [] : (site.spec.machines ?? [])).map((machine) => [machine.name, machine]));
  const [records, cluster, controlPlane] = await Promise.all([
    listRecords(kube, ref),
    lookIntoCluster(kube, site, round, signal),
    tenantControlPlaneRow(kube, site),
  ]);
  const known = [...wanted.values(), ...[...records.values()].map(({ order }) => order.machine)];
  const setting = await settingOf(kube, site, round, known);
  const names = [...new Set([...wanted.keys(), ...records.keys()])];
  const boots = await keepBootConfigurations(
    kube,
    site,
    names.flatMap((name) => wanted.get(name) ?? records.get(name)?.order.machine ?? []),
  );

  const standings = new Map(
    names.map((name) => {
      const node = cluster.nodes && (cluster.nodes.get(name) ?? null);
      return [
        name,
        standingOf({ name, wanted: wanted.get(name), record: records.get(name), boot: boots.get(name), node }, setting),
      ];
    }),
  );
  // Without a control plane, a Site is its boot configurations.
  if (!site.spec.controlPlane) {
    for (const [name, boot] of boots)
      if (boot.state === 'Ready' && !records.has(name)) standings.set(name, { row: boot });
  }
  const halted = await admit(standings, site.spec.rollout, setting.id, probe);
  const written = await writeOrders(kube, site, standings, records);

  const following = new Set(round.following);
  const nodeRun = (part: string): RunRequest => requestFor(provisionNodeSpec, { site: ref, part });
  const start = [
    ...[...boots]
      .filter(([, { state }]) => state === 'Pending')
      .slice(0, mostBootChildren)
      .map(([part]) => requestFor(preparePxeBootSpec, refOfPart({ site: ref, part })))
      .filter(({ id }) => !following.has(id)),
    ...[...standings]
      .filter(([name, { active, write }]) => active && (write ? written.has(name) : !following.has(nodeRun(name).id)))
      .map(([name]) => nodeRun(name)),
  ];

  const before = new Map(site.status?.machines?.map((row) => [row.name, row]));
  const machines = [...standings]
    .filter(([name, { write }]) => !(write === null && written.has(name)))
    .map(([name, { row }]) => machineRow(name, row, before.get(name)));
  if (tearingDown && machines.length === 0) {
    await keepFinalizer(kube, ref, false);
    return { start: [], result: { state: 'Deleted' }, machines: 0 };
  }
  const ready = machines.filter(({ state }) => state === 'Ready').length;
  const behind = machines.filter((row) => row.behind).length;
  const rows = [controlPlane ?? site.status?.controlPlane ?? [], machines, cluster.catalogs].flat();
  const atWork = [...standings.values()].some(({ active, row }) => active && row.state === 'Working');
  const problem =
    cluster.problem ?? round.clusterProblem ?? (atWork ? undefined : problemOf(rows, { halted, round, standings }));
  const allWritten = [...standings].every(([name, { write }]) => write === undefined || written.has(name));
  const done =
    round.clusterDone &&
    allWritten &&
    !problem &&
    ready === machines.length &&
    cluster.catalogs.every(({ state }) => state === 'Ready');

  const { inputs } = round.site;
  const message = `${ready} of ${machines.length} machines are Ready`;
  const outcome = problem
    ? outcomeOf(problem, inputs)
    : ({ state: done ? 'Ready' : 'Working', reason: done ? 'SiteReady' : 'RollingOut', message, inputs } as const);
  // A check of a settled Site leaves its status alone until it has found something.
  const isCheck =
    !round.clusterDone &&
    !problem &&
    site.status?.outcome?.inputs === inputs &&
    ['Ready', 'Failed'].includes(site.status.outcome.state) &&
    start.length === 0;
  const status = {
    machines,
    catalogs: cluster.catalogs,
    ready: `${ready}/${machines.length}`,
    behind,
    ...(controlPlane && { controlPlane }),
  };
  if (!isCheck) await recordStatus(kube, round.site, outcome, { rows: status, known: site });
  const result = done
    ? ({ state: 'Ready', machines: ready, behind, catalogs: cluster.catalogs.length } as const)
    : undefined;
  return { start, problem, result, machines: machines.length };
}

/** A failure ends the run only when nothing else can move. Until then the Site tells what it waits for. */
function problemOf(
  rows: PartRow[],
  { halted, round, standings }: { halted: boolean; round: Round; standings: Map<string, Standing> },
): ProblemFacts | undefined {
  const inState = (...states: string[]): PartRow[] => rows.filter(({ state }) => states.includes(state));
  const stalled = problemOfRows(inState('Waiting', 'Retrying'));
  const open = [...standings.values()].some(({ active }) => active);
  const failed = round.clusterDone && !open ? problemOfRows(inState('Failed')) : undefined;
  return halted ? (failed ?? stalled) : (stalled ?? failed);
}

async function settingOf(
  kube: Kube,
  site: Site,
  { version: controlPlaneVersion, site: { ref, tearingDown } }: Round,
  machines: Machine[],
): Promise<Setting> {
  const { hosts, controlPlane: { kubeconfigSecret, tenantControlPlane, dialAddress } = {}, rollout } = site.spec;
  const versions = await versionsOf(
    kube,
    secrets,
    ref.namespace,
    machines.map(({ ssh }) => ssh.secret),
  );
  // A distribution's suffix, as in v1.34.3+k3s1, names no release of kubeadm.
  const kubernetesVersion =
    controlPlaneVersion && (site.spec.kubernetesVersion ?? controlPlaneVersion.replace(/[-+].*/, ''));
  if (kubernetesVersion) checkSkew(kubernetesVersion, controlPlaneVersion);
  const retry = site.metadata.annotations?.[retryAnnotation];
  return {
    id: idOf('site', refOfSite(site)),
    prune: rollout.prune || tearingDown,
    basis: kubernetesVersion
      ? { hosts, kubernetesVersion, controlPlane: { kubeconfigSecret, tenantControlPlane, dialAddress } }
      : undefined,
    attemptOf: (machine) =>
      hashOf(
        [machine, hosts, site.spec.kubernetesVersion, kubeconfigSecret, retry, versions.get(machine.ssh.secret)],
        8,
      ),
    now: new Date(),
  };
}

interface ClusterView {
  nodes?: Map<string, KubeNode>;
  catalogs: PartRow[];
  problem?: ProblemFacts;
}

async function lookIntoCluster(
  kube: Kube,
  site: Site,
  { version, clusterDone }: Round,
  signal: AbortSignal,
): Promise<ClusterView> {
  if (version === undefined) return { catalogs: await catalogRows(undefined, site, false) };
  try {
    return await inSiteCluster(kube, site, signal, async (cluster) => {
      const [listed, catalogs] = await Promise.all([cluster.list(nodes), catalogRows(cluster, site, clusterDone)]);
      return { nodes: new Map(listed.map((node) => [node.metadata.name, node])), catalogs };
    });
  } catch (error) {
    if (!isProblem(error)) throw error;
    return { catalogs: await catalogRows(undefined, site, false), problem: error.facts };
  }
}

/** The names of the records that were written. One that its run has changed meanwhile is left to the next round. */
async function writeOrders(
  kube: Kube,
  site: Site,
  standings: Map<string, Standing>,
  records: Map<string, StoredRecord>,
): Promise<Set<string>> {
  const written = new Set<string>();
  await forEachAtOnce(standings, 8, async ([name, { write }]) => {
    if (write === undefined) return;
    const part = { site: refOfSite(site), part: name };
    try {
      await (write
        ? writeRecord(kube, site, part, write, records.get(name))
        : kube.delete(configMaps, refOfPart(part)));
      written.add(name);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
    }
  });
  return written;
}

function machineRow(name: string, given: Standing['row'], old: MachineRow | undefined): MachineRow {
  // What was known stands until the cluster has been asked again.
  if (given.reason === 'NodeUnknown' && old?.reason?.startsWith('Node')) return old;
  const { version, behind, offeredHostKey } = given;
  const since = old?.state === given.state && old.since ? old.since : timestamp();
  return { ...rowOf(name, { ...given, since }), version, behind, offeredHostKey };
}

export async function keepFinalizer(kube: Kube, ref: NamespacedRef, wanted: boolean): Promise<void> {
  await kube.update(sites, ref, ({ metadata: { finalizers = [] } }) => {
    if (finalizers.includes(siteFinalizer) === wanted) return undefined;
    return {
      metadata: {
        finalizers: wanted ? [...finalizers, siteFinalizer] : finalizers.filter((each) => each !== siteFinalizer),
      },
    };
  });
}
