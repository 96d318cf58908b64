/** A chart's release: installed, upgraded, repaired and removed. */
import { keyOf, secrets, type KubeObject, type Manifest } from '../../api/kubernetes.js';
import { blocked, isProblem, waiting } from '../../api/problem.js';
import type { HelmChart } from '../../api/site/addons.js';
import type { NamespacedRef } from '../../api/targets.js';
import { hashOf } from '../../clients/hash.js';
import {
  helmVersion,
  listRevisions,
  readRevision,
  renderRelease,
  uninstallRelease,
  upgradeRelease,
  writeRevision,
  type ChartInput,
  type ReleaseTarget,
  type Revision,
} from '../../clients/helm/index.js';
import { parseManifests, type LocatedManifest } from '../../clients/kubernetes/index.js';
import { toYaml } from '../../clients/yaml.js';
import { sparingCrds } from './chart-crds.js';
import { helmProblem } from './helm-problems.js';
import { allowsPruning } from './inventory.js';
import { labelOfObject, type ObjectResult } from './objects.js';
import { belongsTo, hookEventsOf, notTheReleases, ownerAnnotations, refuseStrangers } from './ownership.js';
import type { Applied, Pass } from './pass.js';
import { runsOnce } from './readiness.js';

/** On each revision. Helm copies them to later ones, so `revision` tells those that slipway made itself. */
const marks = {
  site: 'slipway.dev/made-for',
  inputs: 'slipway.dev/inputs',
  attempt: 'slipway.dev/attempt',
  revision: 'slipway.dev/revision',
};

const keepAnnotation = 'helm.sh/resource-policy';
/** Beside that one, where slipway has set it. */
const keptAnnotation = 'slipway.dev/kept';
/** How long somebody else's helm command may have a release before it is taken for dead. */
const othersTurnMs = 15 * 60_000;

export interface WantedRelease {
  ref: NamespacedRef;
  helm: HelmChart;
  secretValues: object;
  prune: boolean;
}

export async function applyRelease(pass: Pass, wanted: WantedRelease): Promise<Applied> {
  const { ref, helm, secretValues } = wanted;
  const values = [secretValues, helm.values ?? {}];
  const inputs = hashOf([helm.repo, helm.chart, helm.version, values], 32);
  const revisions = await listRevisions(pass.cluster, ref);
  const [last] = revisions;
  if (last && !isSites(pass, last))
    throw blocked('ReleaseNotOurs', `The Helm release ${keyOf(ref)} exists, and this Site did not make it`, {
      fix: 'Choose another release name, or uninstall that one and run `slipway sync`.',
    });
  if (last && isOwnRevision(last) && last.labels[marks.inputs] === inputs) {
    if (last.status === 'deployed') return repair(pass, ref, last);
    if (last.status === 'failed' && last.labels[marks.attempt] === pass.attempt) await refuseRetry(pass, wanted, last);
  }
  if (last) awaitOthers(ref, last);

  const isUpgrade =
    !last?.status.startsWith('uninstall') &&
    revisions.some(({ status }) => ['deployed', 'superseded'].includes(status));
  const change = `${isUpgrade ? 'upgrade' : 'install'} release ${keyOf(ref)}: ${[helm.chart, helm.version ?? []].flat().join(' ')}`;
  const chart = async (): Promise<ChartInput> => {
    await helmVersion(pass.signal);
    return { ...(await pass.downloads.chart(helm, pass.signal)), values };
  };
  const old = isUpgrade ? await objectsOf(pass, revisions) : new Map<string, LocatedManifest>();
  if (pass.dryRun) return { changes: [change, ...(await preview(pass, wanted, chart, old))], objects: [] };

  const input = isUpgrade ? await chart() : await sparingCrds(pass, ref, await chart());
  const next = await render(pass, wanted, input, isUpgrade).catch((error: unknown) => {
    // The chart may need kinds that its own install brings. Whatever else is wrong, that says too.
    if (isUpgrade || !isProblem(error) || isProblem(error, 'ObjectNotOurs')) throw error;
  });
  if (next) await keepLeaving(pass, wanted, old, next);
  await clearWay(pass, revisions, isUpgrade);
  const { succeeded, stderr } = await upgradeRelease(targetOf(pass, ref), input, {
    [marks.site]: hashOf(pass.ref),
    [marks.inputs]: inputs,
    [marks.attempt]: pass.attempt,
    [marks.revision]: String(last && isUpgrade ? last.number + 1 : 1),
  });
  pass.objects.forgetKinds();
  if (!succeeded) throw helmProblem(ref, stderr, helm.valuesSecret !== undefined);
  const [made] = await listRevisions(pass.cluster, ref);
  return { changes: [change], objects: made ? (await repair(pass, ref, made)).objects : [] };
}

/** Uninstalls it, if it is the Site's, but for the objects that may not be pruned. */
export async function removeRelease(pass: Pass, ref: NamespacedRef): Promise<string[]> {
  const revisions = await listRevisions(pass.cluster, ref);
  const [last] = revisions;
  if (!last || !isSites(pass, last)) return [];
  awaitOthers(ref, last);
  const doomed: Manifest[] = [];
  for (const [key, { manifest }] of await objectsOf(pass, revisions)) {
    const live = (await pass.objects.find(manifest, ref.namespace))?.live;
    if (live && mayGo(pass, ref, key, live)) doomed.push({ ...manifest, metadata: placed(manifest, live) });
  }
  const record = await readRevision(pass.cluster, last);
  const hooks = (record.hooks ?? []).map(({ manifest }) => manifest).join('\n---\n');
  await refuseStrangers(pass, ref, 'delete', await keyed(pass, hooks, ref.namespace));
  if (!pass.dryRun) {
    await helmVersion(pass.signal);
    // Helm deletes all that the last revision lists.
    await writeRevision(pass.cluster, last, { ...record, manifest: doomed.map(toYaml).join('---\n') });
    const { succeeded, stderr } = await uninstallRelease(targetOf(pass, ref));
    if (!succeeded) throw helmProblem(ref, stderr, true);
  }
  return [`uninstall release ${keyOf(ref)}`, ...doomed.map((each) => `prune ${labelOfObject(each)}`)];
}

const isSites = ({ ref }: Pass, { labels }: Revision): boolean => labels[marks.site] === hashOf(ref);
const isOwnRevision = ({ labels, number }: Revision): boolean => labels[marks.revision] === String(number);
const isPending = ({ status }: Revision): boolean => status.startsWith('pending-');
const targetOf = ({ context, signal }: Pass, ref: NamespacedRef): ReleaseTarget => ({ context, signal, ...ref });
const placed = ({ metadata }: Manifest, live: KubeObject): Manifest['metadata'] => ({
  ...metadata,
  namespace: live.metadata.namespace,
});

function mayGo({ wanted }: Pass, ref: NamespacedRef, key: string, live: KubeObject): boolean {
  const isKept = live.metadata.annotations?.[keepAnnotation] === 'keep';
  return belongsTo(ref, live) && allowsPruning(live) && !isKept && !wanted.has(key);
}

/** Another attempt would run the chart's hooks again, and fail in the same way. */
async function refuseRetry({ cluster }: Pass, { ref, helm }: WantedRelease, last: Revision): Promise<void> {
  const { description = '' } = (await readRevision(cluster, last)).info;
  const problem = helmProblem(ref, description, helm.valuesSecret !== undefined);
  if (problem.facts.kind === 'blocked') throw problem;
}

function awaitOthers(ref: NamespacedRef, last: Revision): void {
  if (!isPending(last) || isOwnRevision(last) || Date.now() - Date.parse(last.secret.creationTimestamp) > othersTurnMs)
    return;
  throw waiting('ReleaseBusy', `Somebody's helm command has the release ${keyOf(ref)} in ${last.status}`, {
    fix: 'It is carried on when that ends, or 15 minutes after it began.',
  });
}

/** Helm refuses a release that a kill left pending. One that never ran is installed anew, so that its install hooks run. */
async function clearWay({ cluster }: Pass, revisions: Revision[], isUpgrade: boolean): Promise<void> {
  const [last] = revisions;
  if (!isUpgrade) {
    for (const { secret } of revisions.toReversed()) await cluster.delete(secrets, secret, { uid: secret.uid });
  } else if (last && isPending(last)) {
    const record = await readRevision(cluster, last);
    const info = { ...record.info, status: 'failed', description: 'Interrupted: helm timed out or was killed' };
    await writeRevision(cluster, last, { ...record, info });
  }
}

/** Of the deployed revision, and of each that has failed since. */
async function objectsOf(pass: Pass, revisions: Revision[]): Promise<Map<string, LocatedManifest>> {
  const deployed = revisions.findIndex(({ status }) => ['deployed', 'superseded'].includes(status));
  const objects = new Map<string, LocatedManifest>();
  for (const revision of revisions.slice(0, deployed < 0 ? undefined : deployed + 1).toReversed()) {
    const { manifest = '' } = await readRevision(pass.cluster, revision);
    for (const [key, each] of await keyed(pass, manifest, revision.secret.namespace ?? '')) objects.set(key, each);
  }
  return objects;
}

async function keyed(pass: Pass, text: string, namespace: string): Promise<Map<string, LocatedManifest>> {
  let manifests: LocatedManifest[];
  try {
    manifests = parseManifests(Buffer.from(text), 'the release');
  } catch (error) {
    // The rest of a parser's complaint may quote a value.
    const place = /line \d+|:\d+/.exec(String(error))?.[0].replace(':', 'line ') ?? 'some line';
    throw blocked('InvalidChart', `What the chart renders is not a valid manifest at ${place}`, {
      fix: 'See `helm template` with the same values.',
    });
  }
  const keys = await Promise.all(manifests.map(({ manifest }) => pass.objects.keyOf(manifest, namespace)));
  return new Map(manifests.map((each, index) => [keys[index] ?? '', each]));
}

/** The objects that the release is to have, without its hooks. Throws if any of them is somebody else's. */
async function render(
  pass: Pass,
  { ref, helm }: WantedRelease,
  chart: ChartInput,
  isUpgrade: boolean,
): Promise<Map<string, LocatedManifest>> {
  const { succeeded, stdout, stderr } = await renderRelease(targetOf(pass, ref), chart, isUpgrade);
  if (!succeeded) throw helmProblem(ref, stderr, helm.valuesSecret !== undefined);
  const all = await keyed(pass, stdout, ref.namespace);
  await refuseStrangers(pass, ref, isUpgrade ? 'upgrade' : 'install', all);
  return new Map([...all].filter(([, { manifest }]) => hookEventsOf(manifest) === undefined));
}

/** An upgrade deletes what has left the chart, unless it is marked. Returns the labels of what is left to that. */
async function keepLeaving(
  pass: Pass,
  { ref, prune }: WantedRelease,
  old: Map<string, LocatedManifest>,
  next: Map<string, LocatedManifest>,
): Promise<string[]> {
  const doomed: string[] = [];
  for (const [key, { manifest }] of new Map([...old, ...next])) {
    const found = old.has(key) && next.has(key) ? undefined : await pass.objects.find(manifest, ref.namespace);
    if (!found) continue;
    const { kind, live } = found;
    const mark = async (keep: string | null): Promise<void> => {
      const annotations = { [keepAnnotation]: keep, [keptAnnotation]: keep };
      if (!pass.dryRun) await pass.cluster.patch(kind, live.metadata, { metadata: { annotations } });
    };
    if (next.has(key)) {
      if (live.metadata.annotations?.[keptAnnotation]) await mark(null);
    } else if (prune && mayGo(pass, ref, key, live)) doomed.push(labelOfObject(live));
    else if (live.metadata.annotations?.[keepAnnotation] !== 'keep') await mark('keep');
  }
  return doomed;
}

async function preview(
  pass: Pass,
  wanted: WantedRelease,
  chart: () => Promise<ChartInput>,
  old: Map<string, LocatedManifest>,
): Promise<string[]> {
  try {
    const next = await render(pass, wanted, await chart(), old.size > 0);
    const changes = [...next].flatMap(([key, { manifest }]) => {
      if (!old.has(key)) return `create ${labelOfObject(manifest)}`;
      return hashOf(old.get(key)?.manifest) === hashOf(manifest) ? [] : `change ${labelOfObject(manifest)}`;
    });
    return [...changes, ...(await keepLeaving(pass, wanted, old, next)).map((label) => `prune ${label}`)];
  } catch (error) {
    if (!isProblem(error) || error.facts.kind === 'blocked') throw error;
    return [`its objects cannot be listed yet: ${error.facts.message}`];
  }
}

/** Puts back what has drifted from a revision, in helm's name and without a new revision. */
async function repair(pass: Pass, ref: NamespacedRef, revision: Revision): Promise<Applied> {
  const all = await objectsOf(pass, [revision]);
  // What another entry names too is that entry's.
  const manifests = [...all].flatMap(([key, each]) => (pass.wanted.has(key) ? [] : each));
  const objects = await pass.objects.apply(manifests, {
    manager: 'helm',
    namespace: ref.namespace,
    dryRun: pass.dryRun,
    prepare(manifest, live) {
      if (!live && runsOnce(manifest)) return undefined;
      if (live && !belongsTo(ref, live)) throw notTheReleases(ref, live);
      const labels = { ...manifest.metadata.labels, 'app.kubernetes.io/managed-by': 'Helm' };
      const annotations = { ...manifest.metadata.annotations, ...ownerAnnotations(ref) };
      return { manifest: { ...manifest, metadata: { ...manifest.metadata, labels, annotations } }, isNew: false };
    },
  });
  return { changes: [], objects: objects.map(withoutQuotes) };
}

/** The API server's complaint may quote a value. */
function withoutQuotes({ problem, ...result }: ObjectResult): ObjectResult {
  return { ...result, problem: problem && { ...problem, message: `It cannot be repaired (${problem.reason})` } };
}
