import ipaddr from 'ipaddr.js';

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

/** The caller's address. Each proxy appends the address that it saw, so the list is believed from its end. */
export function peerOf(socketAddress: string, forwarded: string[], trustedNetworks: string[]): string {
  const hops = [...forwarded, socketAddress].map(canonicalAddress);
  return hops.findLast((hop) => !trustedNetworks.some((network) => contains(network, hop))) ?? hops[0] ?? '';
}

function contains(network: string, address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const [parsed, range] = [ipaddr.parse(address), ipaddr.parseCIDR(network)];
  return parsed.kind() === range[0].kind() && parsed.match(range);
}
