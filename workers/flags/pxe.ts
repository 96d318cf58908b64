import ipaddr from 'ipaddr.js';
import { canonicalRegistry } from '../../clients/oci/reference.js';
import { listOf, onOrOff, optional, text, wrong, type Flag } from './flag.js';

/** It becomes part of iPXE scripts and kernel command lines, so it holds nothing that those would read as syntax. */
function baseUrl(given: string): string {
  return /^https?:\/\/[\w.:[\]-]+(\/[\w.~%/-]*)?$/.test(given) && URL.canParse(given)
    ? given.replace(/\/+$/, '')
    : wrong('an http or https URL with no query, such as http://10.0.0.5:8082');
}

function registryHost(given: string): string {
  return /^[\w.:[\]-]+$/.test(given) ? given : wrong('hosts with their ports, and no scheme, path or wildcard');
}

function allowList(given: string): string[] {
  const hosts = listOf(registryHost)(given).map(canonicalRegistry);
  return hosts.length > 0 ? hosts : ['ghcr.io'];
}

function network(given: string): string {
  if (ipaddr.isValidCIDR(given)) return given;
  if (ipaddr.IPv4.isValidFourPartDecimal(given)) return `${given}/32`;
  return ipaddr.IPv6.isValid(given) ? `${given}/128` : wrong('addresses or networks, such as 10.0.0.0/24');
}

export const pxeFlags = {
  serviceUrl: { value: 'URL', help: 'how machines reach --listen', parse: optional(baseUrl) },
  allowedRegistries: {
    value: 'LIST',
    help: 'the hosts that boot images may come from (default: ghcr.io)',
    repeatable: true,
    parse: allowList,
  },
  architecture: { value: 'NAME', help: 'of Servers that do not report theirs', default: 'amd64', parse: text },
  httpBoot: { help: 'prepare UEFI HTTP boot as well as iPXE', parse: onOrOff },
  httpBootOnly: { help: 'prepare UEFI HTTP boot in place of iPXE', parse: onOrOff },
  imageServerUrl: {
    value: 'URL',
    help: 'what the URL of a UKI starts with (default: the service URL and /httpboot)',
    parse: optional(baseUrl),
  },
  defaultHttpbootOciImage: { value: 'IMAGE', help: 'what /httpboot offers to unknown machines', parse: optional(text) },
  checkBootPeer: { help: "give scripts and Ignition data only to a Server's known addresses", parse: onOrOff },
  trustedProxies: {
    value: 'LIST',
    help: 'whose X-Forwarded-For counts for --check-boot-peer',
    repeatable: true,
    parse: listOf(network),
  },
} satisfies Record<string, Flag<unknown>>;
