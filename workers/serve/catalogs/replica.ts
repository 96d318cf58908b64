import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { CatalogContents, Content } from '../../../activities/clustercatalog/contents.js';
import { promisedBy, type Promised } from '../../../activities/clustercatalog/state.js';
import { clusterCatalogs, type ClusterCatalog } from '../../../api/clustercatalog/index.js';
import { messageOf } from '../../../api/problem.js';
import type { Kube, Store } from '../../../clients/kubernetes/index.js';

interface Surroundings {
  kube: Kube;
  store: Store<ClusterCatalog>;
  contents: CatalogContents;
  signal: AbortSignal;
  log: Logger;
}

export type Found = (Content & Promised) | 'unknown' | 'not yet';

const readWithinMs = 4000;
/** operator-controller's pauses between attempts grow to minutes, and its older releases wait 10 s for an answer. */
const holdMs = 8000;
/** After a failure, requests do not each send this worker to the registry. */
const restMs = 2000;

/** This worker's copy of every catalog that is Serving, whichever worker ran the steps. */
export class Replica {
  readonly #with: Surroundings;
  readonly #failed = new LRUCache<string, true>({ max: 1000, ttl: restMs });

  constructor(surroundings: Surroundings) {
    this.#with = surroundings;
  }

  /** The content that the status names now. operator-controller keeps what it gets under that digest for good. */
  async find(name: string): Promise<Found> {
    for (const deadline = Date.now() + holdMs; Date.now() < deadline;) {
      const object = await this.#read(name);
      if (object === 'not yet') return object;
      const promised = object && promisedBy(object);
      if (!promised) return 'unknown';
      const content = await this.#with.contents.find(promised);
      if (content) return { ...content, ...promised };
      // The status may move meanwhile, so it is read again afterwards.
      const late = sleep(Math.max(0, deadline - Date.now()), false, { ref: false });
      if (!(await Promise.race([this.#fetch(name, promised), late]))) break;
    }
    return 'not yet';
  }

  /** Fetches each digest as soon as a status names it, and removes those that none does. */
  async keepUp(sweepMs: number): Promise<void> {
    const { store, contents, signal } = this.#with;
    const fetch = (object: ClusterCatalog | undefined): Promised[] => {
      const promised = object && promisedBy(object);
      if (promised) void this.#fetch(object.metadata.name, promised);
      return promised ? [promised] : [];
    };
    await store.ready;
    store.onChange(fetch);
    while (!signal.aborted) {
      await contents.keepOnly(store.list().flatMap(fetch));
      await sleep(Math.min(sweepMs, 60_000), undefined, { signal }).catch(() => undefined);
    }
  }

  /** A watch can lag, so it is only what is left while the API server is away. */
  async #read(name: string): Promise<ClusterCatalog | undefined | 'not yet'> {
    const { kube, store } = this.#with;
    try {
      return await kube.within(AbortSignal.timeout(readWithinMs)).get(clusterCatalogs, { name });
    } catch {
      return store.synced ? store.get({ name }) : 'not yet';
    }
  }

  /** It outlives the request that asked: the client will be back. */
  async #fetch(name: string, promised: Promised): Promise<boolean> {
    const { contents, signal, log } = this.#with;
    const key = `${promised.image} ${promised.digest}`;
    if (this.#failed.has(key)) return false;
    try {
      await contents.get(promised, signal);
      return true;
    } catch (error) {
      if (!signal.aborted && !this.#failed.has(key))
        log.warn(
          { workflowId: `clustercatalog/${name}` },
          `This worker cannot serve ${promised.digest} yet: ${messageOf(error)}`,
        );
      this.#failed.set(key, true);
      return false;
    }
  }
}
