import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { parseInput } from '../../api/input.js';
import type { Kind, KubeObject, Manifest } from '../../api/kubernetes.js';
import { blocked, isProblem, waiting } from '../../api/problem.js';
import { parseDocuments } from '../yaml.js';
import type { Kube, WriteOptions } from './client.js';

const name = z
  .string({
    error: ({ input }) =>
      input === undefined ? 'is missing' : 'must be text; put quotes around it if it looks like a number',
  })
  .min(1);

const manifestSchema = z.looseObject({
  apiVersion: z.string().regex(/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9]+$/, 'must be like v1 or example.com/v1'),
  kind: z.string().min(1),
  // Templates leave an empty namespace, which kubectl takes for none.
  metadata: z.looseObject({
    name,
    namespace: z
      .preprocess((given) => (given === '' || given === null ? undefined : given), name.optional())
      .optional(),
  }),
});

export interface LocatedManifest {
  manifest: Manifest;
  /** `file:line` */
  origin: string;
}

/** The objects in a YAML or JSON file. A `List` is opened. */
export function parseManifests(bytes: Uint8Array, fileName: string): LocatedManifest[] {
  return parseDocuments(bytes, fileName).flatMap(({ value, line }) => {
    const origin = `${fileName}:${line}`;
    const { items, kind } = (value ?? {}) as { items?: unknown; kind?: unknown };
    const objects: unknown[] =
      typeof kind === 'string' && kind.endsWith('List') && Array.isArray(items) ? items : [value];
    const fix = 'A manifest is an object with apiVersion, kind and metadata.name.';
    return objects.map((object) => ({
      origin,
      manifest: parseInput(manifestSchema, object, `The manifest at ${origin}`, fix),
    }));
  });
}

export interface Applied {
  kind: Kind;
  object: KubeObject;
}

/** Applies manifests of any kinds: CRDs and Namespaces first, then the rest in their order. */
export async function* applyManifests(
  kube: Kube,
  manifests: LocatedManifest[],
  options: WriteOptions,
): AsyncGenerator<Applied> {
  const isFirst = ({ manifest }: LocatedManifest): boolean =>
    ['CustomResourceDefinition', 'Namespace'].includes(manifest.kind);
  const known = new Map<string, Kind>();
  for (const { manifest, origin } of [...manifests.filter(isFirst), ...manifests.filter((each) => !isFirst(each))]) {
    const key = `${manifest.kind} in ${manifest.apiVersion}`;
    const kind = known.get(key) ?? (await kube.findKind(manifest.apiVersion, manifest.kind));
    if (!kind) {
      throw waiting('KindNotServed', `${origin}: the API server has no kind ${key}`, {
        fix: "Check the spelling, or install its CRD: `slipway crds | slipway apply -f -` installs slipway's.",
      });
    }
    known.set(key, kind);
    const body = asSent(manifest, kind, kube.namespace);
    const object = await kube.apply(kind, body, options).catch((error: unknown) => {
      if (!isProblem(error, 'Invalid', 'TooLarge')) throw error;
      throw blocked('InvalidInput', `${origin}: ${error.facts.message}`, {
        fix: 'Correct that object and apply again.',
      });
    });
    if (manifest.kind === 'CustomResourceDefinition' && !options.dryRun) await untilServed(kube, manifest);
    yield { kind, object };
  }
}

/** In its namespace or else in `fallback`, and without what the server fills in, so that `kubectl get -o yaml` can be applied. */
export function asSent(manifest: Manifest, kind: Kind, fallback: string): Manifest {
  const served = { uid: undefined, resourceVersion: undefined, creationTimestamp: undefined, managedFields: undefined };
  const namespace = kind.namespaced ? (manifest.metadata.namespace ?? fallback) : undefined;
  return { ...manifest, metadata: { ...manifest.metadata, ...served, namespace }, status: undefined };
}

async function untilServed(kube: Kube, crd: Manifest): Promise<void> {
  const { group, names, versions } = crd.spec as {
    group: string;
    names: { kind: string };
    versions: { name: string; served: boolean }[];
  };
  const version = versions.find(({ served }) => served);
  for (let attempt = 0; version && !(await kube.findKind(`${group}/${version.name}`, names.kind)); attempt++) {
    if (attempt === 300) {
      throw waiting('KindNotServed', `The API server has not begun to serve ${crd.metadata.name}`, {
        fix: `See \`kubectl describe crd ${crd.metadata.name}\`.`,
      });
    }
    await sleep(100);
  }
}
