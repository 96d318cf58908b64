export { changed, pause, progress, resume } from './engine/messages.js';

export { syncCatalog } from './catalog.js';
export { serveCatalog } from './clustercatalog.js';
export { destroyPowerVS, provisionPowerVS, removePowerVSBootstrap } from './powervs.js';
export { preparePxeBoot } from './pxe.js';
export { provisionNode } from './node.js';
export { configureTenant } from './tenant.js';
export { bringUpSite } from './site.js';
