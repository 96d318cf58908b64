import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { namingWebhook } from '../../api/clustercatalog/index.js';
import { keyOf, refOf, type KubeObject } from '../../api/kubernetes.js';
import { blocked, isProblem, Problem } from '../../api/problem.js';
import type { RunRequest } from '../../api/runs.js';
import { applyManifests, parseManifests, type Kube, type LocatedManifest } from '../../clients/kubernetes/index.js';
import type { Slipway } from '../client.js';
import { rowOf, type StatusRow } from '../status.js';
import { watched } from '../watches/index.js';
import type { Watched } from '../watches/watched.js';
import { follow, type FollowOptions } from './follow.js';
import { planOf, tellError } from './plan.js';
import { print, printJson, say } from './terminal.js';

export interface ApplyOptions extends FollowOptions {
  filename: string[];
  dryRun?: boolean;
}

export async function apply(slipway: Slipway, options: ApplyOptions): Promise<void> {
  // Every file is read before the first write, so that a broken one changes nothing.
  return applyAll(slipway, await readManifests(options.filename), options);
}

export async function applyAll(slipway: Slipway, manifests: LocatedManifest[], options: ApplyOptions): Promise<void> {
  const kube = await slipway.kube();
  const follows = options.wait && !options.dryRun;
  if (follows && manifests.some(({ manifest }) => lifecycleOf(manifest))) await slipway.runs();

  const objects: KubeObject[] = [];
  try {
    for await (const { object } of applyManifests(kube, manifests, {
      manager: 'slipway-apply',
      dryRun: options.dryRun,
    })) {
      objects.push(object);
      if (!options.dryRun) say(`${nameOf(object)} applied`);
    }
  } catch (error) {
    throw namingWebhook(error);
  }
  if (options.dryRun) return preview(kube, objects, options);

  const requests = new Map<string, RunRequest>();
  const rows = new Map<string, StatusRow>();
  for (const object of objects) {
    const lifecycle = lifecycleOf(object);
    if (!lifecycle) continue;
    const request = lifecycle.request(refOf(object));
    requests.set(request.id, request);
    rows.set(request.id, rowOf(lifecycle, object));
  }
  // Following says it by itself of an object that stays Pending.
  await tellMissingWorkers(
    slipway,
    [...requests.values()].filter(({ id }) => !follows || rows.get(id)?.state !== 'Pending'),
  );
  if (follows) return follow(slipway, [...requests.values()], options, [...rows.values()]);
  return options.json ? printJson([...requests.keys()].map((id) => ({ id }))) : [...requests.keys()].forEach(print);
}

/** Applying needs no Temporal, so one that does not answer is not waited for. */
async function tellMissingWorkers(slipway: Slipway, requests: RunRequest[]): Promise<void> {
  const ids = new Map(requests.map(({ lifecycle, id }) => [lifecycle, id])).values();
  const asked = Promise.all([...ids].map((id) => slipway.missingWorker(id).catch(() => undefined)));
  for (const advice of await Promise.race([asked, sleep(3000, [], { ref: false })])) if (advice) say(advice);
}

async function preview(kube: Kube, objects: KubeObject[], { json }: ApplyOptions): Promise<void> {
  const plans = [];
  for (const object of objects) {
    const lifecycle = lifecycleOf(object);
    const plan = lifecycle && (await planOf(lifecycle, object, kube, objects));
    plans.push({
      object: nameOf(object),
      ...(plan ?? { plan: lifecycle ? [lifecycle.request(refOf(object)).summary] : [] }),
    });
  }
  const lines = plans.flatMap(({ object, plan }) => [`${object} would be applied`, ...plan.map((line) => `  ${line}`)]);
  if (json) printJson(plans);
  else print(lines.join('\n'));
  for (const plan of plans) tellError(plan.object, plan);
}

function nameOf({ kind, metadata }: KubeObject): string {
  return `${kind} ${keyOf(metadata)}`;
}

function lifecycleOf({ apiVersion, kind }: { apiVersion: string; kind: string }): Watched | undefined {
  return Object.values(watched).find((each) => each.kind.kind === kind && each.kind.apiVersion === apiVersion);
}

export async function readManifests(paths: string[]): Promise<LocatedManifest[]> {
  const manifests: LocatedManifest[] = [];
  for (const path of paths) {
    try {
      if (path === '-') manifests.push(...parseManifests(await buffer(process.stdin), 'stdin'));
      else for (const file of await filesAt(path)) manifests.push(...parseManifests(await readFile(file), file));
    } catch (error) {
      if (isProblem(error)) throw new Problem({ ...error.facts, reason: 'InvalidInput' });
      throw blocked('InvalidInput', `Cannot read ${path} (${(error as NodeJS.ErrnoException).code})`, {
        fix: 'Check the path.',
      });
    }
  }
  if (manifests.length === 0) throw blocked('InvalidInput', `There are no manifests in ${paths.join(', ')}`);
  return manifests;
}

async function filesAt(path: string): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  return (await readdir(path))
    .filter((name) => /\.(ya?ml|json)$/i.test(name))
    .toSorted()
    .map((name) => join(path, name));
}
