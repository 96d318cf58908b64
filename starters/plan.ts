/** What applying or running would do. Nothing here writes. */
import { createTwoFilesPatch } from 'diff';
import { previewSite, type Plan } from '../activities/site/preview.js';
import { refOf, secrets, type KubeObject } from '../api/kubernetes.js';
import { statusAnnotation } from '../api/outcome.js';
import { blocked, isProblem, Problem } from '../api/problem.js';
import { sites, type Site } from '../api/site/index.js';
import { tidy } from '../clients/kubernetes/client.js';
import type { Kube } from '../clients/kubernetes/index.js';
import { toYaml } from '../clients/yaml.js';
import type { Slipway } from './client.js';
import { lifecycleOf, nameOf, send, type Manifests } from './manifests.js';

export interface ObjectPlan extends Plan {
  /** Such as `Site default/edge`. */
  object: string;
}

export interface Difference extends ObjectPlan {
  /** A unified diff from the stored object to the one that would be stored. A Secret's values are masked. */
  diff: string;
}

export async function planApply(slipway: Slipway, given: Manifests): Promise<ObjectPlan[]> {
  const objects: KubeObject[] = [];
  for await (const { object } of send(slipway, given, true)) objects.push(object);
  const plans = [];
  for (const object of objects) plans.push(await planAmong(objects, object, await slipway.kube()));
  return plans;
}

export async function planSync(slipway: Slipway, id: string): Promise<string[]> {
  const object = await slipway.object(id);
  const planned = object && (await planOf(object, await slipway.kube()));
  if (!planned)
    throw blocked('InvalidInput', `--dry-run cannot plan ${id}`, {
      fix: 'Give the ID of a catalog, a tenant or a Site.',
    });
  if (planned.error) throw new Problem(planned.error);
  return planned.plan;
}

export async function diff(slipway: Slipway, given: Manifests): Promise<Difference[]> {
  const kube = await slipway.kube();
  const pairs = [];
  for await (const { kind, object } of send(slipway, given, true)) {
    const live = await kube.get(kind, refOf(object));
    pairs.push({ object, texts: comparable(live && tidy(kind, live), tidy(kind, object)) });
  }
  const objects = pairs.map(({ object }) => object);
  const differences = [];
  for (const { object, texts } of pairs.filter(({ texts: [before, after] }) => before !== after)) {
    const path = nameOf(object).replace(' ', '/');
    const patch = createTwoFilesPatch(`live/${path}`, `merged/${path}`, ...texts, undefined, undefined, { context: 3 });
    differences.push({ ...(await planAmong(objects, object, kube)), diff: patch.replace(/^=+\n/, '') });
  }
  return differences;
}

/** As YAML, without what the server and the workers keep up, since that may move between the two reads. */
function comparable(live: KubeObject | undefined, merged: KubeObject): [string, string] {
  const dataOf = (object?: KubeObject): Record<string, string> =>
    (object as { data?: Record<string, string> } | undefined)?.data ?? {};
  const textOf = (object: KubeObject, other: KubeObject | undefined, side: string): string => {
    const { namespace, name, labels, annotations = {}, finalizers, ownerReferences } = object.metadata;
    const { [statusAnnotation]: _, ...given } = annotations;
    const metadata = { namespace, name, labels, finalizers, ownerReferences };
    const masked = Object.entries(dataOf(object)).map(([key, value]): [string, string] => [
      key,
      (dataOf(other)[key] ?? value) === value ? '***' : `*** (${side})`,
    ]);
    return toYaml({
      ...object,
      metadata: { ...metadata, ...(Object.keys(given).length > 0 && { annotations: given }) },
      ...(object.kind === secrets.kind && { data: Object.fromEntries(masked) }),
      status: undefined,
    });
  };
  return [live ? textOf(live, merged, 'before') : '', textOf(merged, live, 'after')];
}

async function planAmong(objects: KubeObject[], object: KubeObject, kube: Kube): Promise<ObjectPlan> {
  const summary = lifecycleOf(object)?.request(refOf(object)).summary;
  return { object: nameOf(object), ...((await planOf(object, kube, objects)) ?? { plan: summary ? [summary] : [] }) };
}

/** Undefined for a kind that makes no plans. What is applied `alongside` the object does not count as missing. */
async function planOf(object: KubeObject, kube: Kube, alongside: KubeObject[] = []): Promise<Plan | undefined> {
  const lifecycle = lifecycleOf(object);
  try {
    if (lifecycle?.kind === sites) return await previewSite(object as Site, kube, alongside);
    return lifecycle?.plan && { plan: await lifecycle.plan(object, kube) };
  } catch (error) {
    if (!isProblem(error)) throw error;
    return { plan: [], error: error.facts };
  }
}
