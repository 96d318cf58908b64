/** Applies manifests of any kind. */
import { namingWebhook } from '../api/clustercatalog/index.js';
import { keyOf, refOf, type KubeObject, type Manifest } from '../api/kubernetes.js';
import { blocked } from '../api/problem.js';
import { applyManifests, parseManifests, type LocatedManifest } from '../clients/kubernetes/index.js';
import type { Slipway } from './client.js';
import { suggestingFields } from './fields.js';
import { rowOf, type StatusRow } from './status.js';
import { watched } from './watches/index.js';
import type { Watched } from './watches/watched.js';

/** Objects as Kubernetes takes them, or what `readManifests` has read. */
export type Manifests = Manifest | readonly (Manifest | LocatedManifest)[];

export interface Applied {
  /** Such as `Site default/edge`. */
  object: string;
  /** Only an object that slipway runs has these. */
  id?: string;
  row?: StatusRow;
}

export interface ApplyOptions {
  /** Hears of each object as soon as it is stored, and so also of those before a failure. */
  onApplied?(this: void, applied: Applied): void;
}

export async function apply(slipway: Slipway, given: Manifests, { onApplied }: ApplyOptions): Promise<Applied[]> {
  const all: Applied[] = [];
  for await (const { object } of send(slipway, given)) {
    const lifecycle = lifecycleOf(object);
    const row = lifecycle && rowOf(lifecycle, object);
    const applied = { object: nameOf(object), ...(row && { id: row.id, row }) };
    all.push(applied);
    onApplied?.(applied);
  }
  return all;
}

/** Server-side, taking over the fields that others have set. */
export async function* send(slipway: Slipway, given: Manifests, dryRun = false): ReturnType<typeof applyManifests> {
  const manifests = located(slipway, given);
  try {
    yield* applyManifests(await slipway.kube(), manifests, { manager: 'slipway-apply', dryRun });
  } catch (error) {
    throw suggestingFields(namingWebhook(error));
  }
}

/** Checks them all before the first is used. */
export function located({ namespace }: Slipway, given: Manifests): LocatedManifest[] {
  const manifests = [given]
    .flat()
    .flatMap((each, index) =>
      isLocated(each) ? each : parseManifests(Buffer.from(JSON.stringify(each)), `manifest ${index + 1}`),
    );
  if (namespace === undefined) return manifests;
  return manifests.map(({ manifest, origin }) => {
    const own = manifest.metadata.namespace ?? namespace;
    if (own === namespace) return { origin, manifest: { ...manifest, metadata: { ...manifest.metadata, namespace } } };
    throw blocked('InvalidInput', `${origin}: the object is in the namespace ${own}, and not in ${namespace}`, {
      fix: 'Name the namespace in one place only.',
    });
  });
}

function isLocated(given: Manifest | LocatedManifest): given is LocatedManifest {
  return 'manifest' in given && !('kind' in given);
}

export function nameOf({ kind, metadata }: Pick<Manifest, 'kind' | 'metadata'>): string {
  return `${kind} ${keyOf(metadata)}`;
}

export function lifecycleOf({ apiVersion, kind }: { apiVersion: string; kind: string }): Watched | undefined {
  return Object.values(watched).find((each) => each.kind.kind === kind && each.kind.apiVersion === apiVersion);
}

/** Undefined for an object that slipway does not run. */
export function idOfObject(object: KubeObject): string | undefined {
  return lifecycleOf(object)?.request(refOf(object)).id;
}
