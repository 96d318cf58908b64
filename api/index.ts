import { syncCatalogSpec } from './catalog.js';
import { destroyPowerVSSpec, provisionPowerVSSpec, removePowerVSBootstrapSpec } from './powervs.js';
import { preparePxeBootSpec } from './pxe.js';

/** Every workflow type, by name. */
export const workflowSpecs = {
  syncCatalog: syncCatalogSpec,
  preparePxeBoot: preparePxeBootSpec,
  provisionPowerVS: provisionPowerVSSpec,
  removePowerVSBootstrap: removePowerVSBootstrapSpec,
  destroyPowerVS: destroyPowerVSSpec,
};

export type * from './catalog.js';
export type * from './powervs.js';
export type * from './pxe.js';
