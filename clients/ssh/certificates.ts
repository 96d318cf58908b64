/** OpenSSH's certificates, of which `ssh2` knows nothing. */
import { createECDH, createPublicKey, randomBytes, sign, verify } from 'node:crypto';
import { createRequire } from 'node:module';
import type { Duplex } from 'node:stream';
import ssh2, { type Client, type ParsedKey } from 'ssh2';
import { blocked } from '../../api/problem.js';
import { hostKeyOf, type HostKey } from './host-keys.js';
import { Reader, strings, uint32 } from './wire.js';

const SUFFIX = '-cert-v01@openssh.com';
const [USER, HOST] = [1, 2];

/** By a signature's type. SHA-1 is left out, as in OpenSSH. */
const DIGESTS = new Map([
  ['ssh-ed25519', null],
  ['ecdsa-sha2-nistp256', 'sha256'],
  ['ecdsa-sha2-nistp384', 'sha384'],
  ['ecdsa-sha2-nistp521', 'sha512'],
  ['rsa-sha2-512', 'sha512'],
  ['rsa-sha2-256', 'sha256'],
]);
const CURVE_BYTES: Partial<Record<string, number>> = { sha256: 32, sha384: 48, sha512: 66 };

export interface Certificate {
  wire: Buffer;
  /** The key that it vouches for. */
  key: HostKey;
  role: number;
  principals: string[];
  /** In seconds. */
  valid: { from: number; until: number };
  hasCriticalOptions: boolean;
  authority: HostKey;
  signed: Buffer;
  signature: Buffer;
}

function parse(wire: Buffer): Certificate | undefined {
  try {
    const reader = new Reader(wire);
    const type = reader.text().replace(SUFFIX, '');
    reader.string();
    const numbers = type === 'ssh-ed25519' ? [reader.string()] : [reader.string(), reader.string()];
    const role = reader.bytes(12).readUInt32BE(8);
    reader.string();
    const principals = [];
    for (const list = new Reader(reader.string()); list.rest.length > 0;) principals.push(list.text());
    const seconds = (): number => Number(reader.bytes(8).readBigUInt64BE());
    const valid = { from: seconds(), until: seconds() };
    const hasCriticalOptions = reader.string().length > 0;
    reader.string();
    reader.string();
    const authority = hostKeyOf(reader.string());
    const signed = wire.subarray(0, wire.length - reader.rest.length);
    const key = hostKeyOf(strings(type, ...numbers));
    return { wire, key, role, principals, valid, hasCriticalOptions, authority, signed, signature: reader.string() };
  } catch {
    return undefined;
  }
}

/** Why a host's certificate proves nothing, given that its authority is trusted. */
export function flawOf(certificate: Certificate, host: string): string | undefined {
  const { role, principals, valid, hasCriticalOptions } = certificate;
  if (!isSigned(certificate)) return 'has no good signature';
  if (role !== HOST || hasCriticalOptions) return "is not a host's";
  if (!principals.includes(host.toLowerCase())) return `does not name ${host}`;
  if (Date.now() / 1000 < valid.from) return 'is not valid yet';
  return Date.now() / 1000 >= valid.until ? 'has expired' : undefined;
}

function isSigned({ authority, signed, signature }: Certificate): boolean {
  try {
    const reader = new Reader(signature);
    const [type, value] = [reader.text(), reader.string()];
    const [parsed, digest] = [ssh2.utils.parseKey(authority), DIGESTS.get(type)];
    if (parsed instanceof Error || digest === undefined) return false;
    if (parsed.type !== type.replace(/^rsa-.*/, 'ssh-rsa')) return false;
    const key = createPublicKey(parsed.getPublicPEM());
    if (!type.startsWith('ecdsa')) return verify(digest, signed, key, value);
    const [pair, width] = [new Reader(value), CURVE_BYTES[digest ?? ''] ?? 0];
    const padded = (): Buffer => Buffer.concat([Buffer.alloc(width), pair.string()]).subarray(-width);
    return verify(digest, signed, { key, dsaEncoding: 'ieee-p1363' }, Buffer.concat([padded(), padded()]));
  } catch {
    return false;
  }
}

/**
 * Begins a key exchange, and leaves when the host has shown its certificate. That is public, so this proves nothing
 * about the host: the login does, when it holds the host to the key in the certificate.
 */
export async function askForCertificate(socket: Duplex): Promise<Certificate | undefined> {
  const [KEX_INIT, ECDH_INIT, ECDH_REPLY, DISCONNECT] = [20, 30, 31, 1];
  const send = (type: number, ...parts: Buffer[]): void => {
    const payload = Buffer.concat([Buffer.of(type), ...parts]);
    const padding = 16 - ((payload.length + 5) % 8);
    socket.write(strings(Buffer.concat([Buffer.of(padding), payload, Buffer.alloc(padding)])));
  };
  const types = [...DIGESTS.keys()].map((type) => type + SUFFIX).join();
  socket.write('SSH-2.0-slipway\r\n');

  let [data, isGreeted] = [Buffer.alloc(0), false];
  for await (const chunk of socket as AsyncIterable<Buffer>) {
    data = Buffer.concat([data, chunk]);
    if (data.length > 1 << 18) break;
    const greeting = isGreeted ? null : /^(?:[^\n]*\n)*?SSH-[^\n]*\n/.exec(data.toString('latin1'));
    if (greeting) [data, isGreeted] = [data.subarray(greeting[0].length), true];
    while (isGreeted && data.length > 5 && data.length >= 4 + data.readUInt32BE()) {
      const [type, packet] = [data[5], new Reader(data.subarray(6))];
      data = data.subarray(4 + data.readUInt32BE());
      if (type === ECDH_REPLY) return parse(packet.string());
      if (type === DISCONNECT) return undefined;
      if (type !== KEX_INIT) continue;
      packet.bytes(16);
      const method = packet
        .text()
        .split(',')
        .find((name) => name.startsWith('curve25519-sha256'));
      packet.string();
      // No cipher is ever used, so the host's own lists will do.
      send(
        KEX_INIT,
        randomBytes(16),
        strings(method ?? 'ecdh-sha2-nistp256', types),
        strings(...Array.from({ length: 8 }, () => packet.string())),
        Buffer.of(0),
        uint32(0),
      );
      send(ECDH_INIT, strings(method ? randomBytes(32) : createECDH('prime256v1').generateKeys()));
    }
  }
  return undefined;
}

/** `text` is that of an `id_ed25519-cert.pub`. */
export function userCertificate(text: string, key: ParsedKey, host: string): Certificate {
  const certificate = parse(Buffer.from(text.trim().split(/\s+/)[1] ?? '', 'base64'));
  const refuse = (cause: string): never => {
    throw blocked('InvalidCertificate', `The SSH certificate for ${host} ${cause}`, {
      fix: 'Give the -cert.pub file that "ssh-keygen -s" wrote for this private key.',
    });
  };
  if (certificate?.role !== USER) return refuse("is not a user's certificate");
  if (certificate.key !== hostKeyOf(key.getPublicSSH())) return refuse('is for another key');
  return Date.now() / 1000 >= certificate.valid.until ? refuse('has expired') : certificate;
}

/** The parts of ssh2's protocol object that send a login. Its version is pinned for their sake. */
interface Protocol {
  authPK?: (user: string, key: ParsedKey) => void;
  _authsQueue: string[];
  _kex: { sessionID: Buffer };
  _packetRW: { write: { allocStart: number; alloc(size: number): Buffer; finalize(packet: Buffer): Buffer } };
}

/** Makes the client's first login by key one by this certificate. Call it right after `connect`. */
export function offerCertificate(client: Client, { wire }: Certificate): void {
  const { _protocol: protocol } = client as unknown as { _protocol: Protocol };
  const { sendPacket } = createRequire(import.meta.url)('ssh2/lib/protocol/utils.js') as {
    sendPacket: (to: Protocol, packet: Buffer) => void;
  };
  protocol.authPK = (user, key) => {
    delete protocol.authPK;
    const { _authsQueue: queue, _kex: exchange, _packetRW: packets } = protocol;
    const type = key.type === 'ssh-rsa' ? 'rsa-sha2-512' : key.type;
    const USERAUTH_REQUEST = 50;
    const request = Buffer.concat([
      Buffer.of(USERAUTH_REQUEST),
      strings(user, 'ssh-connection', 'publickey'),
      Buffer.of(1),
      strings(type + SUFFIX, wire),
    ]);
    const value = sign(DIGESTS.get(type), Buffer.concat([strings(exchange.sessionID), request]), key.getPrivatePEM());
    const payload = Buffer.concat([request, strings(strings(type, type.startsWith('ecdsa') ? pairIn(value) : value))]);
    const packet = packets.write.alloc(payload.length);
    packet.set(payload, packets.write.allocStart);
    queue.push('publickey');
    sendPacket(protocol, packets.write.finalize(packet));
  };
}

/** The two integers of a DER signature, which are written as SSH wants them. */
function pairIn(der: Buffer): Buffer {
  const reader = new Reader(der.subarray(der[1] === 0x81 ? 3 : 2));
  const integer = (): Buffer => reader.bytes(reader.bytes(2).readUInt8(1));
  return strings(integer(), integer());
}
