import { defineConfig } from 'vitest/config';

// The demo borrows the tests' hosts, and vitest is what loads those.
export default defineConfig({
  test: {
    include: ['bench/pxe-demo/demo.ts'],
    disableConsoleIntercept: true,
    reporters: ['dot'],
    testTimeout: 3_600_000,
  },
});
