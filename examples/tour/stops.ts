import { showCatalog } from '../catalog/tour.js';
import { showPowerVS } from '../powervs/tour.js';
import { showPxe } from '../pxe/tour.js';
import type { Tour } from './tour.js';

export const stops: ((tour: Tour) => Promise<void>)[] = [showCatalog, showPxe, showPowerVS];
import { showNode } from '../node/tour.js';
import type { Tour } from './tour.js';

export const stops: ((tour: Tour) => Promise<void>)[] = [showCatalog, showPowerVS, showNode];
import { showTenant } from '../tenant/tour.js';
import type { Tour } from './tour.js';

export const stops: ((tour: Tour) => Promise<void>)[] = [showCatalog, showPowerVS, showTenant];
