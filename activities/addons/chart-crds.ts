/** What a chart has in its `crds/` folder. */
import { Problem } from '../../api/problem.js';
import type { NamespacedRef } from '../../api/targets.js';
import { showCrds, type ChartInput } from '../../clients/helm/index.js';
import { parseManifests } from '../../clients/kubernetes/index.js';
import { helmProblem } from './helm-problems.js';
import type { Pass } from './pass.js';

/**
 * An install writes these over the cluster's own, and an older schema would cost their objects fields. So helm is left to it
 * only if the cluster has none of them; otherwise the missing ones are made here. Returns the chart as it is to be installed.
 */
export async function sparingCrds(pass: Pass, ref: NamespacedRef, chart: ChartInput): Promise<ChartInput> {
  const { succeeded, stdout, stderr } = await showCrds(chart, pass.signal);
  if (!succeeded) throw helmProblem(ref, stderr, false);
  const crds = parseManifests(Buffer.from(stdout), "the chart's CRDs");
  const missing = [];
  for (const each of crds) if (!(await pass.objects.find(each.manifest, ref.namespace))) missing.push(each);
  if (missing.length === crds.length) return chart;

  const results = await pass.objects.apply(missing, {
    manager: 'helm',
    namespace: ref.namespace,
    prepare: (manifest, live) => (live ? undefined : { manifest, isNew: true }),
  });
  for (const { problem } of results) if (problem) throw new Problem(problem);
  return { ...chart, skipsCrds: true };
}
