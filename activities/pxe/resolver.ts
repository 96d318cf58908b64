import { setTimeout as sleep } from 'node:timers/promises';
import { isProblem, Problem } from '../../api/problem.js';
import type { BootConfiguration, BootImage, BootMode, Layers, PxeSettings } from '../../api/pxe/index.js';
import { formatReference, pinReference, type OciClient, type Reference } from '../../clients/oci/index.js';
import { SharedCalls } from '../../clients/shared-calls.js';
import { chooseEntry, pickLayers, rolesOf, suffice } from './layers.js';
import { allowedImage } from './urls.js';

export type ImageRequest = Pick<BootConfiguration, 'revision' | 'image' | 'architecture' | 'known' | 'adoptable'>;

/** One question to the registry about a reference, and what was learnt from the answer. */
interface Lookup {
  /** Infinity while it waits to be sent. */
  sentAt: number;
  digest: Promise<string>;
  /** By mode and architecture. */
  layers: Map<string, Promise<Layers>>;
  /** Those of `layers` that have been found. */
  answers: Map<string, BootImage>;
  /** The revisions that it has answered. One that asks again has met a problem, and needs news. */
  askers: Set<string>;
}

const keptMs = 60_000;

/**
 * Finds the layers of boot images. A fleet shares its requests, yet no configuration gets an answer that is older than
 * itself: pushing a tag and then editing a configuration always boots what was pushed.
 */
export class ImageResolver {
  readonly #oci: OciClient;
  readonly #settings: PxeSettings;
  readonly #lookups = new Map<string, Lookup>();
  readonly #noticedAt = new Map<string, number>();
  readonly #calls = new SharedCalls<BootImage>();

  constructor(oci: OciClient, settings: PxeSettings) {
    this.#oci = oci;
    this.#settings = settings;
  }

  /** Tells that a revision exists by now, so that any later answer will do for it. */
  notice(revision: string): void {
    if (!this.#noticedAt.has(revision)) this.#noticedAt.set(revision, performance.now());
  }

  forget(revision: string): void {
    this.#noticedAt.delete(revision);
  }

  /** The signal ends the wait. The requests go on, since others may share them. */
  resolve(request: ImageRequest, signal?: AbortSignal): Promise<BootImage> {
    return this.#calls.run(`${request.revision} ${request.architecture}`, () => this.#resolve(request), signal);
  }

  /** The answer, if one that is new enough has come already. A fleet's runs so save a step each. */
  atHand({ revision, image, architecture, known, adoptable }: ImageRequest): BootImage | undefined {
    if (known.digest || Object.keys({ ...known.layers, ...adoptable }).length > 0) return undefined;
    const lookup = this.#newEnough(formatReference(allowedImage(image, this.#settings)), revision);
    const answers = this.#settings.modes.map((mode) => lookup?.answers.get(`${mode} ${architecture}`));
    if (!answers.every((answer) => answer !== undefined)) return undefined;
    lookup?.askers.add(revision);
    return answers.reduce((all, answer) => ({ ...all, layers: { ...all.layers, ...answer.layers } }));
  }

  async #resolve({ revision, image, architecture, known, adoptable }: ImageRequest): Promise<BootImage> {
    const named = allowedImage(image, this.#settings);
    const ref = known.digest ? { ...named, digest: known.digest } : named;
    const result = { ...known, layers: { ...known.layers } };
    let lookup: Lookup | undefined;
    for (const mode of this.#settings.modes.filter((each) => !suffice(known.layers, each))) {
      if (suffice(adoptable, mode) && (await this.#mayAdopt(ref, adoptable, mode))) {
        for (const role of rolesOf(mode)) if (adoptable[role]) result.layers[role] = adoptable[role];
        continue;
      }
      lookup ??= this.#lookUp(ref, revision);
      const digest = (result.digest = await lookup.digest);
      const key = `${mode} ${architecture}`;
      const layers = lookup.layers.get(key) ?? this.#findLayers(ref, digest, architecture, mode);
      lookup.layers.set(key, layers);
      lookup.answers.set(key, { digest, layers: await layers });
      Object.assign(result.layers, await layers);
    }
    return result;
  }

  #newEnough(key: string, revision: string): Lookup | undefined {
    const last = this.#lookups.get(key);
    const noticedAt = this.#noticedAt.get(revision) ?? performance.now();
    return last && last.sentAt >= noticedAt && !last.askers.has(revision) ? last : undefined;
  }

  #lookUp(ref: Reference, revision: string): Lookup {
    const key = formatReference(ref);
    const shared = this.#newEnough(key, revision);
    if (shared) {
      shared.askers.add(revision);
      return shared;
    }
    const last = this.#lookups.get(key);
    const now = performance.now();
    // The more have shared the last answer, the longer the next question waits for company.
    const waitMs = last ? Math.min(last.sentAt, now) + Math.min(5000, 250 * last.askers.size) - now : 0;
    const send = (): Promise<string> => {
      lookup.sentAt = performance.now();
      setTimeout(() => this.#lookups.get(key) === lookup && this.#lookups.delete(key), keptMs).unref();
      return this.#oci.resolveDigest(ref);
    };
    const digest = sleep(Math.max(0, waitMs)).then(send);
    const lookup: Lookup = {
      sentAt: Infinity,
      digest,
      layers: new Map(),
      answers: new Map(),
      askers: new Set([revision]),
    };
    this.#lookups.set(key, lookup);
    return lookup;
  }

  async #findLayers(ref: Reference, digest: string, architecture: string, mode: BootMode): Promise<Layers> {
    try {
      const manifest = await this.#oci.getImageManifest(pinReference(ref, digest), (index) =>
        chooseEntry(index, architecture, mode),
      );
      const layers = pickLayers(manifest, mode, formatReference(ref));
      await Promise.all(layers.map(([, layer]) => this.#oci.headBlob(ref, layer)));
      return Object.fromEntries(layers.map(([role, layer]) => [role, layer.digest]));
    } catch (error) {
      // A better image may be pushed under the tag, and nothing in Kubernetes would tell.
      const mendable = isProblem(error) && error.facts.kind === 'blocked' && !ref.digest;
      throw mendable ? new Problem({ ...error.facts, kind: 'waiting' }) : error;
    }
  }

  /** Only the registry's word that a layer is gone stands against a Ready child. An outage does not. */
  async #mayAdopt(ref: Reference, layers: Layers, mode: BootMode): Promise<boolean> {
    const digests = rolesOf(mode).flatMap((role) => layers[role] ?? []);
    const checks = await Promise.allSettled(digests.map((digest) => this.#oci.headBlob(ref, digest)));
    return !checks.some((check) => check.status === 'rejected' && isProblem(check.reason, 'BlobNotFound'));
  }
}
