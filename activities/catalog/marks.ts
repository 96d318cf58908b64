/** What a published object's metadata says of it. */
import { catalogSources } from '../../api/catalog/index.js';
import type { KubeObject, OwnerReference } from '../../api/kubernetes.js';
import { hashOfText } from '../../clients/hash.js';

export const annotations = {
  /** The entry's true name, which the object's may differ from. */
  name: 'slipway.dev/name',
  package: 'slipway.dev/package',
  /** `<hash of the spec>@<generation>`: metadata alone shows whether the spec is as we wrote it. */
  content: 'slipway.dev/content',
  deprecated: 'slipway.dev/deprecated',
  deprecatedChannels: 'slipway.dev/deprecated-channels',
} as const;

export type Deprecation = Partial<
  Record<typeof annotations.deprecated | typeof annotations.deprecatedChannels, string>
>;

export function ownerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find(
    ({ apiVersion, kind }) => apiVersion === catalogSources.apiVersion && kind === catalogSources.kind,
  );
}

/** Changes when one of the objects is deleted, added or edited. */
export function fingerprintOf(objects: KubeObject[]): string {
  const lines = objects.map(({ kind, metadata }) => {
    const ours = Object.values(annotations).map((key) => metadata.annotations?.[key]);
    return JSON.stringify([kind, metadata.name, metadata.generation, ours]);
  });
  return hashOfText(lines.toSorted().join('\n'));
}
