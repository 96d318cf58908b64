/** The objects of a ConfigMap or a URL. */
import { keyOf, type KubeObject, type Manifest } from '../../api/kubernetes.js';
import { appliedAnnotation, madeForAnnotation } from '../../api/site/addons.js';
import { hashOf } from '../../clients/hash.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import { allowsPruning } from './inventory.js';
import { labelOfObject, type ObjectId } from './objects.js';
import type { Applied, Pass } from './pass.js';
import { hasFinished, runsOnce } from './readiness.js';

export const siteManager = 'slipway-site';

export async function applyPlain(pass: Pass, manifests: LocatedManifest[], namespace: string): Promise<Applied> {
  const { ran } = pass.inventory;
  const objects = await pass.objects.apply(manifests, {
    manager: siteManager,
    namespace,
    dryRun: pass.dryRun,
    prepare(manifest, live) {
      const hash = hashOf(manifest);
      if (!live && ran[labelOfObject(manifest)] === hash) return undefined;
      const annotations: Record<string, string> = { ...manifest.metadata.annotations, [appliedAnnotation]: hash };
      delete annotations[madeForAnnotation];
      if (!live || wasMadeFor(pass, live)) annotations[madeForAnnotation] = keyOf(pass.ref);
      const isNew = live?.metadata.annotations?.[appliedAnnotation] !== hash;
      return { manifest: { ...manifest, metadata: { ...manifest.metadata, annotations } }, isNew };
    },
  });
  for (const { manifest, live, problem } of objects) {
    if (live && !problem && runsOnce(live) && (hasFinished(live) || cleansUp(manifest)))
      ran[labelOfObject(manifest)] = hashOf(manifest);
  }
  const found = objects.filter(({ change, live }) => change && live && !live.metadata.annotations?.[appliedAnnotation]);
  return { changes: found.map(({ manifest }) => `take over ${labelOfObject(manifest)}, which exists`), objects };
}

/** Deletes it, if the Site made it and it may go. */
export async function pruneObject(pass: Pass, id: ObjectId): Promise<string[]> {
  const found = await pass.objects.find(id, '');
  if (!found || !wasMadeFor(pass, found.live) || !allowsPruning(found.live)) return [];
  const { kind, live } = found;
  if (!pass.dryRun) await pass.cluster.delete(kind, live.metadata, { uid: live.metadata.uid });
  return [`prune ${labelOfObject(live)}`];
}

function wasMadeFor({ ref }: Pass, { metadata }: KubeObject): boolean {
  return metadata.annotations?.[madeForAnnotation] === keyOf(ref);
}

/** Such a Job may finish and vanish between two checks. */
function cleansUp({ spec }: Manifest): boolean {
  return typeof (spec as { ttlSecondsAfterFinished?: unknown } | undefined)?.ttlSecondsAfterFinished === 'number';
}
