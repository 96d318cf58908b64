import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Notice, Progress } from '../../api/runs.js';

/**
 * Look again, also out of a backoff. A signal and not an update, because `signalWithStart` also starts a run. A watch
 * adds what it saw, so that a pass over older inputs stops early.
 */
export const changed = defineSignal<[Notice?]>('changed');

/** Start no further step until `resume`. */
export const pause = defineSignal('pause');

export const resume = defineSignal('resume');

export const progress = defineQuery<Progress>('progress');
