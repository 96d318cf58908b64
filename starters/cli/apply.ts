import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { keyOf, refOf } from '../../api/kubernetes.js';
import { blocked, isProblem, Problem } from '../../api/problem.js';
import type { RunRequest } from '../../api/runs.js';
import { applyManifests, parseManifests, type LocatedManifest } from '../../clients/kubernetes/index.js';
import type { Slipway } from '../client.js';
import { watched } from '../watches/index.js';
import type { Watched } from '../watches/watched.js';
import { follow, type FollowOptions } from './follow.js';
import { print, printJson, say } from './terminal.js';

export interface ApplyOptions extends FollowOptions {
  filename: string[];
  dryRun?: boolean;
}

export async function apply(slipway: Slipway, options: ApplyOptions): Promise<void> {
  // Every file is read before the first write, so that a broken one changes nothing.
  const manifests = await readManifests(options.filename);
  const kube = await slipway.kube();
  const follows = options.wait && !options.dryRun;
  if (follows && manifests.some(({ manifest }) => lifecycleOf(manifest))) await slipway.runs();

  const requests = new Map<string, RunRequest>();
  const plans: { object: string; plan: string[] }[] = [];
  for await (const { object } of applyManifests(kube, manifests, {
    manager: 'slipway-apply',
    dryRun: options.dryRun,
  })) {
    const name = `${object.kind} ${keyOf(object.metadata)}`;
    const lifecycle = lifecycleOf(object);
    const request = lifecycle?.request(refOf(object));
    if (request) requests.set(request.id, request);
    if (options.dryRun)
      plans.push({ object: name, plan: (await lifecycle?.plan?.(object, kube)) ?? (request ? [request.summary] : []) });
    else say(`${name} applied`);
  }

  if (follows) return follow(slipway, [...requests.values()], options);
  if (options.json) return printJson(options.dryRun ? plans : [...requests.keys()].map((id) => ({ id })));
  if (!options.dryRun) return [...requests.keys()].forEach(print);
  return print(
    plans.flatMap(({ object, plan }) => [`${object} would be applied`, ...plan.map((line) => `  ${line}`)]).join('\n'),
  );
}

function lifecycleOf({ apiVersion, kind }: { apiVersion: string; kind: string }): Watched | undefined {
  return Object.values(watched).find((each) => each.kind.kind === kind && each.kind.apiVersion === apiVersion);
}

async function readManifests(paths: string[]): Promise<LocatedManifest[]> {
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
