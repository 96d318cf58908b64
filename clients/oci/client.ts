import type { FileHandle } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fault, waiting, type Problem } from '../../api/problem.js';
import type { ContentCache } from '../cache.js';
import { verifiedDownload, type Download } from '../download.js';
import type { HttpOptions } from '../http.js';
import { SharedCalls } from '../shared-calls.js';
import { algorithmOf, checkDigest, digestMismatch, digestOf, isDigest } from './digest.js';
import {
  invalidManifest,
  MEDIA_TYPES,
  parseManifest,
  type Descriptor,
  type ImageIndex,
  type ImageManifest,
  type Manifest,
} from './manifest.js';
import { Recent } from './recent.js';
import { formatReference, pinReference, toReference, type Reference } from './reference.js';
import { Registries, type Identity } from './registries.js';
import { badAnswer, bodyOf, describeStatus, discard, header, readBody, type Response } from './transport.js';

export interface OciOptions extends HttpOptions {
  cache: ContentCache;
  /** The folder of `config.json`. Default: `DOCKER_CONFIG`, else `~/.docker`. */
  dockerConfigDir?: string | undefined;
  /** The `.dockerconfigjson` texts of pull Secrets. Asked whenever a registry wants a login. */
  pullSecrets?: (() => Promise<string[]>) | undefined;
  /** Hosts, with their ports, that speak plain HTTP. Loopback needs no listing. */
  plainHttpRegistries?: readonly string[] | undefined;
}

/** A descriptor, or only a digest when the size is not known. */
export interface BlobRef {
  digest: string;
  size?: number | undefined;
}

/** What the clients made by `withPullSecrets` have in common with their parent. */
interface Shared {
  registries: Registries;
  manifests: Recent<Manifest>;
  manifestCalls: SharedCalls<Manifest>;
}

type Image = Reference | string;

const MAX_MANIFEST_BYTES = 4 * 2 ** 20;
const MAX_INDEX_DEPTH = 4;
const CACHED_MANIFEST_BYTES = 16 * 2 ** 20;
const ACCEPT = Object.values(MEDIA_TYPES).join(', ');

/** Pulls from OCI registries. Everything that it returns has been checked against its digest. */
export class OciClient {
  readonly #options: OciOptions;
  readonly #shared: Shared;
  readonly #identity: Identity;

  /** `parent` is for `withPullSecrets`. */
  constructor(options: OciOptions, parent?: { client: OciClient; id: string }) {
    const configDir =
      options.dockerConfigDir || (options.env ?? process.env).DOCKER_CONFIG || join(homedir(), '.docker');
    this.#options = options;
    this.#identity = {
      id: parent?.id ?? '',
      dockerConfigFile: join(configDir, 'config.json'),
      pullSecrets: options.pullSecrets ?? ((): Promise<string[]> => Promise.resolve([])),
    };
    this.#shared = parent
      ? parent.client.#shared
      : {
          registries: new Registries(options, options.plainHttpRegistries ?? []),
          manifests: new Recent(CACHED_MANIFEST_BYTES),
          manifestCalls: new SharedCalls(),
        };
  }

  /** A client that tries these `.dockerconfigjson` texts first. It uses this one's connections and needs no closing. */
  withPullSecrets(texts: readonly string[]): OciClient {
    if (texts.length === 0) return this;
    const id = digestOf(Buffer.from(JSON.stringify([this.#identity.id, texts])));
    const pullSecrets = async (): Promise<string[]> => [...texts, ...(await this.#identity.pullSecrets())];
    return new OciClient({ ...this.#options, pullSecrets }, { client: this, id });
  }

  /** What the reference names now. Always asks the registry, with one request once it is logged in. */
  async resolveDigest(image: Image, signal?: AbortSignal): Promise<string> {
    return (await this.#fetchManifest(toReference(image), signal)).digest;
  }

  /** The manifest or index. One that is named by digest comes from memory when it can: do not change it. */
  async getManifest(image: Image, signal?: AbortSignal): Promise<Manifest> {
    const ref = toReference(image);
    const known = ref.digest === undefined ? undefined : this.#shared.manifests.get(this.#keyOf(ref, ref.digest));
    return known ?? this.#fetchManifest(ref, signal);
  }

  /** Follows indexes down to an image. `choose` picks the entry of each, usually with `selectPlatform`. */
  async getImageManifest(
    image: Image,
    choose: (index: ImageIndex) => Descriptor,
    signal?: AbortSignal,
  ): Promise<ImageManifest> {
    const ref = toReference(image);
    let manifest = await this.getManifest(ref, signal);
    for (let depth = 0; manifest.kind === 'index'; depth++) {
      if (depth === MAX_INDEX_DEPTH) throw invalidManifest(formatReference(ref), `nests more than ${depth} indexes`);
      const entry = choose(manifest);
      manifest = await this.getManifest(pinReference(ref, entry.digest), signal);
      if (manifest.size !== entry.size) throw wrongSize(ref, entry);
    }
    return manifest;
  }

  /** Checks that a blob exists. Its size is unknown if the registry does not tell. */
  async headBlob(image: Image, blob: BlobRef | string, signal?: AbortSignal): Promise<BlobRef> {
    const ref = toReference(image);
    const { digest, size } = typeof blob === 'string' ? { digest: blob, size: undefined } : blob;
    const response = await this.#callBlob(ref, digest, 'HEAD', {}, signal);
    if (response.statusCode !== 200) throw await unexpected(response, ref, digest);
    discard(response);
    const length = header(response, 'content-length');
    if (size !== undefined && length !== undefined && Number(length) !== size) throw wrongSize(ref, { digest, size });
    return { digest, size: length === undefined ? size : Number(length) };
  }

  /** A blob's bytes, past the cache. A cut download is resumed; wrong content fails before its last chunk. */
  streamBlob(
    image: Image,
    blob: BlobRef,
    signal: AbortSignal = new AbortController().signal,
  ): AsyncGenerator<Uint8Array> {
    checkDigest(blob.digest);
    return verifiedDownload(blob.digest, this.#download(image, blob), signal);
  }

  /** The path of a blob in the cache. A cached blob costs no request, so read its manifest first to prove access. */
  async blobPath(image: Image, blob: BlobRef, signal?: AbortSignal): Promise<string> {
    return this.#options.cache.fetch(blob.digest, this.#download(image, blob), signal);
  }

  /** Like `blobPath`, but open, and so safe from eviction. The caller closes it. */
  async openBlob(image: Image, blob: BlobRef, signal?: AbortSignal): Promise<FileHandle> {
    return this.#options.cache.open(blob.digest, this.#download(image, blob), signal);
  }

  /** Ends all connections, also those of the clients from `withPullSecrets`. */
  close(): Promise<void> {
    return this.#shared.registries.close();
  }

  #keyOf({ registry, repository }: Reference, version: string): string {
    return `${this.#identity.id} ${registry}/${repository} ${version}`;
  }

  #fetchManifest(ref: Reference, callerSignal: AbortSignal | undefined): Promise<Manifest> {
    const { registries, manifests, manifestCalls } = this.#shared;
    const version = ref.digest ?? ref.tag ?? 'latest';
    const image = formatReference(ref);
    const fetch = async (signal: AbortSignal): Promise<Manifest> => {
      const path = `manifests/${version}`;
      const response = await registries.call(this.#identity, {
        ref,
        path,
        method: 'GET',
        headers: { accept: ACCEPT },
        signal,
      });
      if (response.statusCode !== 200) throw await unexpected(response, ref);
      const contentType = header(response, 'content-type') ?? '';
      const bytes = await readBody(response, MAX_MANIFEST_BYTES, signal);
      if (contentType.startsWith('text/html')) throw badAnswer(response.host, 'sent a web page in place of a manifest');
      if (contentType.includes('+prettyjws')) throw invalidManifest(image, 'has schema version 1, and only 2 is read');
      if (bytes === undefined) throw invalidManifest(image, 'is larger than the limit of 4 MiB');

      const digest = digestOf(bytes, algorithmOf(ref.digest ?? 'sha256:'));
      for (const expected of [ref.digest, header(response, 'docker-content-digest')]) {
        if (expected === undefined || !isDigest(expected) || algorithmOf(expected) !== algorithmOf(digest)) continue;
        if (expected !== digest) throw digestMismatch(`The manifest of ${image}`, expected, digest);
      }
      const manifest = parseManifest(bytes, { image, contentType, digest });
      manifests.set(this.#keyOf(ref, digest), manifest, bytes.length);
      return manifest;
    };
    return manifestCalls.run(this.#keyOf(ref, version), fetch, callerSignal);
  }

  #callBlob(
    ref: Reference,
    digest: string,
    method: 'GET' | 'HEAD',
    headers: Record<string, string>,
    signal?: AbortSignal,
  ): Promise<Response> {
    checkDigest(digest);
    return this.#shared.registries.call(this.#identity, { ref, path: `blobs/${digest}`, method, headers, signal });
  }

  #download(image: Image, blob: BlobRef): Download {
    const ref = toReference(image);
    return (offset, signal) => this.#blobFrom(ref, blob, offset, signal);
  }

  async *#blobFrom(ref: Reference, blob: BlobRef, offset: number, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    if (offset > 0 && offset === blob.size) return;
    let response = await this.#callBlob(
      ref,
      blob.digest,
      'GET',
      offset > 0 ? { range: `bytes=${offset}-` } : {},
      signal,
    );
    const continues = response.statusCode === 206 && header(response, 'content-range')?.startsWith(`bytes ${offset}-`);
    if (!continues && (response.statusCode === 206 || response.statusCode === 416)) {
      discard(response);
      response = await this.#callBlob(ref, blob.digest, 'GET', {}, signal);
    }
    if (!continues && response.statusCode !== 200) throw await unexpected(response, ref, blob.digest);

    // A registry that knows no ranges starts over, and what we already have is skipped.
    let position = continues ? offset : 0;
    for await (const chunk of bodyOf(response, signal)) {
      const known = Math.max(0, offset - position);
      position += chunk.length;
      if (position > (blob.size ?? Infinity)) throw wrongSize(ref, blob);
      if (known < chunk.length) yield chunk.subarray(known);
    }
    if (position >= (blob.size ?? 0)) return;
    if (!continues && header(response, 'content-length') !== undefined) throw wrongSize(ref, blob);
    throw fault('RegistryUnavailable', `${response.host} ended the download of ${blob.digest} early`, {
      fix: 'If it lasts, check the registry and any proxy in front of it.',
    });
  }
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

function wrongSize(ref: Reference, { digest, size }: BlobRef): Problem {
  return waiting(
    'DigestMismatch',
    `${digest} in ${formatReference(ref)} does not have its stated size of ${size} bytes`,
    {
      fix: 'Push the image again, or check for a proxy or mirror that alters it.',
    },
  );
}
