import type { IncomingMessage } from 'node:http';
import ipaddr from 'ipaddr.js';
import proxyAddress from 'proxy-addr';

/** One spelling for each IP or MAC address. */
export function canonicalAddress(given: string): string {
  const text = given.trim().toLowerCase();
  return ipaddr.isValid(text) ? ipaddr.process(text.replace(/%.*/, '')).toString() : text.replaceAll('-', ':');
}

export function forwardedFor(header: string | string[] | undefined): string[] {
  return [header ?? []]
    .flat()
    .flatMap((line) => line.split(','))
    .map((entry) => entry.trim())
    .filter(Boolean);
}

/** The caller's address. `X-Forwarded-For` counts as far as trusted proxies have written it. */
export function peerOf(request: IncomingMessage, trustedNetworks: string[]): string {
  return canonicalAddress(proxyAddress(request, trustedNetworks.flatMap(inHalves)) ?? '');
}

/** proxy-addr refuses a prefix of length 0. */
function inHalves(network: string): string[] {
  if (!network.endsWith('/0')) return [network];
  return network.includes(':') ? ['::/1', '8000::/1'] : ['0.0.0.0/1', '128.0.0.0/1'];
}
