/** The requests to one repository in one registry, and what its answers mean. */
import { fault, isProblem, waiting, type Problem } from '../../api/problem.js';
import { algorithmOf, checkDigest, digestMismatch, digestOf, isDigest } from './digest.js';
import { invalidManifest, MEDIA_TYPES, parseManifest, type Manifest } from './manifest.js';
import type { Location } from './mirrors.js';
import { formatReference, type Reference } from './reference.js';
import type { Identity, Registries } from './registries.js';
import { badAnswer, bodyOf, describeStatus, discard, header, readBody, type Response } from './transport.js';

/** A descriptor, or only a digest when the size is not known. */
export interface BlobRef {
  digest: string;
  size?: number | undefined;
}

const MAX_MANIFEST_BYTES = 4 * 2 ** 20;
/** For a blob of which no descriptor gives the size. */
const MAX_BLOB_GIB = 64;
const ACCEPT = { accept: Object.values(MEDIA_TYPES).join(', ') };

export class Repository {
  readonly ref: Location;
  readonly #registries: Registries;
  readonly #identity: Identity;
  readonly #signal: AbortSignal | undefined;

  constructor(ref: Location, registries: Registries, identity: Identity, signal: AbortSignal | undefined) {
    this.ref = ref;
    this.#registries = registries;
    this.#identity = identity;
    this.#signal = signal;
  }

  /** The manifest's digest, if a HEAD tells it. */
  async headManifest(): Promise<string | undefined> {
    const response = await this.#head(this.#manifestPath, ACCEPT);
    const digest = (response && header(response, 'docker-content-digest')) ?? '';
    return isDigest(digest) && digest === (this.ref.digest ?? digest) ? digest : undefined;
  }

  async getManifest(): Promise<Manifest> {
    const { ref } = this;
    const image = formatReference(ref);
    const response = await this.#call('GET', this.#manifestPath, ACCEPT);
    if (response.statusCode !== 200) throw await unexpected(response, ref);
    const contentType = header(response, 'content-type') ?? '';
    const bytes = await readBody(response, MAX_MANIFEST_BYTES, this.#signal);
    if (contentType.startsWith('text/html')) throw badAnswer(response.host, 'sent a web page in place of a manifest');
    if (contentType.includes('+prettyjws')) throw invalidManifest(image, 'has schema version 1, and only 2 is read');
    if (bytes === undefined) throw invalidManifest(image, 'is larger than the limit of 4 MiB');

    const digest = digestOf(bytes, algorithmOf(ref.digest ?? 'sha256:'));
    for (const expected of [ref.digest, header(response, 'docker-content-digest')]) {
      if (expected === undefined || !isDigest(expected) || algorithmOf(expected) !== algorithmOf(digest)) continue;
      if (expected !== digest) throw digestMismatch(`The manifest of ${image}`, expected, digest);
    }
    return parseManifest(bytes, { image, contentType, digest });
  }

  async headBlob({ digest, size }: BlobRef): Promise<BlobRef> {
    let response = await this.#head(blobPath(digest));
    if (!response) {
      response = await this.#call('GET', blobPath(digest));
      if (response.statusCode !== 200) throw await unexpected(response, this.ref, digest);
      discard(response);
    }
    const length = header(response, 'content-length');
    if (size !== undefined && length !== undefined && Number(length) !== size)
      throw wrongSize(this.ref, { digest, size });
    return { digest, size: length === undefined ? size : Number(length) };
  }

  /** Resolves once the registry has agreed to send the blob. The caller reads it at once. */
  async getBlob(blob: BlobRef, offset: number): Promise<AsyncIterable<Uint8Array>> {
    const path = blobPath(blob.digest);
    let response = await this.#call('GET', path, offset > 0 ? { range: `bytes=${offset}-` } : {});
    if (response.statusCode === 206 && header(response, 'content-range')?.startsWith(`bytes ${offset}-`)) {
      return this.#bytesOf(response, blob, offset, offset);
    }
    if (response.statusCode === 206 || response.statusCode === 416) {
      discard(response);
      response = await this.#call('GET', path);
    }
    if (response.statusCode !== 200) throw await unexpected(response, this.ref, blob.digest);
    // A registry that knows no ranges starts over, and what we already have is skipped.
    return this.#bytesOf(response, blob, 0, offset);
  }

  async *#bytesOf(response: Response, blob: BlobRef, start: number, offset: number): AsyncGenerator<Uint8Array> {
    let position = start;
    for await (const chunk of bodyOf(response, this.#signal)) {
      const known = Math.max(0, offset - position);
      position += chunk.length;
      if (position > (blob.size ?? Infinity)) throw wrongSize(this.ref, blob);
      if (position > (blob.size ?? MAX_BLOB_GIB * 2 ** 30))
        throw badAnswer(response.host, `sends more than the limit of ${MAX_BLOB_GIB} GiB for ${blob.digest}`);
      if (known < chunk.length) yield chunk.subarray(known);
    }
    if (position >= (blob.size ?? 0)) return;
    if (response.statusCode === 200 && header(response, 'content-length') !== undefined)
      throw wrongSize(this.ref, blob);
    throw fault('RegistryUnavailable', `${response.host} ended the download of ${blob.digest} early`, {
      fix: 'If it lasts, check the registry and any proxy in front of it.',
    });
  }

  get #manifestPath(): string {
    return `manifests/${this.ref.digest ?? this.ref.tag ?? 'latest'}`;
  }

  /** Only a yes counts: proxy caches and signed storage URLs refuse HEAD in many ways, and serve GET all the same. */
  async #head(path: string, headers = {}): Promise<Response | undefined> {
    try {
      const response = await this.#call('HEAD', path, headers);
      discard(response);
      return response.statusCode === 200 ? response : undefined;
    } catch (error) {
      if (isProblem(error, 'RegistryMisbehaves')) return undefined;
      throw error;
    }
  }

  #call(method: 'GET' | 'HEAD', path: string, headers = {}): Promise<Response> {
    return this.#registries.call(this.#identity, { ref: this.ref, path, method, headers, signal: this.#signal });
  }
}

function blobPath(digest: string): string {
  checkDigest(digest);
  return `blobs/${digest}`;
}

async function unexpected(response: Response, ref: Reference, blobDigest?: string): Promise<Problem> {
  const status = await describeStatus(response);
  const image = formatReference(ref);
  if (response.statusCode !== 404) return badAnswer(response.host, `answered ${status} for ${blobDigest ?? image}`);
  if (blobDigest !== undefined) {
    return waiting('BlobNotFound', `The blob ${blobDigest} of ${image} is not in the registry (${status})`, {
      fix: 'Push the image again.',
    });
  }
  return waiting('ImageNotFound', `The image ${image} was not found (${status})`, {
    fix: 'Push it, or correct its name or tag.',
  });
}

export function wrongSize(ref: Reference, { digest, size }: BlobRef): Problem {
  return waiting(
    'DigestMismatch',
    `${digest} in ${formatReference(ref)} does not have its stated size of ${size} bytes`,
    {
      fix: 'Push the image again, or check for a proxy or mirror that alters it.',
    },
  );
}
