import { duration, type Flag } from './flag.js';

export const siteFlags = {
  siteCheckInterval: {
    value: 'DURATION',
    help: "how often a Site's control plane, Nodes and catalogs are checked",
    default: '5m',
    parse: duration,
  },
} satisfies Record<string, Flag<unknown>>;
