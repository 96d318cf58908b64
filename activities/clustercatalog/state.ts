/** What a stored ClusterCatalog says, and what it should say. */
import { isDeepStrictEqual } from 'node:util';
import {
  catalogFinalizer,
  clusterCatalogOutcomeSchema,
  nameLabel,
  type ClusterCatalog,
  type ClusterCatalogOutcome,
  type ClusterCatalogStatus,
  type SeenCatalog,
} from '../../api/clustercatalog/index.js';
import { timestamp, withCondition, type Condition } from '../../api/kubernetes.js';
import { isPaused, isSettled, storedOutcome, summaryOf, type Summary, type Verdict } from '../../api/outcome.js';
import { blocked, explain } from '../../api/problem.js';
import { hashOf } from '../../clients/hash.js';
import { parseReference, pinReference } from '../../clients/oci/reference.js';

export type NewOutcome = Omit<ClusterCatalogOutcome, 'since'>;

/** What the status tells operator-controller to expect. */
export interface Promised {
  /** The image as the spec names it, or by digest once the spec names another repository. */
  image: string;
  digest: string;
  lastUnpacked?: string;
}

const LONGEST_LABEL = 63;
/** Temporal refuses an interval of centuries. */
const LONGEST_POLL_MINUTES = 10 * 365 * 24 * 60;

export function inputsOf({ metadata }: ClusterCatalog): string {
  return hashOf([metadata.uid, metadata.generation, metadata.deletionTimestamp]);
}

export function imageOf({ spec }: ClusterCatalog): string {
  return spec?.source?.image?.ref ?? '';
}

export function outcomeOn(object: ClusterCatalog): ClusterCatalogOutcome | undefined {
  return storedOutcome(object, clusterCatalogOutcomeSchema);
}

export function wantedOf({ metadata, spec }: ClusterCatalog): SeenCatalog['wanted'] {
  return metadata.deletionTimestamp ? 'Deleted' : (spec?.availabilityMode ?? 'Available');
}

export function pollMsOf(object: ClusterCatalog): number | undefined {
  const minutes = wantedOf(object) === 'Available' && object.spec?.source?.image?.pollIntervalMinutes;
  return minutes ? Math.min(minutes, LONGEST_POLL_MINUTES) * 60_000 : undefined;
}

export function promisedBy(object: ClusterCatalog): Promised | undefined {
  const pinned = object.status?.resolvedSource?.image.ref ?? '';
  const [repository, digest] = pinned.split('@');
  if (!digest || servingOf(object)?.status !== 'True') return undefined;
  const image = [imageOf(object), outcomeOn(object)?.served?.image].find((each) => repositoryOf(each) === repository);
  return { image: image ?? pinned, digest, lastUnpacked: object.status?.lastUnpacked };
}

export function seenOf(object: ClusterCatalog, url: string): SeenCatalog {
  const { state, ...seen } = judge(object, url);
  const image = imageOf(object);
  const outcome = outcomeOn(object);
  const { image: servedImage, ...served } = outcome?.served ?? { image: undefined };
  const own = servedImage === image && 'digest' in served ? served : undefined;
  // A poll that has begun is finished, also by a new run in an emptied Temporal.
  const isPolling = outcome?.inputs === seen.inputs && outcome.state !== 'Ready';
  const isCurrent = own ? !isPolling : servingOf(object)?.observedGeneration === object.metadata.generation;
  return {
    ...seen,
    name: object.metadata.name,
    image,
    wanted: wantedOf(object),
    settled: state === 'settled',
    resolved: isCurrent ? (promisedBy(object)?.digest ?? own?.digest) : undefined,
    served: own,
  };
}

export function checkSpec({ name, image }: Pick<SeenCatalog, 'name' | 'image'>): void {
  if (name.length > LONGEST_LABEL) {
    throw blocked(
      'InvalidSpec',
      `The name is too long for the label ${nameLabel}, by which extensions select a catalog`,
      {
        fix: `Create the ClusterCatalog under a name of at most ${LONGEST_LABEL} characters.`,
      },
    );
  }
  parseReference(image);
  if (/^(localhost|[^/]*[.:A-Z][^/]*)\//.test(image)) return;
  throw blocked('InvalidSpec', `spec.source.image.ref names no registry: ${image}`, {
    fix: 'Begin it with a host, such as docker.io/.',
  });
}

/** The label and the finalizers that it should have, or nothing if it has them. */
export function claimOf(object: ClusterCatalog): object | undefined {
  const { name, labels, finalizers = [] } = object.metadata;
  const holds = wantedOf(object) === 'Available' && name.length <= LONGEST_LABEL;
  const claim = {
    ...(labels?.[nameLabel] !== name &&
      name.length <= LONGEST_LABEL &&
      wantedOf(object) !== 'Deleted' && { labels: { [nameLabel]: name } }),
    ...(finalizers.includes(catalogFinalizer) !== holds && {
      finalizers: holds ? [...finalizers, catalogFinalizer] : finalizers.filter((each) => each !== catalogFinalizer),
    }),
  };
  return Object.keys(claim).length > 0 ? claim : undefined;
}

export function baseUrl(url: string, name: string): string {
  return `${url}/catalogs/${name}`;
}

/** The whole status that goes with an outcome. Trouble leaves `Serving` alone: without it, every extension stops. */
export function statusOf(object: ClusterCatalog, outcome: NewOutcome, url: string): ClusterCatalogStatus {
  const { status: old = {}, metadata } = object;
  const { resolvedSource, urls: _, lastUnpacked, ...bare } = old;
  const set = (
    all: Condition[] | undefined,
    type: string,
    isTrue: boolean,
    reason: string,
    message: string,
  ): Condition[] =>
    withCondition(all, {
      type,
      status: isTrue ? 'True' : 'False',
      reason,
      message,
      observedGeneration: metadata.generation,
    });

  if (outcome.state !== 'Ready') {
    const hopeless =
      ['InvalidSpec', 'InvalidReference'].includes(outcome.reason) ||
      (outcome.reason === 'NotACatalog' && imageOf(object).includes('@'));
    return {
      ...old,
      conditions: set(old.conditions, 'Progressing', !hopeless, hopeless ? 'Blocked' : 'Retrying', explain(outcome)),
    };
  }
  if (metadata.deletionTimestamp)
    return { ...bare, conditions: set(old.conditions, 'Serving', false, 'Unavailable', outcome.message) };
  const done = set(old.conditions, 'Progressing', true, 'Succeeded', 'The spec is carried out');
  if (!outcome.served)
    return { ...bare, conditions: set(done, 'Serving', false, 'UserSpecifiedUnavailable', outcome.message) };

  const ref = pinReference(outcome.served.image, outcome.served.digest);
  // Clients compare it by the second, so it moves with every digest.
  const now = timestamp(new Date(Math.max(Date.now(), Date.parse(lastUnpacked ?? '') + 1000 || 0)));
  return {
    ...bare,
    conditions: set(done, 'Serving', true, 'Available', outcome.message),
    resolvedSource: { type: 'Image', image: { ref } },
    urls: { base: baseUrl(url, metadata.name) },
    lastUnpacked: resolvedSource?.image.ref === ref ? (lastUnpacked ?? now) : now,
  };
}

/** Does this catalog need work? */
export function judge(object: ClusterCatalog | undefined, url: string): Verdict {
  if (!object) return { inputs: 'gone', paused: false, state: 'settled' };
  const seen = { inputs: inputsOf(object), paused: isPaused(object) };
  if (wantedOf(object) === 'Deleted')
    return { ...seen, state: claimOf(object) || promisedBy(object) ? 'unsettled' : 'settled' };
  const outcome = outcomeOn(object);
  if (!outcome || !isSettled(outcome, seen.inputs)) return { ...seen, state: 'unsettled' };
  const isIntact = !claimOf(object) && isDeepStrictEqual(statusOf(object, outcome, url), object.status);
  return { ...seen, state: isIntact ? 'settled' : 'drifted' };
}

export function summarize(object: ClusterCatalog): Summary {
  const { deletionTimestamp: since } = object.metadata;
  if (since) return { state: 'Deleting', message: 'It waits for its finalizers', since };
  const outcome = outcomeOn(object);
  return summaryOf(object, outcome?.inputs === inputsOf(object) ? outcome : undefined);
}

function servingOf({ status }: ClusterCatalog): Condition | undefined {
  return status?.conditions?.find(({ type }) => type === 'Serving');
}

function repositoryOf(image = ''): string | undefined {
  try {
    const { registry, repository } = parseReference(image);
    return `${registry}/${repository}`;
  } catch {
    return undefined;
  }
}
