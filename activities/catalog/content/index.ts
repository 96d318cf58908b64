export { exactJson } from '../../../clients/yaml.js';
export type * from './entries.js';
export { CATALOG_LABEL, readImageCatalog, type ImageCatalogOptions } from './image.js';
export { CATALOG_LIMITS, type CatalogLimits } from './limits.js';
export { readCatalogStream, type ReadCatalogOptions } from './stream.js';
