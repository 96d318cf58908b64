import { defineConfig } from 'vitest/config';

// The demo borrows the tests' hosts, and vitest is what loads those.
export default defineConfig({
  test: {
    include: ['bench/site-demo/demo.ts'],
    disableConsoleIntercept: true,
    reporters: ['dot'],
    testTimeout: 1_800_000,
  },
});
