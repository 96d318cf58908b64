/** One pass over a Site's `manifests`: read them all, apply each in its turn, and prune. A dry run takes the same path. */
import { keyOf, namespaceKind } from '../../api/kubernetes.js';
import { blocked, type ProblemFacts } from '../../api/problem.js';
import { addonName, releaseNameOf, type Addon } from '../../api/site/addons.js';
import type { PartRow } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import { masked } from './helm-problems.js';
import { helmRelease, Inventory } from './inventory.js';
import { labelOfObject, Objects, problemOf, stageOf, type ObjectId } from './objects.js';
import type { AddonSite, Applied, Pass } from './pass.js';
import { applyPlain, pruneObject, siteManager } from './plain.js';
import { applyRelease, removeRelease } from './release.js';
import { rowOfEntry, rowOfProblem } from './rows.js';
import { checkAddons, readConfigMap, readSecretValues, readUrl } from './sources.js';

export { Downloads, type DownloadOptions } from './downloads.js';
export type { AddonSite } from './pass.js';
export { siteManager } from './plain.js';
export { checkAddons, readConfigMap } from './sources.js';

export interface AddonsResult {
  /** One for each entry, and for each that has left the list and is not pruned yet. */
  rows: PartRow[];
  /** What was done, or would be in a dry run, each after its entry's name. */
  changes: string[];
}

interface Entry {
  addon: Addon;
  name: string;
  namespace: string;
  /** By key. */
  manifests: Map<string, LocatedManifest>;
  secretValues: object;
  /** Why it could not be read. */
  problem?: ProblemFacts;
}

export async function applyAddons(site: AddonSite, addons: Addon[]): Promise<AddonsResult> {
  checkAddons(addons);
  const inventory = await Inventory.read(site.cluster, site.ref);
  const pass: Pass = { ...site, inventory, objects: new Objects(site.cluster), wanted: new Set() };
  const entries: Entry[] = [];
  for (const addon of addons) entries.push(await readEntry(pass, addon));
  await takeStock(pass, entries);

  const result: AddonsResult = { rows: [], changes: [] };
  const applied = new Set<string>();
  let holder: string | undefined;
  for (const entry of entries) {
    const { addon, name, secretValues } = entry;
    if (holder) {
      result.rows.push({ name, state: 'Pending', reason: 'Queued', message: `It waits for ${holder}` });
      continue;
    }
    const done = await applyEntry(pass, entry);
    if (!pass.dryRun) await inventory.save();
    if (!done.problem && done.objects.every(({ problem }) => !problem || pass.dryRun)) applied.add(name);
    const row = rowOfEntry(name, done, addon.wait);
    result.rows.push({ ...row, message: masked(row.message, secretValues) });
    result.changes.push(...changesOf(pass, done).map((change) => `${name}: ${masked(change, secretValues)}`));
    if (addon.wait && row.state !== 'Ready' && !pass.dryRun) holder = name;
  }
  await prune(pass, entries, applied, result);
  return result;
}

async function readEntry(pass: Pass, addon: Addon): Promise<Entry> {
  const { management, ref, cluster, downloads, signal } = pass;
  const { configMap, helm, namespace = cluster.namespace } = addon;
  const entry: Entry = { addon, name: addonName(addon), namespace, manifests: new Map(), secretValues: {} };
  try {
    if (helm) return { ...entry, secretValues: await readSecretValues(management, ref.namespace, helm) };
    const manifests = await (configMap
      ? readConfigMap(management, { ...ref, name: configMap })
      : readUrl(downloads, addon, signal));
    // A failed export leaves an empty file, which must not take a network plugin away.
    if (addon.prune && manifests.length === 0)
      throw blocked('InvalidFile', 'It holds no object, so all of it would be pruned', {
        fix: 'Check the file. To remove all that it had, take the entry out of the list.',
      });
    for (const each of manifests) entry.manifests.set(await pass.objects.keyOf(each.manifest, namespace), each);
    return entry;
  } catch (error) {
    return { ...entry, problem: problemOf(error) };
  }
}

/** Notes what is wanted, and what may have to be pruned one day, before any of it is made. */
async function takeStock(pass: Pass, entries: Entry[]): Promise<void> {
  const { prunable, ran } = pass.inventory;
  const note = ({ name, addon }: Entry, key: string, id: ObjectId, namespace: string): void => {
    pass.wanted.add(key);
    if (addon.prune)
      prunable[key] = [name, id.apiVersion, id.kind, id.metadata.namespace ?? namespace, id.metadata.name];
    else delete prunable[key];
  };
  for (const [key, [name]] of Object.entries(prunable))
    if (entries.some((entry) => entry.name === name && !entry.addon.prune)) delete prunable[key];

  const latest = new Map<string, LocatedManifest>();
  for (const entry of entries) {
    const { addon, namespace, manifests } = entry;
    const name = addon.helm && releaseNameOf(addon.helm);
    if (name)
      note(entry, `helm ${namespace}/${name}`, { apiVersion: helmRelease, kind: '', metadata: { name } }, namespace);
    for (const [key, each] of manifests) {
      note(entry, key, each.manifest, namespace);
      const metadata = { ...each.manifest.metadata, namespace: each.manifest.metadata.namespace ?? namespace };
      latest.set(key, { ...each, manifest: { ...each.manifest, metadata } });
    }
  }
  // Of two manifests for one object the later counts in both entries, or they would undo each other at each check.
  for (const { manifests } of entries) for (const [key, each] of manifests) manifests.set(key, latest.get(key) ?? each);

  const labels = new Set([...latest.values()].map(({ manifest }) => labelOfObject(manifest)));
  if (entries.every(({ problem }) => !problem))
    for (const label of Object.keys(ran)) if (!labels.has(label)) delete ran[label];
  if (!pass.dryRun) await pass.inventory.save();
}

async function applyEntry(pass: Pass, entry: Entry): Promise<Applied> {
  const { addon, namespace, manifests, secretValues, problem } = entry;
  if (problem) return { changes: [], objects: [], problem };
  try {
    const made =
      addon.namespace && !manifests.has(`/Namespace//${namespace}`) ? await makeNamespace(pass, namespace) : [];
    const { helm, prune = false } = addon;
    const { changes, objects } = await (helm
      ? applyRelease(pass, { ref: { namespace, name: releaseNameOf(helm) }, helm, secretValues, prune })
      : applyPlain(pass, [...manifests.values()], namespace));
    return { changes: [...made, ...changes], objects };
  } catch (error) {
    return { changes: [], objects: [], problem: problemOf(error) };
  }
}

async function makeNamespace({ cluster, dryRun }: Pass, name: string): Promise<string[]> {
  if (await cluster.get(namespaceKind, { name })) return [];
  const manifest = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  if (!dryRun) await cluster.create(namespaceKind, manifest, { manager: siteManager });
  return [`create Namespace ${name}`];
}

function changesOf({ dryRun }: Pass, { changes, objects }: Applied): string[] {
  const ofObjects = objects.flatMap(({ change, manifest, problem }) => {
    if (dryRun && problem?.reason === 'KindNotServed')
      return `create ${manifest.kind} ${manifest.metadata.name}, once its kind is served`;
    return change ? `${change} ${labelOfObject(manifest)}` : [];
  });
  return [...changes, ...ofObjects];
}

/** What has left goes only once that which may replace it is in: all of its entry, or of the list if the entry has left. */
async function prune(pass: Pass, entries: Entry[], applied: Set<string>, result: AddonsResult): Promise<void> {
  const { prunable } = pass.inventory;
  // Only now may it be known that a new kind has no namespace, which changes its objects' keys.
  for (const { manifests, namespace } of entries)
    for (const { manifest } of manifests.values()) pass.wanted.add(await pass.objects.keyOf(manifest, namespace));
  const leaving = Object.entries(prunable)
    .filter(([key]) => !pass.wanted.has(key))
    .map(([key, [entry, apiVersion, kind, namespace, name]]) => ({
      key,
      entry,
      id: { apiVersion, kind, metadata: { namespace, name } },
    }))
    .toSorted((a, b) => stageOf(b.id) - stageOf(a.id));
  const show = (row: PartRow): void => {
    const index = result.rows.findIndex(({ name }) => name === row.name);
    if (index < 0) result.rows.push(row);
    else if (result.rows[index]?.state === 'Ready' && row.state !== 'Pending') result.rows[index] = row;
  };

  for (const { key, entry, id } of leaving) {
    const hasLeft = !entries.some(({ name }) => name === entry);
    const awaited = entries.find(({ name, problem }) => problem ?? ((hasLeft || name === entry) && !applied.has(name)));
    if (awaited) {
      show({
        name: entry,
        state: 'Pending',
        reason: 'Queued',
        message: `It is pruned once ${awaited.name} is applied`,
      });
      continue;
    }
    try {
      const changes = await remove(pass, id);
      result.changes.push(...changes.map((change) => `${entry}: ${change}`));
      delete prunable[key];
    } catch (error) {
      const problem = problemOf(error);
      show(rowOfProblem(entry, { ...problem, message: `Cannot prune ${keyOf(id.metadata)}: ${problem.message}` }));
    }
  }
  if (!pass.dryRun) await pass.inventory.save();
}

async function remove(pass: Pass, id: ObjectId & { metadata: NamespacedRef }): Promise<string[]> {
  if (id.apiVersion === helmRelease) return removeRelease(pass, id.metadata);
  // It may have been noted under another key, before its kind was served.
  return pass.wanted.has(await pass.objects.keyOf(id, '')) ? [] : pruneObject(pass, id);
}
