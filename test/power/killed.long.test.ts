import { expect, test } from 'vitest';
import { hasUpstream, NO_UPSTREAM } from '../support/upstream.js';
import { switchOnUnderKills } from './killed.js';
import { DUMPS } from './rack.js';

test(
  'each dump starts once from the network, with its worker killed at every step',
  { timeout: 900_000 },
  async ({ skip }) => {
    skip(!hasUpstream, NO_UPSTREAM);
    const { moments, kills } = await switchOnUnderKills(Object.keys(DUMPS));
    console.log(`${kills} kills; by dump, at ${moments.join(', ')} moments`);
    expect(Math.min(...moments)).toBeGreaterThanOrEqual(7);
  },
);
