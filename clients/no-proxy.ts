import { BlockList, isIP } from 'node:net';
import { domainToASCII } from 'node:url';

/** Whether a `NO_PROXY` list exempts the URL, by the rules of Go's `httpproxy`, which Docker and crane follow. */
export function isExempt(noProxy: string, { hostname, port, protocol }: URL): boolean {
  const host = hostname.replace(/^\[|]$/g, '');
  const usedPort = port || (protocol === 'https:' ? '443' : '80');
  return noProxy
    .toLowerCase()
    .split(/[,\s]+/)
    .some((entry) => {
      if (entry === '*') return true;
      const range = /^(.+)\/(\d{1,3})$/.exec(entry);
      if (range) return isInRange(host, range[1] ?? '', Number(range[2]));
      const [, name = entry, onlyPort] = /^\[(.*)]:(\d*)$/.exec(entry) ?? /^([^:]*):(\d*)$/.exec(entry) ?? [];
      if (onlyPort && onlyPort !== usedPort) return false;
      return isIP(host) ? isInRange(host, name) : isInDomain(host, name);
    });
}

function isInRange(host: string, network: string, bits?: number): boolean {
  const width = isIP(network) === 4 ? 32 : 128;
  if (!isIP(host) || isIP(host) !== isIP(network) || (bits ?? width) > width) return false;
  const family = width === 32 ? 'ipv4' : 'ipv6';
  const range = new BlockList();
  range.addSubnet(network, bits ?? width, family);
  return range.check(host, family);
}

/** `example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only the subdomains. */
function isInDomain(host: string, entry: string): boolean {
  const bare = entry.replace(/^\*?\./, '');
  const domain = domainToASCII(bare);
  return domain !== '' && (host.endsWith(`.${domain}`) || (bare === entry && host === domain));
}
