import type { CatalogSource } from '../../api/catalog/index.js';
import type { KubeObject } from '../../api/kubernetes.js';
import { isPaused, isSettled, summaryOf, type Summary, type Verdict } from '../../api/outcome.js';
import { fingerprintOf, ownerOf } from './marks.js';
import { inputsOf, outcomeOn } from './source.js';

/** Does this catalog need work? `objects` gives those whose owner has its name; `source` may be gone. */
export function judgeCatalog(source: CatalogSource | undefined, objects: () => KubeObject[]): Verdict {
  const inputs = source ? inputsOf(source) : 'gone';
  if (!source || source.metadata.deletionTimestamp) {
    const leftToRemove =
      objects().some(({ metadata }) => !metadata.deletionTimestamp) && !source?.metadata.finalizers?.includes('orphan');
    return { inputs, paused: false, state: leftToRemove ? 'unsettled' : 'settled' };
  }
  const outcome = outcomeOn(source);
  const paused = isPaused(source);
  if (!isSettled(outcome, inputs)) return { inputs, paused, state: 'unsettled' };
  const owned = objects().filter((object) => ownerOf(object)?.uid === source.metadata.uid);
  const drifted = outcome?.state === 'Ready' && fingerprintOf(owned) !== outcome.published?.fingerprint;
  return { inputs, paused, state: drifted ? 'drifted' : 'settled' };
}

export function summarizeCatalog(source: CatalogSource): Summary {
  const outcome = outcomeOn(source);
  const { skipped = [], warnings = [] } = outcome?.published ?? {};
  return {
    ...summaryOf(source, outcome?.inputs === inputsOf(source) ? outcome : undefined),
    warnings: [...skipped.map((line) => `Not published: ${line}`), ...warnings],
  };
}
