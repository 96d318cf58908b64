import { syncCatalogSpec } from './catalog.js';

/** Every workflow type, by name. */
export const workflowSpecs = {
  syncCatalog: syncCatalogSpec,
};

export type * from './catalog.js';
