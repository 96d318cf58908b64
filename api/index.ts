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

// The types that the package exports. The others are the steps' own business, and free to change.
export type { CatalogInput, CatalogResult } from './catalog.js';
export type { NodeInput, NodeResult } from './node.js';
export type { DestroyInput, PowerVSResult, ProvisionInput, RemoveBootstrapInput } from './powervs.js';
export type { PxeInput, PxeResult } from './pxe.js';
export type { Site, SiteResult, SiteSpec, SiteStatus } from './site.js';
export type { TenantInput, TenantResult } from './tenant.js';
