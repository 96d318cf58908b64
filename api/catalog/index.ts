import { z } from 'zod';
import type { Condition, Kind, KubeObject } from '../kubernetes.js';
import { outcomeSchema } from '../outcome.js';
import type { Gone, Seen, WorkflowSpec } from '../runs.js';
import { clusterRef, idOf, isSitePart, sitePart } from '../targets.js';

const apiVersion = 'core.catalogd.io/v1beta1';

export interface CatalogSource extends KubeObject {
  spec?: { image?: string; pollingInterval?: string };
  status?: { latestImagePoll?: string; conditions?: Condition[] };
}

export const catalogSources: Kind<CatalogSource> = {
  apiVersion,
  kind: 'CatalogSource',
  plural: 'catalogsources',
  namespaced: false,
};
export const packages: Kind = { apiVersion, kind: 'Package', plural: 'packages', namespaced: false };
export const bundles: Kind = { apiVersion, kind: 'BundleMetadata', plural: 'bundlemetadata', namespaced: false };

export const changesSchema = z.object({
  /** The digest that was there before. */
  from: z.string(),
  /** Counts, in one line. */
  summary: z.string(),
  /** A line for each change. A long list is cut short and ends with a count. */
  details: z.array(z.string()),
});

/** What a new digest has changed. */
export type CatalogChanges = z.infer<typeof changesSchema>;

export const publicationSchema = z.object({
  digest: z.string(),
  packages: z.number(),
  bundles: z.number(),
  /** A hash of the published objects' names and contents: it shows whether one was changed or deleted since. */
  fingerprint: z.string(),
  /** Entries that Kubernetes cannot store. Like `warnings`, a long list is cut short and ends with a count. */
  skipped: z.array(z.string()),
  /** Breaches of the rules of `opm validate`. */
  warnings: z.array(z.string()),
  /** A run's result has it only if that run brought the digest. */
  changes: changesSchema.optional(),
});

/** A catalog version that was published whole. */
export type Publication = z.infer<typeof publicationSchema>;

export const catalogOutcomeSchema = outcomeSchema.extend({
  /** Outlives later failures, as the objects do. */
  published: publicationSchema.optional(),
  /** The digest whose content made the run fail. */
  failedDigest: z.string().optional(),
});

export type CatalogOutcome = z.infer<typeof catalogOutcomeSchema>;

const catalogInput = z.union([clusterRef, sitePart]);

export type CatalogInput = z.infer<typeof catalogInput>;

/** A CatalogSource as one pass saw it. */
export interface Catalog extends Seen {
  target: CatalogInput;
  name: string;
  uid: string;
  image: string;
  pollingInterval?: string;
  /** Set once the image is resolved. */
  digest?: string;
}

export interface CatalogWrites {
  created: number;
  updated: number;
  pruned: number;
}

export type CatalogResult =
  ({ state: 'Ready' } & Omit<Publication, 'fingerprint'> & CatalogWrites) | (Gone & Pick<CatalogWrites, 'pruned'>);

export const syncCatalogSpec: WorkflowSpec<CatalogInput, CatalogResult> = {
  type: 'syncCatalog',
  lifecycle: 'catalog',
  input: catalogInput,
  id: (input) => idOf('catalog', input),
  summary: (input) => `Publish the operator catalog ${isSitePart(input) ? input.part : input.name}`,
};
