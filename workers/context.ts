import type { IncomingMessage, ServerResponse } from 'node:http';
import { join } from 'node:path';
import type { Logger } from 'pino';
import {
  readSecretValue,
  Kube,
  loadContext,
  Stores,
  type KubeContext,
  type StoreHealth,
} from '../clients/kubernetes/index.js';
import { ContentCache, defaultCacheDir } from '../clients/cache.js';
import { OciClient } from '../clients/oci/index.js';
import type { Watch } from '../starters/watches/watched.js';
import type { Settings } from './flags/index.js';
import type { Listener } from './http.js';
import { createLog } from './log.js';

/** What a worker's lifecycles share. */
export interface WorkerContext {
  settings: Settings;
  log: Logger;
  /** Aborts when the worker stops. */
  signal: AbortSignal;
  cacheDir: string;
  cache: ContentCache;
  oci: OciClient;
  /** Rejects when there is no kubeconfig, which only PowerVS can do without. */
  cluster(this: void): Promise<Cluster>;
}

export interface Cluster {
  kube: Kube;
  stores: Stores;
  context: KubeContext;
}

/** What a lifecycle adds to a worker. */
export interface LifecycleParts {
  activities: object;
  watch?: Watch;
  /** Answers the requests to `--listen`. */
  routes?(this: void, request: IncomingMessage, response: ServerResponse): Promise<void>;
  /** Starts a server on an address of its own. */
  listen?(this: void): Promise<Listener>;
  /** The watches that `routes` or that server answers from. */
  routeWatches?(this: void): StoreHealth[];
  /** For `--dry-run`: the writes that the worker would make now, one a line. */
  plannedWrites?(this: void): Promise<string[]>;
  close?(this: void): Promise<void>;
}

export function createContext(settings: Settings, log: Logger, signal: AbortSignal): WorkerContext {
  let connected: Promise<Cluster> | undefined;
  const connect = async (): Promise<Cluster> => {
    const context = await loadContext();
    const kube = Kube.of(context);
    const namespaces = settings.namespaces.length > 0 ? settings.namespaces : undefined;
    return { context, kube, stores: new Stores(kube, { signal, namespaces, onError: (message) => log.warn(message) }) };
  };
  const cluster = (): Promise<Cluster> =>
    (connected ??= connect().catch((error: unknown) => {
      connected = undefined;
      throw error;
    }));

  const cacheDir = settings.cacheDir ?? defaultCacheDir();
  const cache = new ContentCache({
    dir: cacheDir,
    maxBytes: settings.cacheGib * 2 ** 30,
  });
  const pullSecrets = (): Promise<string[]> =>
    Promise.all(
      settings.pullSecret.map(async (ref) =>
        String(await readSecretValue((await cluster()).kube, ref, '.dockerconfigjson')),
      ),
    );
  const oci = new OciClient({
    cache,
    originsDir: join(cacheDir, 'origins'),
    registriesConf: settings.registriesConf,
    pullSecrets,
    plainHttpRegistries: settings.plainHttpRegistries,
    caFile: settings.caFile,
  });
  return { settings, log, signal, cacheDir, cache, oci, cluster };
}

/** For a command that reaches registries as a worker with these settings would. */
export function ociOf(settings: Settings): OciClient {
  return createContext(settings, createLog('error'), new AbortController().signal).oci;
}
