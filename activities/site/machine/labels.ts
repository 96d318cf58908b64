/** The labels and taints that a Site gives a Node. The Node itself notes which they are, so that others' stay. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { nodes, type KubeNode, type Taint } from '../../../api/node/objects.js';
import { isMember, type Machine } from '../../../api/site/index.js';
import type { SiteMachine } from '../../../api/site/machine.js';
import { idOfTaint, joined } from '../../../api/site/pools.js';
import type { Kube } from '../../../clients/kubernetes/index.js';

const GIVEN = 'slipway.dev/given';
const CONTROL_PLANE_TAINT = { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' };

const givenSchema = z.object({
  labels: z.array(z.string()),
  taints: z.array(z.object({ key: z.string(), value: z.string().optional(), effect: z.string() })),
});

export function givenTo({ metadata }: KubeNode): z.infer<typeof givenSchema> {
  try {
    return givenSchema.parse(JSON.parse(metadata.annotations?.[GIVEN] ?? ''));
  } catch {
    return { labels: [], taints: [] };
  }
}

/** Those with which the Node registers. */
export function firstTaintsOf({ spec, status }: SiteMachine): Taint[] {
  const usual = isMember(spec.machine) && !spec.takesPods ? [CONTROL_PLANE_TAINT] : [];
  return joined(status?.savedNode?.taints ?? usual, spec.machine.taints, idOfTaint);
}

/**
 * The merge patch, if the Node needs one. A taint is set once for each edit: one that an agent takes off when it has
 * started would otherwise come back, and evict the pods.
 */
export function labelPatch(node: KubeNode, { labels = {}, taints = [] }: Machine): { metadata: object } | undefined {
  const [before, now] = [givenTo(node), { labels: Object.keys(labels).toSorted(), taints }];
  const holdsLabels = Object.entries(labels).every(([key, value]) => node.metadata.labels?.[key] === value);
  if (holdsLabels && isDeepStrictEqual(before, now)) return undefined;

  const dropped = new Set(before.taints.map(idOfTaint));
  for (const taint of taints) dropped.delete(idOfTaint(taint));
  const kept = node.spec?.taints?.filter((taint) => !dropped.has(idOfTaint(taint)));
  const edited = taints.filter((taint) => !before.taints.some((old) => isDeepStrictEqual(old, taint)));
  const patch = {
    metadata: {
      labels: { ...Object.fromEntries(before.labels.map((key) => [key, null])), ...labels },
      annotations: { [GIVEN]: now.labels.length + taints.length > 0 ? JSON.stringify(now) : null },
    },
    spec: { taints: joined(kept, edited, idOfTaint) },
  };
  return patch;
}

export async function keepLabels(cluster: Kube, node: KubeNode, entry: Machine): Promise<void> {
  if (!labelPatch(node, entry)) return;
  await cluster.update(nodes, node.metadata, (live) =>
    live.metadata.uid === node.metadata.uid ? labelPatch(live, entry) : undefined,
  );
}
