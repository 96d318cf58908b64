import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // Provisioning under software emulation takes ten minutes, so it runs only on request.
    exclude: process.env.SLIPWAY_TEST_VM ? [] : ['test/node/vm.test.ts'],
    // Most files start an API server and a Temporal server of their own.
    maxWorkers: 2,
    testTimeout: 180_000,
    hookTimeout: 300_000,
    expect: { requireAssertions: true, poll: { timeout: 90_000, interval: 150 } },
  },
});
