import { keyOf, type Kind, type KubeObject, type ObjectRef } from '../../api/kubernetes.js';
import type { Kube, ListOptions } from './client.js';
import { listAndWatch } from './watch.js';

export interface StoreHealth {
  name: string;
  /** A first list has arrived. Until then, an absent object means nothing. */
  synced: boolean;
  /** Time since the API server was last heard from. A quiet, healthy watch stays under a minute. */
  ageMs: number;
  error?: string;
}

interface Feed {
  synced: boolean;
  heardAt: number;
  error?: string;
}

/** `object` is undefined when it was deleted, and `old` when it is new. */
type Listener<T> = (object: T | undefined, old: T | undefined) => void;

/** The objects of one kind, in memory and kept fresh by a watch. */
export class Store<T extends KubeObject> {
  readonly kind: Kind<T>;
  /** Resolves once `synced` is true. */
  readonly ready: Promise<void>;
  readonly #objects = new Map<string, T>();
  readonly #listeners: Listener<T>[] = [];
  readonly #indexers: Listener<T>[] = [];
  readonly #feeds: Feed[] = [];

  constructor(kube: Kube, kind: Kind<T>, options: ListOptions & StoresOptions) {
    this.kind = kind;
    const scopes = options.namespace === undefined && kind.namespaced ? options.namespaces : undefined;
    const feeds = (scopes ?? [options.namespace]).map((namespace) => this.#feed(kube, { ...options, namespace }));
    this.ready = Promise.all(feeds).then(() => undefined);
  }

  get synced(): boolean {
    return this.#feeds.every(({ synced }) => synced);
  }

  get health(): StoreHealth {
    const ageMs = Date.now() - Math.min(...this.#feeds.map(({ heardAt }) => heardAt));
    return { name: this.kind.plural, synced: this.synced, ageMs, error: this.#feeds.find(({ error }) => error)?.error };
  }

  get(ref: ObjectRef): T | undefined {
    return this.#objects.get(keyOf(ref));
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  /** Listeners run after the store and its indexes have the change. */
  onChange(listener: Listener<T>): void {
    this.#listeners.push(listener);
  }

  /** Keeps an index, and returns its look-up. */
  index(keysOf: (object: T) => string[]): (key: string) => T[] {
    const index = new Map<string, Set<T>>();
    const indexer: Listener<T> = (object, old) => {
      for (const key of old ? keysOf(old) : []) {
        if (old && index.get(key)?.delete(old) && index.get(key)?.size === 0) index.delete(key);
      }
      if (object) for (const key of keysOf(object)) index.set(key, (index.get(key) ?? new Set<T>()).add(object));
    };
    for (const object of this.#objects.values()) indexer(object, undefined);
    this.#indexers.push(indexer);
    return (key) => [...(index.get(key) ?? [])];
  }

  /** Starts one watch, and resolves at its first list. */
  #feed(kube: Kube, options: ListOptions & StoresOptions): Promise<void> {
    const feed: Feed = { synced: false, heardAt: Date.now() };
    this.#feeds.push(feed);
    return new Promise((resolve) => {
      void listAndWatch(kube, this.kind, options, {
        listed: (objects) => {
          this.#replace(objects, this.kind.namespaced ? options.namespace : undefined);
          feed.synced = true;
          resolve();
        },
        changed: (object) => this.#set(keyOf(object.metadata), object),
        deleted: (object) => this.#set(keyOf(object.metadata), undefined),
        alive: () => Object.assign(feed, { heardAt: Date.now(), error: undefined }),
        failed: (message) => {
          if (message !== feed.error) options.onError?.(message);
          feed.error = message;
        },
      });
    });
  }

  #replace(objects: T[], namespace: string | undefined): void {
    const listed = new Map(objects.map((object) => [keyOf(object.metadata), object]));
    for (const [key, { metadata }] of this.#objects) {
      if (!listed.has(key) && (namespace === undefined || metadata.namespace === namespace)) this.#set(key, undefined);
    }
    for (const [key, object] of listed) {
      if (this.#objects.get(key)?.metadata.resourceVersion !== object.metadata.resourceVersion) this.#set(key, object);
    }
  }

  #set(key: string, object: T | undefined): void {
    const old = this.#objects.get(key);
    if (object) this.#objects.set(key, object);
    else this.#objects.delete(key);
    for (const listener of [...this.#indexers, ...this.#listeners]) listener(object, old);
  }
}

export interface StoresOptions {
  /** Ends every watch. */
  signal: AbortSignal;
  /** Limits namespaced kinds. Default: all namespaces. */
  namespaces?: string[];
  /** Hears of each new way in which a watch fails. */
  onError?(message: string): void;
}

/** A process's stores: whoever asks for the same kind shares one watch. */
export class Stores {
  readonly #kube: Kube;
  readonly #options: StoresOptions;
  readonly #stores = new Map<string, Store<KubeObject>>();

  constructor(kube: Kube, options: StoresOptions) {
    this.#kube = kube;
    this.#options = options;
  }

  of<T extends KubeObject>(kind: Kind<T>, options: ListOptions = {}): Store<T> {
    const { namespace, labelSelector, fieldSelector, metadataOnly = false } = options;
    const key = JSON.stringify([kind.apiVersion, kind.plural, namespace, labelSelector, fieldSelector, metadataOnly]);
    if (!this.#stores.has(key)) {
      this.#stores.set(key, new Store<KubeObject>(this.#kube, kind, { ...this.#options, ...options }));
    }
    return this.#stores.get(key) as unknown as Store<T>;
  }

  get health(): StoreHealth[] {
    return [...this.#stores.values()].map(({ health }) => health);
  }
}
