import { z } from 'zod';
import { blocked, type Problem } from '../../api/problem.js';
import { isDigest } from './digest.js';

export const MEDIA_TYPES = {
  ociIndex: 'application/vnd.oci.image.index.v1+json',
  ociManifest: 'application/vnd.oci.image.manifest.v1+json',
  dockerList: 'application/vnd.docker.distribution.manifest.list.v2+json',
  dockerManifest: 'application/vnd.docker.distribution.manifest.v2+json',
} as const;

const annotations = z
  .record(z.string(), z.string())
  .nullish()
  .transform((value) => value ?? {});
const descriptor = z.object({
  mediaType: z.string().default(''),
  digest: z.string().refine(isDigest),
  size: z.int().nonnegative(),
  annotations,
  platform: z
    .object({ os: z.string().default(''), architecture: z.string().default(''), variant: z.string().optional() })
    .nullish(),
});
const descriptors = z
  .array(descriptor)
  .nullish()
  .transform((value) => value ?? []);
const envelope = z.looseObject({ schemaVersion: z.number(), mediaType: z.string().optional() });
const indexBody = z.object({ manifests: descriptors, annotations });
const imageBody = z.object({ config: descriptor, layers: descriptors, annotations });

export type Descriptor = z.infer<typeof descriptor>;

interface Stored {
  mediaType: string;
  digest: string;
  size: number;
}
/** An OCI index or a Docker manifest list. */
export interface ImageIndex extends Stored, z.infer<typeof indexBody> {
  kind: 'index';
}
export interface ImageManifest extends Stored, z.infer<typeof imageBody> {
  kind: 'image';
}
export type Manifest = ImageIndex | ImageManifest;

export function parseManifest(bytes: Buffer, served: { image: string; contentType: string; digest: string }): Manifest {
  const { image, digest } = served;
  const declared = served.contentType.replace(/;.*/, '').trim().toLowerCase();
  try {
    const body = envelope.parse(JSON.parse(bytes.toString()));
    if (body.schemaVersion !== 2)
      throw invalidManifest(image, `has schema version ${body.schemaVersion}, and only 2 is read`);
    // File servers and proxies call a manifest text/plain, application/json or nothing at all.
    const vague = !declared.startsWith('application/vnd.');
    const mediaType = vague ? (body.mediaType ?? declared) : declared;
    if ((body.mediaType ?? mediaType) !== mediaType)
      throw invalidManifest(image, 'is served as another type than it states');
    const stored = { mediaType, digest, size: bytes.length };
    if (mediaType === MEDIA_TYPES.ociIndex || mediaType === MEDIA_TYPES.dockerList) {
      return { kind: 'index', ...stored, ...indexBody.parse(body) };
    }
    if (mediaType === MEDIA_TYPES.ociManifest || mediaType === MEDIA_TYPES.dockerManifest) {
      return { kind: 'image', ...stored, ...imageBody.parse(body) };
    }
    throw invalidManifest(image, `has the unknown type ${JSON.stringify(mediaType.slice(0, 100))}`);
  } catch (error) {
    if (error instanceof SyntaxError) throw invalidManifest(image, 'is not JSON');
    if (!(error instanceof z.core.$ZodError)) throw error;
    throw invalidManifest(image, `has no valid ${error.issues[0]?.path.join('.').slice(0, 100) || 'content'}`);
  }
}

export function invalidManifest(image: string, cause: string): Problem {
  return blocked('InvalidManifest', `The manifest of ${image} ${cause}`, {
    fix: 'Build and push the image again with a current tool.',
  });
}

/** This machine's architecture, as images name it. */
export function hostArchitecture(): string {
  const names: Record<string, string> = { x64: 'amd64', ia32: '386', ppc64: 'ppc64le' };
  return names[process.arch] ?? process.arch;
}

/**
 * The first entry for the first of `architectures` that the index offers; `*` stands for any. Entries for other systems
 * than Linux, and attestations, never match.
 */
export function selectPlatform(index: ImageIndex, architectures: readonly string[]): Descriptor {
  const usable = index.manifests.filter(
    ({ platform }) => ['', 'linux'].includes(platform?.os ?? '') && platform?.architecture !== 'unknown',
  );
  for (const wanted of architectures) {
    const entry = usable.find(({ platform }) => wanted === '*' || platform?.architecture === wanted);
    if (entry !== undefined) return entry;
  }
  const wanted = architectures.includes('*') ? 'Linux' : `linux/${architectures.join(' or ')}`;
  const offered = index.manifests.flatMap(({ platform }) =>
    platform && platform.architecture !== 'unknown' ? [`${platform.os}/${platform.architecture}`.slice(0, 40)] : [],
  );
  const list = [...new Set(offered)].slice(0, 20).join(', ') || 'no platform';
  throw blocked('NoMatchingPlatform', `The image ${index.digest} has no entry for ${wanted}; it offers ${list}`, {
    fix: `Use an image that is built for ${wanted}.`,
  });
}
