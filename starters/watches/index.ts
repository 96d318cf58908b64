import type { Lifecycle } from '../../api/lifecycles.js';
import { catalog } from './catalog.js';
import { clustercatalog } from './clustercatalog.js';
import { pxe } from './pxe.js';
import { node } from './node.js';
import { site } from './site.js';
import { tenant } from './tenant.js';
import type { Watched } from './watched.js';

/** The lifecycles that have an object. */
export const watched: Partial<Record<Lifecycle, Watched>> = {
  catalog,
  clustercatalog,
  pxe,
  node,
  tenant,
  site,
};
