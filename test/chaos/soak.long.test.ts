/** `npm run chaos`. */
import { test } from 'vitest';
import { parseDuration } from '../../api/duration.js';
import { PATIENCE_MS, SEED, soak, whyNoSoak } from './soak.js';

const durationMs = parseDuration(process.env.SLIPWAY_CHAOS_DURATION ?? '20m');
if (!durationMs) throw new Error('SLIPWAY_CHAOS_DURATION must be a duration, such as 90s or 20m');

test(
  `the promises hold after ${durationMs / 1000} s of faults with seed ${SEED}`,
  { timeout: durationMs + 4 * PATIENCE_MS },
  async () => {
    // Whoever asks for a soak must not take a skip for a pass.
    if (whyNoSoak()) throw new Error(`The soak cannot run here: ${whyNoSoak()}`);
    await soak({ durationMs, siteHosts: 2 });
  },
);
