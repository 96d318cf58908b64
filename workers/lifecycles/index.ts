import type { Lifecycle } from '../../api/lifecycles.js';
import type { LifecycleParts, WorkerContext } from '../context.js';

type Wiring = (context: WorkerContext) => Promise<LifecycleParts>;

/** Imported on demand, so that a worker holds only the libraries of the lifecycles that it runs. */
export const wirings: Record<Lifecycle, () => Promise<Wiring>> = {
  catalog: async () => (await import('./catalog.js')).catalog,
  clustercatalog: async () => (await import('./clustercatalog.js')).clustercatalog,
  pxe: async () => (await import('./pxe.js')).pxe,
  powervs: async () => (await import('./powervs.js')).powervs,
  node: async () => (await import('./node.js')).node,
  tenant: async () => (await import('./tenant.js')).tenant,
  site: async () => (await import('./site.js')).site,
};
