import { z } from 'zod';
import { changesSchema } from '../catalog/index.js';
import type { Condition, Kind, KubeObject } from '../kubernetes.js';
import { outcomeSchema } from '../outcome.js';
import { isProblem, Problem } from '../problem.js';
import type { Gone, Seen, WorkflowSpec } from '../runs.js';
import { clusterRef, idOf } from '../targets.js';

export interface ClusterCatalogStatus {
  conditions?: Condition[];
  resolvedSource?: { type: 'Image'; image: { ref: string } };
  urls?: { base: string };
  lastUnpacked?: string;
}

export interface ClusterCatalog extends KubeObject {
  spec?: {
    source?: { image?: { ref?: string; pollIntervalMinutes?: number } };
    availabilityMode?: 'Available' | 'Unavailable';
  };
  status?: ClusterCatalogStatus;
}

export const clusterCatalogs: Kind<ClusterCatalog> = {
  apiVersion: 'olm.operatorframework.io/v1',
  kind: 'ClusterCatalog',
  plural: 'clustercatalogs',
  namespaced: false,
};

/** catalogd's own, so that each can take over the other's objects. */
export const catalogFinalizer = 'olm.operatorframework.io/delete-server-cache';
/** Extensions select catalogs by it. */
export const nameLabel = 'olm.operatorframework.io/metadata.name';

const servedSchema = z.object({
  digest: z.string(),
  packages: z.number(),
  bundles: z.number(),
  /** A run's result has it only if that run brought the digest. */
  changes: changesSchema.optional(),
});

/** A catalog version that was unpacked whole. */
export type Served = z.infer<typeof servedSchema>;

export const clusterCatalogOutcomeSchema = outcomeSchema.extend({
  /** With the spec's reference that led to it. It outlives later failures, as the content does. */
  served: servedSchema.extend({ image: z.string() }).optional(),
  /** The digest whose content made the run fail. */
  failedDigest: z.string().optional(),
});

export type ClusterCatalogOutcome = z.infer<typeof clusterCatalogOutcomeSchema>;

/** A ClusterCatalog as one pass saw it. */
export interface SeenCatalog extends Seen {
  name: string;
  image: string;
  wanted: 'Available' | 'Unavailable' | 'Deleted';
  /** Nothing in Kubernetes calls for a run. */
  settled: boolean;
  /** What `image` was last resolved to, by slipway or by catalogd. */
  resolved?: string;
  served?: Served;
  /** Set once the pass has chosen one. */
  digest?: string;
}

export type ClusterCatalogInput = z.infer<typeof clusterRef>;

export type ClusterCatalogResult = ({ state: 'Ready'; url: string } & Served) | { state: 'Unavailable' } | Gone;

export const serveCatalogSpec: WorkflowSpec<ClusterCatalogInput, ClusterCatalogResult> = {
  type: 'serveCatalog',
  lifecycle: 'clustercatalog',
  input: clusterRef,
  id: (input) => idOf('clustercatalog', input),
  summary: ({ name }) => `Serve the operator catalog ${name}`,
};

/** catalogd's webhook fails closed, so it refuses ClusterCatalogs for as long as it outlives catalogd. */
export function namingWebhook(error: unknown): unknown {
  if (!isProblem(error) || !/failed calling webhook "[^"]*olm\.operatorframework\.io"/.test(error.message))
    return error;
  const fix =
    'If catalogd is stopped, run `kubectl delete mutatingwebhookconfiguration catalogd-mutating-webhook-configuration`.';
  return new Problem({ ...error.facts, kind: 'waiting', reason: 'WebhookLeftBehind', fix });
}
