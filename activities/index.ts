// What a worker of your own needs in order to run slipway's lifecycles.
export { ContentCache } from '../clients/cache.js';
export { IbmAccount } from '../clients/ibmcloud/index.js';
export { Kube } from '../clients/kubernetes/index.js';
export { OciClient } from '../clients/oci/index.js';
export { createHandOverActivities, type HandOverActivities } from './hand-over.js';
export { Runs } from './runs.js';

export { createCatalogActivities, inCluster, type CatalogActivities } from './catalog/index.js';
export { CatalogContents } from './clustercatalog/contents.js';
export { createClusterCatalogActivities, type ClusterCatalogActivities } from './clustercatalog/index.js';
export { createPowerVSActivities, type PowerVSActivities } from './powervs/index.js';
export { createPxeActivities, ImageResolver, type PxeActivities } from './pxe/index.js';
export { createNodeActivities, Downloader, kkInstanceSource, type NodeActivities } from './node/index.js';
export {
  createTenantActivities,
  readKubeconfig,
  tenantControlPlaneSource,
  type TenantActivities,
  type TenantDescription,
  type TenantSource,
} from './tenant/index.js';
export {
  createSiteActivities,
  inClusterOfSite,
  siteMachineSource,
  siteTenantSource,
  type SiteActivities,
} from './site/index.js';
