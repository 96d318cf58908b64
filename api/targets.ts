import { z } from 'zod';
import { isObjectName, keyOf, type ObjectRef } from './kubernetes.js';
import { isLifecycle, lifecycles, type Lifecycle } from './lifecycles.js';
import { blocked, type Problem } from './problem.js';

export const objectName = z
  .string()
  .refine(isObjectName, 'must be a Kubernetes name: at most 253 lower-case letters, digits, "-" and "."');

export const clusterRef = z.strictObject({ name: objectName });
export const namespacedRef = z.strictObject({ namespace: objectName, name: objectName });
export const sitePart = z.strictObject({ site: namespacedRef, part: objectName });

export type NamespacedRef = z.infer<typeof namespacedRef>;

/** A machine, control plane or catalog that a Site describes, and that has no object of its own. */
export type SitePart = z.infer<typeof sitePart>;

/** What a workflow works on. */
export type Target = ObjectRef | SitePart;

export function isSitePart(target: object): target is SitePart {
  return 'site' in target;
}

/** The workflow ID that is the target's lock. */
export function idOf(lifecycle: Lifecycle, target: Target): string {
  return isSitePart(target)
    ? `site/${keyOf(target.site)}/${lifecycle}/${target.part}`
    : `${lifecycle}/${keyOf(target)}`;
}

/** The ID of the Site that an ID is a part of. */
export function siteAbove(id: string): string | undefined {
  const { target } = parseId(id);
  return isSitePart(target) ? idOf('site', target.site) : undefined;
}

/** The lifecycle whose workers do the work behind an ID: its first part. */
export function workerLifecycleOf(id: string): Lifecycle {
  const [first = ''] = id.split('/');
  if (!isLifecycle(first)) throw notAnId(id);
  return first;
}

export function notAnId(text: string, hint?: string): Problem {
  return blocked('InvalidInput', `"${text}" is not a slipway ID`, {
    fix:
      hint ??
      `An ID starts with one of ${lifecycles.join(', ')}, as in catalog/community; \`slipway status\` lists them.`,
  });
}

export function hasNamespace(lifecycle: Lifecycle): boolean {
  return !['catalog', 'clustercatalog', 'powervs'].includes(lifecycle);
}

export function parseId(id: string): { lifecycle: Lifecycle; target: Target } {
  const lifecycle = workerLifecycleOf(id);
  const parts = id.split('/').slice(1);
  const [first = '', second = '', inner = '', part = ''] = parts;
  const namespaced = hasNamespace(lifecycle);
  if (parts.every(isObjectName)) {
    if (parts.length === 1 && !namespaced) return { lifecycle, target: { name: first } };
    const ref = { namespace: first, name: second };
    if (parts.length === 2 && namespaced) return { lifecycle, target: ref };
    if (parts.length === 4 && lifecycle === 'site' && (inner === 'catalog' || inner === 'tenant' || inner === 'node')) {
      return { lifecycle: inner, target: { site: ref, part } };
    }
  }
  throw blocked('InvalidInput', `"${id}" is not a ${lifecycle} ID`, {
    fix: `Write it as ${lifecycle}/${namespaced ? 'NAMESPACE/' : ''}NAME, in lower case; \`slipway status\` lists them.`,
  });
}
