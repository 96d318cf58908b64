import { duration, wrong, type Flag } from './flag.js';

export const tenantFlags = {
  tenantDriftInterval: {
    value: 'DURATION',
    help: 'how often each tenant is checked for drift',
    default: '10m',
    // A Schedule counts in whole seconds.
    parse: (given: string): number =>
      duration(given) % 1000 === 0 ? duration(given) : wrong('whole seconds, such as 30s or 10m'),
  },
} satisfies Record<string, Flag<unknown>>;
