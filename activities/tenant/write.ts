import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeObject } from '../../api/kubernetes.js';
import { blocked, isProblem, waiting } from '../../api/problem.js';
import { hasStatus, type Kube } from '../../clients/kubernetes/index.js';
import type { Change } from './changes.js';
import { nameOf } from './objects/wanted.js';

const deletionWaitMs = 5000;

/** Carries out one change. `neighbours` are the step's other live objects, which a binding of Kamaji's may own. */
export async function write(kube: Kube, change: Change, neighbours: KubeObject[]): Promise<void> {
  const { kind, manifest, action, live } = change;
  if (action === 'update') return update(kube, change);
  if (live && action !== 'create') {
    const { uid } = live.metadata;
    const ownsOthers = neighbours.some(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));
    await kube.delete(kind, live.metadata, { uid, propagation: ownsOthers ? 'Orphan' : 'Background' });
  }
  if (action === 'delete') return;
  if (live) await untilGone(kube, change, live);

  const { resourceVersion: _, ...metadata } = manifest.metadata;
  // Unlike an apply, a creation cannot overwrite what Kamaji has written since we looked.
  const verb = change.rule === 'exist' ? 'create' : 'apply';
  await kube[verb](kind, { ...manifest, metadata }, { metadataOnly: true });
}

async function update(kube: Kube, change: Change): Promise<void> {
  const { kind, manifest } = change;
  try {
    await kube.apply(kind, manifest, { metadataOnly: true });
  } catch (error) {
    if (!isProblem(error, 'Invalid') || !hasStatus(error, 422)) throw error;
    // An edit can clash with ours once the two are merged, as a port of the same name does. This replaces whole lists.
    await kube.patch(kind, manifest.metadata, manifest, { metadataOnly: true }).catch((again: unknown) => {
      if (!isProblem(again, 'Invalid')) throw again;
      throw blocked('CannotRepair', again.facts.message, { fix: 'Delete that object, and run `slipway sync`.' });
    });
  }
}

async function untilGone(kube: Kube, change: Change, { metadata }: KubeObject): Promise<void> {
  for (const deadline = Date.now() + deletionWaitMs; Date.now() < deadline; await sleep(100)) {
    if ((await kube.get(change.kind, metadata))?.metadata.uid !== metadata.uid) return;
  }
  throw waiting('BeingDeleted', `${nameOf(change)} cannot be made again while the old one is being deleted`, {
    fix: "Check its finalizers, and that the tenant's kube-controller-manager runs.",
  });
}
