import { previewSite, type Plan } from '../../activities/site/preview.js';
import type { KubeObject } from '../../api/kubernetes.js';
import { explain, isProblem } from '../../api/problem.js';
import { sites, type Site } from '../../api/site/index.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { Watched } from '../watches/watched.js';
import { exitCodeOf, say } from './terminal.js';

/** Undefined for a lifecycle that makes no plans. What is applied `alongside` the object does not count as missing. */
export async function planOf(
  lifecycle: Watched,
  object: KubeObject,
  kube: Kube,
  alongside: KubeObject[] = [],
): Promise<Plan | undefined> {
  try {
    if (lifecycle.kind === sites) return await previewSite(object as Site, kube, alongside);
    return lifecycle.plan && { plan: await lifecycle.plan(object, kube) };
  } catch (error) {
    if (!isProblem(error)) throw error;
    return { plan: [], error: error.facts };
  }
}

/** A plan that cannot be carried out fails the command. */
export function tellError(subject: string, { error }: Plan): void {
  if (!error) return;
  say(`slipway: ${subject}: ${explain(error)}`);
  process.exitCode = exitCodeOf(error);
}
