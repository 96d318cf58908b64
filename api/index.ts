import { syncCatalogSpec } from './catalog/index.js';
import { serveCatalogSpec } from './clustercatalog/index.js';
import { destroyPowerVSSpec, provisionPowerVSSpec, removePowerVSBootstrapSpec } from './powervs/index.js';
import { preparePxeBootSpec } from './pxe/index.js';
import { provisionNodeSpec } from './node/index.js';
import { bringUpSiteSpec } from './site/index.js';
import { configureTenantSpec } from './tenant/index.js';

/** Every workflow type, by name. */
export const workflowSpecs = {
  syncCatalog: syncCatalogSpec,
  serveCatalog: serveCatalogSpec,
  preparePxeBoot: preparePxeBootSpec,
  provisionPowerVS: provisionPowerVSSpec,
  removePowerVSBootstrap: removePowerVSBootstrapSpec,
  destroyPowerVS: destroyPowerVSSpec,
  provisionNode: provisionNodeSpec,
  configureTenant: configureTenantSpec,
  bringUpSite: bringUpSiteSpec,
};

// The types that the package exports. The others are the steps' own business, and free to change.
export type { CatalogChanges, CatalogInput, CatalogResult } from './catalog/index.js';
export type { ClusterCatalogInput, ClusterCatalogResult } from './clustercatalog/index.js';
export type { Manifest } from './kubernetes.js';
export type { NodeInput, NodeResult } from './node/index.js';
export type { DestroyInput, PowerVSResult, ProvisionInput, RemoveBootstrapInput } from './powervs/index.js';
export type { PxeInput, PxeResult } from './pxe/index.js';
export type { Machine, Site, SiteManifest, SiteResult, SiteSpec, SiteStatus } from './site/index.js';
export type { TenantInput, TenantResult } from './tenant/index.js';
