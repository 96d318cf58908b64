/** The entries of a Site's `manifests`. */

/** On an object that an entry created: the Site's `namespace/name`. Nothing else is ever pruned. */
export const madeForAnnotation = 'slipway.dev/made-for';

/** The hash of the manifest that was last applied to an object. */
export const appliedAnnotation = 'slipway.dev/applied';

/** `"true"` lets a namespace, CRD or volume be pruned, and `"false"` keeps any object. */
export const pruneAnnotation = 'slipway.dev/prune';

/** With `"false"`, an object that exists is written only when its manifest changes. */
export const repairAnnotation = 'slipway.dev/repair';

export interface HelmChart {
  /** A repository's URL. Left out for an `oci://` chart. */
  repo?: string;
  chart: string;
  /** Exact. An `oci://` chart may have a tag or a digest instead. */
  version?: string;
  /** Default: the chart's name. */
  release?: string;
  /** They win over the Secret's. */
  values?: Record<string, unknown>;
  /** The key's default is `values.yaml`. */
  valuesSecret?: { name: string; key?: string };
}

/** It has one of `configMap`, `url` and `helm`. */
export interface Addon {
  configMap?: string;
  url?: string;
  sha256?: string;
  helm?: HelmChart;
  /** For a release, and for objects that name none. It is made if it is missing. */
  namespace?: string;
  /** Holds the next entry until this one's workloads are ready. */
  wait?: boolean;
  /** Removes what leaves the entry, and all of it when it leaves the list. */
  prune?: boolean;
}

export function releaseNameOf({ release, chart }: HelmChart): string {
  return release ?? chart.replace(/^.*\//, '').replace(/[:@].*/, '');
}

/** A URL without its login and its query, which may be secret. */
export function shownUrl(url: string): string {
  return url.replace(/[?#].*/s, '').replace(/\/\/[^/]*@/, '//');
}

/** The name of an entry's row. */
export function addonName({ configMap, url = '', helm, namespace }: Addon): string {
  const name = helm ? releaseNameOf(helm) : (configMap ?? shownUrl(url).replace(/^.*?\/\//, ''));
  return `${helm ? 'helm' : configMap ? 'configMap' : 'url'}/${name}${namespace ? `@${namespace}` : ''}`;
}
