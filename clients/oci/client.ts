import { open, type FileHandle } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { isProblem, Problem } from '../../api/problem.js';
import type { ContentCache } from '../cache.js';
import { verifiedDownload, type Download } from '../download.js';
import { SharedCalls } from '../shared-calls.js';
import { checkDigest, digestOf } from './digest.js';
import { invalidManifest, type Descriptor, type ImageIndex, type ImageManifest, type Manifest } from './manifest.js';
import { locationsOf, readRegistriesConf, type Location, type ReferenceKind } from './mirrors.js';
import { Origins } from './origins.js';
import { checkPolicy } from './policy.js';
import { formatReference, pinReference, toReference, type Reference } from './reference.js';
import { Registries, type Identity } from './registries.js';
import { Repository, wrongSize, type BlobRef } from './repository.js';
import type { TransportOptions } from './transport.js';

export interface OciOptions extends TransportOptions {
  cache: ContentCache;
  /** Where it is noted who may have which blob of the cache. Default: in memory, so a new process downloads anew. */
  originsDir?: string | undefined;
  /** The folder of `config.json`. Default: `DOCKER_CONFIG`, else `~/.docker`. */
  dockerConfigDir?: string | undefined;
  /** The `.dockerconfigjson` texts of pull Secrets. Asked whenever a registry wants a login. */
  pullSecrets?: (() => Promise<string[]>) | undefined;
  /** Hosts, with their ports, that speak plain HTTP. Loopback needs no listing. */
  plainHttpRegistries?: readonly string[] | undefined;
  /** A `registries.conf`. It and the `policy.json` beside it are read at each request. */
  registriesConf?: string | undefined;
}

/** What the clients made by `withPullSecrets` and `namedAs` have in common with their parent. */
interface Shared {
  registries: Registries;
  origins: Origins;
  manifests: LRUCache<string, Manifest>;
  manifestCalls: SharedCalls<Manifest>;
  digestCalls: SharedCalls<string>;
  proofs: SharedCalls<string | undefined>;
}

type Image = Reference | string;

const MAX_INDEX_DEPTH = 4;
const CACHED_MANIFEST_BYTES = 16 * 2 ** 20;

/** Pulls from OCI registries and their mirrors. All content that it returns has been checked against its digest. */
export class OciClient {
  readonly #options: OciOptions;
  readonly #shared: Shared;
  readonly #identity: Identity;
  readonly #named: Reference | undefined;

  /** `parent` is for `withPullSecrets` and `namedAs`. */
  constructor(options: OciOptions, parent?: { client: OciClient; id: string; named?: Reference }) {
    const env = options.env ?? process.env;
    const configDir = options.dockerConfigDir || env.DOCKER_CONFIG || join(homedir(), '.docker');
    this.#options = options;
    this.#named = parent?.named;
    this.#identity = {
      id: parent?.id ?? '',
      env,
      dockerConfigFile: join(configDir, 'config.json'),
      pullSecrets: options.pullSecrets ?? ((): Promise<string[]> => Promise.resolve([])),
    };
    this.#shared = parent
      ? parent.client.#shared
      : {
          registries: new Registries(options, options.plainHttpRegistries ?? []),
          origins: new Origins(options.originsDir),
          manifests: new LRUCache({ maxSize: CACHED_MANIFEST_BYTES, sizeCalculation: ({ size }) => size }),
          manifestCalls: new SharedCalls(),
          digestCalls: new SharedCalls(),
          proofs: new SharedCalls(),
        };
  }

  /** A client that tries these `.dockerconfigjson` texts first. It uses this one's connections and needs no closing. */
  withPullSecrets(texts: readonly string[]): OciClient {
    if (texts.length === 0) return this;
    const id = digestOf(Buffer.from(JSON.stringify([this.#identity.id, texts])));
    const pullSecrets = async (): Promise<string[]> => [...texts, ...(await this.#identity.pullSecrets())];
    return new OciClient({ ...this.#options, pullSecrets }, { client: this, id, named: this.#named });
  }

  /**
   * A client for the parts of the image that a spec names so. They are fetched by digest, yet from the mirrors that
   * serve the spec's kind of reference. Any other client asks all mirrors for them.
   */
  namedAs(image: Image): OciClient {
    return new OciClient(this.#options, { client: this, id: this.#identity.id, named: toReference(image) });
  }

  /** What the reference names now. Always asks the registry: with one HEAD, once it is logged in. */
  async resolveDigest(image: Image, signal?: AbortSignal): Promise<string> {
    const ref = toReference(image);
    const { registriesConf } = this.#options;
    if (registriesConf) await checkPolicy(join(dirname(registriesConf), 'policy.json'), ref);
    const resolve = (shared: AbortSignal): Promise<string> =>
      this.namedAs(ref).#ask(
        ref,
        shared,
        async (repository) =>
          (await repository.headManifest()) ?? this.#remember(ref, await repository.getManifest()).digest,
      );
    return this.#shared.digestCalls.run(this.#keyOf(ref, ref.digest ?? ref.tag), resolve, signal);
  }

  /** The manifest or index. One that is named by digest comes from memory when it can: do not change it. */
  async getManifest(image: Image, signal?: AbortSignal): Promise<Manifest> {
    const ref = toReference(image);
    const key = this.#keyOf(ref, ref.digest ?? ref.tag);
    const client = ref.digest ? this : this.namedAs(ref);
    const fetch = async (shared: AbortSignal): Promise<Manifest> =>
      this.#remember(ref, await client.#ask(ref, shared, (repository) => repository.getManifest()));
    return this.#shared.manifests.get(key) ?? this.#shared.manifestCalls.run(key, fetch, signal);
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
    const wanted = typeof blob === 'string' ? { digest: blob } : blob;
    return this.#ask(toReference(image), signal, (repository) => repository.headBlob(wanted));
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

  /** The path of a blob in the cache. One that this repository has sent to this login before costs no request. */
  async blobPath(image: Image, blob: BlobRef, signal?: AbortSignal): Promise<string> {
    const fresh = await this.#proveAccess(image, blob, signal);
    return fresh ?? this.#options.cache.fetch(blob.digest, this.#download(image, blob), signal);
  }

  /** Like `blobPath`, but open, and so safe from eviction. The caller closes it. */
  async openBlob(image: Image, blob: BlobRef, signal?: AbortSignal): Promise<FileHandle> {
    const fresh = await this.#proveAccess(image, blob, signal);
    const file = fresh === undefined ? undefined : await open(fresh).catch(() => undefined);
    return file ?? this.#options.cache.open(blob.digest, this.#download(image, blob), signal);
  }

  /** Ends all connections, also those of the clients that were made from this one. */
  close(): Promise<void> {
    return this.#shared.registries.close();
  }

  #keyOf({ registry, repository }: Reference, version = 'latest'): string {
    return `${this.#identity.id} ${registry}/${repository} ${version}`;
  }

  #remember(ref: Reference, manifest: Manifest): Manifest {
    this.#shared.manifests.set(this.#keyOf(ref, manifest.digest), manifest);
    return manifest;
  }

  /**
   * Has the repository send the whole blob once, even if the cache holds it from elsewhere: a yes to a HEAD proves
   * nothing. Gives its path if it has only just arrived in the cache.
   */
  async #proveAccess(image: Image, blob: BlobRef, callerSignal?: AbortSignal): Promise<string | undefined> {
    const { origins, proofs } = this.#shared;
    const key = this.#keyOf(toReference(image), blob.digest);
    const prove = async (signal: AbortSignal): Promise<string | undefined> => {
      if (await origins.has(key)) return undefined;
      let asked = false;
      const download: Download = (offset, stop) => {
        asked = true;
        return this.#download(image, blob)(offset, stop);
      };
      const path = await this.#options.cache.fetch(blob.digest, download, signal);
      if (!asked) for await (const _ of this.streamBlob(image, blob, signal));
      await origins.add(key);
      return asked ? path : undefined;
    };
    return proofs.run(key, prove, callerSignal);
  }

  #download(image: Image, blob: BlobRef): Download {
    const ask = (offset: number, signal: AbortSignal): Promise<AsyncIterable<Uint8Array>> =>
      this.#ask(toReference(image), signal, (repository) => repository.getBlob(blob, offset));
    return async function* (offset, signal) {
      if (offset === 0 || offset !== blob.size) yield* await ask(offset, signal);
    };
  }

  /** Asks each place in turn until one answers. If none does, the problem is the last one's, with the others' reasons. */
  async #ask<T>(ref: Reference, signal: AbortSignal | undefined, ask: (from: Repository) => Promise<T>): Promise<T> {
    const earlier: string[] = [];
    let last: Problem | undefined;
    for (const location of await this.#locationsOf(ref)) {
      try {
        return await ask(new Repository(location, this.#shared.registries, this.#identity, signal));
      } catch (error) {
        if (!isProblem(error)) throw error;
        const tried = earlier.length > 0 ? `; mirrors tried first: ${earlier.join(', ')}` : '';
        last = new Problem({ ...error.facts, message: error.facts.message + tried });
        earlier.push(`${location.registry} (${error.facts.reason})`);
      }
    }
    throw last;
  }

  async #locationsOf(ref: Reference): Promise<Location[]> {
    const { registriesConf } = this.#options;
    if (!registriesConf) return [ref];
    const isNamed = this.#named?.registry === ref.registry && this.#named.repository === ref.repository;
    const named = isNamed ? this.#named : undefined;
    const kind: ReferenceKind | undefined = named && (named.digest ? 'digest' : 'tag');
    const locations = locationsOf(await readRegistriesConf(registriesConf), named ?? ref, kind);
    return locations.map((location) => (ref.digest ? { ...location, digest: ref.digest } : location));
  }
}
