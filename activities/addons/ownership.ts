/** Which objects are a release's. Helm looks only at those that are new to it, and never at a hook's. */
import { keyOf, type KubeObject, type Manifest } from '../../api/kubernetes.js';
import { blocked } from '../../api/problem.js';
import type { NamespacedRef } from '../../api/targets.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import { labelOfObject } from './objects.js';
import type { Pass } from './pass.js';

export function ownerAnnotations({ namespace, name }: NamespacedRef): Record<string, string> {
  return { 'meta.helm.sh/release-name': name, 'meta.helm.sh/release-namespace': namespace };
}

export function belongsTo(ref: NamespacedRef, { metadata }: KubeObject): boolean {
  return Object.entries(ownerAnnotations(ref)).every(([key, value]) => metadata.annotations?.[key] === value);
}

/** When a hook runs, such as `pre-install,pre-upgrade`. Undefined for any other object. */
export function hookEventsOf({ metadata }: Manifest | KubeObject): string | undefined {
  return metadata.annotations?.['helm.sh/hook'];
}

export function notTheReleases(ref: NamespacedRef, live: KubeObject): Error {
  return blocked('ObjectNotOurs', `${labelOfObject(live)} exists, and the release ${keyOf(ref)} did not make it`, {
    fix: 'Give one of the two another name, or delete that object and run `slipway sync`.',
  });
}

/** Throws if that action would overwrite or delete somebody else's object. */
export function refuseStrangers(
  pass: Pass,
  ref: NamespacedRef,
  action: 'install' | 'upgrade' | 'delete',
  manifests: Map<string, LocatedManifest>,
): Promise<void> {
  return forEachAtOnce([...manifests], 16, async ([key, { manifest }]) => {
    const events = hookEventsOf(manifest);
    if (events === undefined ? pass.wanted.has(key) : !events.includes(action)) return;
    const live = (await pass.objects.find(manifest, ref.namespace))?.live;
    // Helm leaves no owner on a hook.
    if (live && !belongsTo(ref, live) && !(events && hookEventsOf(live))) throw notTheReleases(ref, live);
  });
}
