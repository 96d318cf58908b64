/** Addresses and ranges, in both families. */
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { blocked, type Problem } from '../../api/problem.js';
import type { TenantParameters } from '../../api/tenant/index.js';

export interface Network {
  podCidrs: string[];
  serviceCidrs: string[];
  /** What kubelets give to pods. */
  dnsAddresses: string[];
  /** Those of them that the DNS Service takes: the first of each family, the primary family first. */
  dnsServiceAddresses: string[];
  domain: string;
}

const hostName = /^(?=.{1,253}$)[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*$/i;

export function invalidParameter(message: string, fix: string): Problem {
  return blocked('InvalidSpec', message, { fix });
}

export function networkOf({ podCidrs, serviceCidrs, dnsServiceIPs, clusterDomain }: TenantParameters): Network {
  const services = rangesOf(serviceCidrs?.length ? serviceCidrs : ['10.96.0.0/16'], 'Service');
  const dnsAddresses = (dnsServiceIPs?.length ? dnsServiceIPs : services.map(tenthAddress)).map((text) => {
    if (!isAddress(text)) {
      throw invalidParameter(`The DNS address ${JSON.stringify(text)} is not an IP address`, 'Correct dnsServiceIPs.');
    }
    if (!services.some((range) => contains(range, text))) {
      throw invalidParameter(
        `The DNS address ${text} is outside the Service range ${services.join(', ')}`,
        'Choose an address inside it, or leave dnsServiceIPs out.',
      );
    }
    return canonical(text);
  });
  const domain = clusterDomain || 'cluster.local';
  if (!hostName.test(domain.replace(/\.$/, ''))) {
    throw invalidParameter(`The cluster domain ${JSON.stringify(domain)} is not a DNS name`, 'Correct clusterDomain.');
  }
  return {
    podCidrs: rangesOf(podCidrs?.length ? podCidrs : ['10.244.0.0/16'], 'pod'),
    serviceCidrs: services,
    dnsAddresses,
    dnsServiceAddresses: services.flatMap((range) => dnsAddresses.find((address) => contains(range, address)) ?? []),
    domain,
  };
}

/** `HOST:PORT` of a name or an address, with or without a port. IPv6 comes back in brackets. */
export function parseEndpoint(text: string, defaultPort: string, what: string): string {
  const [, bracketed, plain, port = defaultPort] =
    /^(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?$/.exec(isIP(text) === 6 ? `[${text}]` : text) ?? [];
  const known = bracketed === undefined ? hostName.test(plain ?? '') : isAddress(bracketed) && isIP(bracketed) === 6;
  if (!known || Number(port) < 1 || Number(port) > 65_535) {
    throw invalidParameter(
      `${what} ${JSON.stringify(text)} is not a host with an optional port`,
      'Write it as api.example.com:6443, 192.0.2.10:6443 or [2001:db8::1]:6443, without https://.',
    );
  }
  return `${plain ?? `[${bracketed}]`}:${Number(port)}`;
}

export function portOf(endpoint: string): string {
  return endpoint.slice(endpoint.lastIndexOf(':') + 1);
}

function rangesOf(given: string[], what: string): string[] {
  const ranges = given.map((text) => text.trim());
  const families = ranges.map((range) => {
    const [address = ''] = range.split('/');
    if (isAddress(address) && ipaddr.isValidCIDR(range)) return isIP(address);
    throw invalidParameter(
      `The ${what} range ${JSON.stringify(range)} is not a CIDR`,
      'Write it as 10.96.0.0/16 or fd00:96::/108.',
    );
  });
  if (new Set(families).size < families.length) {
    throw invalidParameter(
      `The ${what} ranges ${ranges.join(', ')} repeat an address family`,
      'Give one range, or one of IPv4 and one of IPv6.',
    );
  }
  return ranges;
}

function tenthAddress(range: string): string {
  const family = range.includes(':') ? ipaddr.IPv6 : ipaddr.IPv4;
  const bytes = family.networkAddressFromCIDR(range).toByteArray();
  // A range that holds the address is aligned to 16 or more, so nothing carries.
  if (ipaddr.parseCIDR(range)[1] > bytes.length * 8 - 4) {
    throw invalidParameter(
      `The Service range ${range} is too small to hold the DNS address, its tenth`,
      'Use a larger range, or give dnsServiceIPs.',
    );
  }
  return ipaddr.fromByteArray(bytes.with(-1, (bytes.at(-1) ?? 0) + 10)).toString();
}

function contains(range: string, address: string): boolean {
  const [parsed, cidr] = [ipaddr.parse(address), ipaddr.parseCIDR(range)];
  return parsed.kind() === cidr[0].kind() && parsed.match(cidr);
}

/** Stricter than ipaddr.js, which takes `10.1`, octal and zones. */
function isAddress(text: string): boolean {
  return isIP(text) !== 0 && !text.includes('%');
}

/** As the API server writes it. */
function canonical(address: string): string {
  return ipaddr.parse(address).toString();
}
