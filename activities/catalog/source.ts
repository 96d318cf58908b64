import { isDeepStrictEqual } from 'node:util';
import {
  catalogOutcomeSchema,
  catalogSources,
  type Catalog,
  type CatalogInput,
  type CatalogOutcome,
  type CatalogSource,
} from '../../api/catalog/index.js';
import { parseDuration } from '../../api/duration.js';
import { timestamp, withCondition } from '../../api/kubernetes.js';
import { dated, isPaused, statusAnnotation, storedOutcome } from '../../api/outcome.js';
import { blocked, explain, fault } from '../../api/problem.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';

/** On upstream's CRD a status write raises `generation`, so change is told by a hash of the spec. */
export function inputsOf({ metadata, spec }: CatalogSource): string {
  return hashOf([metadata.uid, spec, metadata.deletionTimestamp]);
}

export function catalogOf(source: CatalogSource, target: CatalogInput): Catalog {
  const { name, uid } = source.metadata;
  const { image = '', pollingInterval } = source.spec ?? {};
  return { target, name, uid, image, pollingInterval, inputs: inputsOf(source), paused: isPaused(source) };
}

export function outcomeOn(source: CatalogSource): CatalogOutcome | undefined {
  return storedOutcome(source, catalogOutcomeSchema);
}

/** Undefined when the catalog is not polled, or the text is no usable interval. */
export function pollingMs(pollingInterval: string | undefined): number | undefined {
  const ms = parseDuration(pollingInterval ?? '');
  return ms !== undefined && ms >= 1000 ? Math.round(ms / 1000) * 1000 : undefined;
}

export function checkPollingInterval({ name, pollingInterval }: Catalog): void {
  if (!pollingInterval || parseDuration(pollingInterval) === 0 || pollingMs(pollingInterval)) return;
  throw blocked('InvalidSpec', `spec.pollingInterval of CatalogSource ${name} is ${JSON.stringify(pollingInterval)}`, {
    fix: 'Give a duration of at least 1s, such as 45m or 1h30m, or leave it out.',
  });
}

/** The live object, if it is still what the pass saw. Otherwise the pass is over. */
export function stillCurrent(source: CatalogSource | undefined, catalog: Catalog): CatalogSource {
  if (!source || inputsOf(source) !== catalog.inputs)
    throw fault('Superseded', `CatalogSource ${catalog.name} has changed`);
  return source;
}

/**
 * Writes an outcome to the annotation, which is the record on every CRD, and before that to the status where the CRD
 * has room. An outcome equal to the stored one writes nothing, apart from the time of a poll. Gives the
 * outcome as it is stored.
 */
export async function recordOutcome(
  kube: Kube,
  catalog: Catalog,
  next: Omit<CatalogOutcome, 'since'>,
): Promise<CatalogOutcome | undefined> {
  const plan = (live: CatalogSource): { outcome: CatalogOutcome; differs: boolean; latestImagePoll?: string } => {
    const old = outcomeOn(stillCurrent(live, catalog));
    const outcome = asStored(dated({ published: old?.published, ...next }, old));
    const differs = !isDeepStrictEqual(outcome, old);
    const polled = catalog.digest !== undefined && (differs || pollingMs(catalog.pollingInterval) !== undefined);
    return { outcome, differs, latestImagePoll: polled ? timestamp() : live.status?.latestImagePoll };
  };

  const withStatus = await kube.update(
    catalogSources,
    catalog,
    (live) => {
      const { outcome, latestImagePoll } = plan(live);
      const status = { ...statusOf(outcome, live), latestImagePoll };
      return isDeepStrictEqual(asStored({ ...live.status, ...status }), live.status) ? undefined : { status };
    },
    { subresource: 'status' },
  );
  const source = await kube.update(catalogSources, catalog, (live) => {
    const { outcome, differs, latestImagePoll } = plan(live);
    const notePoll = !withStatus && latestImagePoll !== live.status?.latestImagePoll;
    if (!differs && !notePoll) return undefined;
    return {
      metadata: { annotations: { [statusAnnotation]: JSON.stringify(outcome) } },
      ...(notePoll && { status: { latestImagePoll } }),
    };
  });
  return outcomeOn(stillCurrent(source, catalog));
}

function statusOf(outcome: CatalogOutcome, live: CatalogSource): object {
  const { fingerprint: _, changes: _changes, ...published } = outcome.published ?? {};
  const conditions = withCondition(live.status?.conditions, {
    type: 'Ready',
    status: outcome.state === 'Ready' ? 'True' : 'False',
    reason: outcome.reason,
    message: explain(outcome),
    observedGeneration: live.metadata.generation,
  });
  return { ...published, state: outcome.state, conditions };
}

/** Without the fields that are undefined. */
function asStored<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}
