import { createHash, createHmac } from 'node:crypto';
import type { ServerHostKeyAlgorithm } from 'ssh2';

/** A host's public key as OpenSSH writes it: `ssh-ed25519 AAAA…`. */
export type HostKey = string;

/** In a list of trusted keys, these begin an authority's key, and a key for which no authority can vouch. */
export const [AUTHORITY, REVOKED] = ['@cert-authority ', '@revoked '];

const ALGORITHMS_BY_KEY_TYPE = new Map<string, ServerHostKeyAlgorithm[]>([
  ['ssh-ed25519', ['ssh-ed25519']],
  ['ecdsa-sha2-nistp256', ['ecdsa-sha2-nistp256']],
  ['ecdsa-sha2-nistp384', ['ecdsa-sha2-nistp384']],
  ['ecdsa-sha2-nistp521', ['ecdsa-sha2-nistp521']],
  ['ssh-rsa', ['rsa-sha2-512', 'rsa-sha2-256', 'ssh-rsa']],
]);

/** The key that a server presented, which begins with the length and name of its type. */
export function hostKeyOf(wire: Buffer): HostKey {
  const type = wire.length < 4 ? '' : wire.toString('latin1', 4, 4 + wire.readUInt32BE(0));
  return `${type} ${wire.toString('base64')}`;
}

/** As `ssh-keygen -l` prints it. */
export function fingerprint(key: HostKey): string {
  const wire = Buffer.from(key.split(' ').at(-1) ?? '', 'base64');
  return `SHA256:${createHash('sha256').update(wire).digest('base64').replace(/=+$/, '')}`;
}

/** A server shows one key only, so the types that are trusted go first. The rest let a mismatch be reported as one. */
export function algorithmsFor(trusted: readonly HostKey[]): ServerHostKeyAlgorithm[] {
  const types = new Set([...trusted.map((key) => key.split(' ')[0] ?? ''), ...ALGORITHMS_BY_KEY_TYPE.keys()]);
  return [...types].flatMap((type) => ALGORITHMS_BY_KEY_TYPE.get(type) ?? []);
}

/**
 * What a `known_hosts` text trusts for one host. Hashed names, wildcards, negation, `@cert-authority` and `@revoked`
 * work as in OpenSSH, and so does a line without a port where none has the host's. A line that is only a key, as in a
 * `.pub` file, counts for any host.
 */
export function trustedKeys(knownHosts: string, host: string, port: number): HostKey[] {
  const lines = knownHosts.split(/\r\n?|\n/).flatMap((line) => {
    const fields = line.trim().split(/\s+/);
    if (fields[0]?.startsWith('#')) return [];
    const marker = fields[0]?.startsWith('@') ? `${fields.shift()} ` : '';
    const patterns = ALGORITHMS_BY_KEY_TYPE.has(fields[0] ?? '') ? '*' : (fields.shift() ?? '');
    const key = hostKeyOf(Buffer.from(fields[1] ?? '', 'base64'));
    return ALGORITHMS_BY_KEY_TYPE.has(fields[0] ?? '') && key.startsWith(`${fields[0]} `)
      ? { marker, patterns, key }
      : [];
  });
  const naming = (name: string): typeof lines =>
    lines.filter(({ patterns }) => namesHost(patterns, name.toLowerCase()));
  const own = naming(port === 22 ? host : `[${host}]:${port}`);
  const found = port === 22 || own.some(({ marker }) => marker !== REVOKED) ? own : [...own, ...naming(host)];

  const revoked = new Set(found.filter(({ marker }) => marker === REVOKED).map(({ key }) => key));
  const trusted = found.filter(({ marker, key }) => ['', AUTHORITY].includes(marker) && !revoked.has(key));
  const exceptions = trusted.some(({ marker }) => marker === AUTHORITY) ? [...revoked].map((key) => REVOKED + key) : [];
  return [...new Set([...trusted.map(({ marker, key }) => marker + key), ...exceptions])];
}

function namesHost(patterns: string, name: string): boolean {
  if (patterns.startsWith('|1|')) {
    const [salt = '', hash] = patterns.slice(3).split('|');
    return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  }
  const matching = patterns.split(',').filter((pattern) => matches(pattern.replace(/^!/, '').toLowerCase(), name));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}

/** Only the last `*` is ever tried again. A regular expression tries them all, which takes years with a few dozen. */
function matches(pattern: string, name: string): boolean {
  let star: { after: number; from: number } | undefined;
  let at = 0;
  for (let index = 0; index < name.length;) {
    if (pattern[at] === '*') star = { after: ++at, from: index };
    else if (pattern[at] === '?' || pattern[at] === name[index]) [at, index] = [at + 1, index + 1];
    else if (star) [at, index] = [star.after, ++star.from];
    else return false;
  }
  return /^\**$/.test(pattern.slice(at));
}
