import { showCatalog } from '../catalog/tour.js';
import { showClusterCatalog } from '../clustercatalog/tour.js';
import { showNode } from '../node/tour.js';
import { showPowerVS } from '../powervs/tour.js';
import { showPxe } from '../pxe/tour.js';
import { showPower } from '../site/power-tour.js';
import { showSite } from '../site/tour.js';
import { showTenant } from '../tenant/tour.js';
import type { Tour } from './tour.js';

export const stops: ((tour: Tour) => Promise<void>)[] = [
  showCatalog,
  showClusterCatalog,
  showPxe,
  showPower,
  showPowerVS,
  showTenant,
  showNode,
  showSite,
];
