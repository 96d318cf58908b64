/** What the parts of one pass over a Site's entries share. */
import type { ProblemFacts } from '../../api/problem.js';
import type { NamespacedRef } from '../../api/targets.js';
import type { Kube, KubeContext } from '../../clients/kubernetes/index.js';
import type { Downloads } from './downloads.js';
import type { Inventory } from './inventory.js';
import type { ObjectResult, Objects } from './objects.js';

export interface AddonSite {
  ref: NamespacedRef;
  /** Where the Site's ConfigMaps and Secrets are. */
  management: Pick<Kube, 'get'>;
  cluster: Kube;
  /** The same cluster, for helm. */
  context: KubeContext;
  downloads: Downloads;
  /** A release that has failed is tried again when this changes. */
  attempt: string;
  dryRun?: boolean;
  signal: AbortSignal;
}

export interface Pass extends AddonSite {
  objects: Objects;
  inventory: Inventory;
  /** The keys of all that any entry names. None of it is pruned. */
  wanted: Set<string>;
}

/** What became of one entry. */
export interface Applied {
  /** What was done, or would be in a dry run. */
  changes: string[];
  objects: ObjectResult[];
  /** Beside those of single objects. */
  problem?: ProblemFacts;
}
