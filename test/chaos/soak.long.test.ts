/** `npm run chaos`. */
import { test } from 'vitest';
import { parseDuration } from '../../api/duration.js';
import { hasHelm, NO_HELM } from '../support/chart.js';
import { NO_OLDER_PROGRAMS, OLDER_PROGRAMS } from '../support/hosts/downloads.js';
import { PATIENCE_MS, SEED, soak, whyNoSoak } from './soak.js';

const durationMs = parseDuration(process.env.SLIPWAY_CHAOS_DURATION ?? '20m');
if (!durationMs) throw new Error('SLIPWAY_CHAOS_DURATION must be a duration, such as 90s or 20m');

test(
  `the promises hold after ${durationMs / 1000} s of faults with seed ${SEED}`,
  { timeout: durationMs + 4 * PATIENCE_MS },
  async () => {
    // Whoever asks for a soak must not take a skip for a pass.
    const lack = whyNoSoak() || (!hasHelm && NO_HELM) || (!OLDER_PROGRAMS && NO_OLDER_PROGRAMS);
    if (lack) throw new Error(`The soak cannot run here: ${lack}`);
    await soak({ durationMs, full: true });
  },
);
