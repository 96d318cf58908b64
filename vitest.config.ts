import { defineConfig } from 'vitest/config';

/** A test's tier is in its file's name. */
const hosts = 'test/**/*.hosts.test.ts';
const long = 'test/**/*.long.test.ts';

export default defineConfig({
  test: {
    // Most files start an API server and a Temporal server of their own.
    maxWorkers: 2,
    testTimeout: 180_000,
    hookTimeout: 300_000,
    expect: { requireAssertions: true, poll: { timeout: 90_000, interval: 150 } },
    projects: [
      { extends: true, test: { name: 'quick', include: ['test/**/*.test.ts'], exclude: [hosts, long] } },
      { extends: true, test: { name: 'hosts', include: [hosts] } },
      { extends: true, test: { name: 'long', include: [long], disableConsoleIntercept: true } },
    ],
  },
});
