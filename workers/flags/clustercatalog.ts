import { address, optional, text, wrong, type Flag } from './flag.js';

/** With `/catalogs/NAME` after it, it must fit the 525 characters of `status.urls.base`. */
function catalogUrl(given: string): string {
  return /^https?:\/\/[^\s/?#@]+(\/[\w.~/-]*)?$/.test(given) && URL.canParse(given) && given.length <= 450
    ? given.replace(/\/+$/, '')
    : wrong('an http or https URL with no login or query, such as https://slipway-catalogs.slipway.svc');
}

export const clusterCatalogFlags = {
  catalogListen: {
    value: 'HOST:PORT',
    help: 'where ClusterCatalogs are served',
    default: '127.0.0.1:8083',
    parse: address,
  },
  catalogUrl: {
    value: 'URL',
    help: 'how clients reach --catalog-listen; with it, --lifecycles all includes clustercatalog',
    parse: optional(catalogUrl),
  },
  catalogTlsCert: {
    value: 'FILE',
    help: 'the certificate of --catalog-listen, reloaded when it changes (default: plain HTTP)',
    parse: optional(text),
  },
  catalogTlsKey: { value: 'FILE', help: 'its key', parse: optional(text) },
} satisfies Record<string, Flag<unknown>>;
