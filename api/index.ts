import { syncCatalogSpec } from './catalog.js';
import { destroyPowerVSSpec, provisionPowerVSSpec, removePowerVSBootstrapSpec } from './powervs.js';
import { preparePxeBootSpec } from './pxe.js';
import { provisionNodeSpec } from './node.js';
import { bringUpSiteSpec } from './site.js';
import { configureTenantSpec } from './tenant.js';

/** Every workflow type, by name. */
export const workflowSpecs = {
  syncCatalog: syncCatalogSpec,
  preparePxeBoot: preparePxeBootSpec,
  provisionPowerVS: provisionPowerVSSpec,
  removePowerVSBootstrap: removePowerVSBootstrapSpec,
  destroyPowerVS: destroyPowerVSSpec,
  provisionNode: provisionNodeSpec,
  configureTenant: configureTenantSpec,
  bringUpSite: bringUpSiteSpec,
};

export type * from './catalog.js';
export type * from './powervs.js';
export type * from './pxe.js';
export type * from './node.js';
export type * from './tenant.js';
export type * from './site.js';
