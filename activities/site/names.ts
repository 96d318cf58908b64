/** The names and the label of what a Site makes. */
import { siteLabel, type Machine } from '../../api/site/index.js';
import type { NamespacedRef, SitePart } from '../../api/targets.js';
import { hashOf } from '../../clients/hash.js';

export function labelOf({ namespace, name }: NamespacedRef): string {
  return hashOf([namespace, name], 32);
}

export function selectorOf(site: NamespacedRef): { namespace: string; labelSelector: string } {
  return { namespace: site.namespace, labelSelector: `${siteLabel}=${labelOf(site)}` };
}

/** Of a machine's SiteMachine and its boot configuration. The hash tells `a-b` + `c` from `a` + `b-c`. */
export function refOfPart({ site, part }: SitePart): NamespacedRef {
  return {
    namespace: site.namespace,
    name: `${site.name.slice(0, 100).replace(/[.-]+$/, '')}-${part}-${hashOf([site.name, part], 6)}`,
  };
}

/** A Server has no namespace, so the name of one that the Site makes has the Site's in it. */
export function madeServerName({ site, part }: SitePart): string {
  return `${part}-${hashOf([site.namespace, site.name, part], 10)}`;
}

export function serverNameOf(site: NamespacedRef, { name, boot }: Machine): string {
  return boot?.server ?? madeServerName({ site, part: name });
}
