/** What a Site's entries have put into its cluster, kept in a ConfigMap there. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { configMaps, keyOf, type ConfigMap, type KubeObject } from '../../api/kubernetes.js';
import { blocked } from '../../api/problem.js';
import { pruneAnnotation } from '../../api/site/addons.js';
import type { NamespacedRef } from '../../api/targets.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';

const contentSchema = z.object({
  /** By key: the entry, apiVersion, kind, namespace and name of what is to be pruned when it leaves. */
  prunable: z.record(z.string(), z.tuple([z.string(), z.string(), z.string(), z.string(), z.string()])),
  /** By key: the hash of each Job and Pod that is not to run again. */
  ran: z.record(z.string(), z.string()),
});

type Content = z.infer<typeof contentSchema>;

/** What a ConfigMap holds. */
const mostBytes = 1_000_000;

/** In place of an apiVersion, for a Helm release. */
export const helmRelease = 'helm';

/** Their deletion takes other objects, or data, with it. */
const precious = ['Namespace', 'CustomResourceDefinition', 'PersistentVolumeClaim', 'PersistentVolume'];

export function allowsPruning({ kind, metadata }: KubeObject): boolean {
  const choice = metadata.annotations?.[pruneAnnotation];
  return choice === undefined ? !precious.includes(kind) : choice === 'true';
}

export class Inventory {
  readonly prunable: Content['prunable'];
  readonly ran: Content['ran'];
  readonly #cluster: Kube;
  readonly #site: NamespacedRef;
  #stored: ConfigMap | undefined;

  private constructor(cluster: Kube, site: NamespacedRef, stored: ConfigMap | undefined) {
    this.#cluster = cluster;
    this.#site = site;
    this.#stored = stored;
    const { prunable, ran } = contentOf(stored);
    this.prunable = prunable;
    this.ran = ran;
  }

  static async read(cluster: Kube, site: NamespacedRef): Promise<Inventory> {
    return new Inventory(cluster, site, await cluster.get(configMaps, refOfInventory(site)));
  }

  /** Writes it if it has changed, and only over the version that was read. */
  async save(): Promise<void> {
    const content = { prunable: this.prunable, ran: this.ran };
    if (isDeepStrictEqual(content, contentOf(this.#stored))) return;
    const ref = refOfInventory(this.#site);
    const data = { site: keyOf(this.#site), inventory: JSON.stringify(content) };
    if (Buffer.byteLength(data.inventory) > mostBytes)
      throw blocked('LimitExceeded', 'The names of the objects to be pruned are past the limit of 1 MB', {
        fix: 'Turn `prune` off for the largest entries, or install them as charts.',
      });
    const resourceVersion = this.#stored?.metadata.resourceVersion;
    this.#stored = await (resourceVersion
      ? this.#cluster.patch(configMaps, ref, { metadata: { resourceVersion }, data })
      : this.#cluster.create(configMaps, { apiVersion: 'v1', kind: 'ConfigMap', metadata: ref, data }));
  }
}

function refOfInventory(site: NamespacedRef): NamespacedRef {
  return { namespace: 'kube-system', name: `slipway-addons-${hashOf(keyOf(site))}` };
}

function contentOf(stored: ConfigMap | undefined): Content {
  if (!stored) return { prunable: {}, ran: {} };
  try {
    return contentSchema.parse(JSON.parse(stored.data?.inventory ?? ''));
  } catch {
    throw blocked('InventoryUnreadable', `The ConfigMap ${keyOf(stored.metadata)} in the Site's cluster is damaged`, {
      fix: 'Delete it. What had left the manifests by then is not pruned.',
    });
  }
}
