import { createDecipheriv, createPrivateKey } from 'node:crypto';
import { createRequire } from 'node:module';
import ssh2, { type ParsedKey } from 'ssh2';
import { blocked } from '../../api/problem.js';
import { Reader, strings, uint32 } from './wire.js';

const MAGIC = 'openssh-key-v1\0';

type Kdf = (
  secret: Buffer,
  size: number,
  salt: Buffer,
  saltSize: number,
  key: Buffer,
  keySize: number,
  rounds: number,
) => void;
const bcrypt = createRequire(import.meta.url)('bcrypt-pbkdf') as { pbkdf: Kdf };

/** Reads the key, whatever an editor did to its line ends. */
export function readPrivateKey(text: string, passphrase: string | undefined, host: string): ParsedKey {
  const pem = `${text.trim().replace(/[ \t]*\r?\n[ \t]*/g, '\n')}\n`;
  const parsed = ssh2.utils.parseKey(converted(pem, passphrase ?? ''), Buffer.from(passphrase ?? ''));
  if (!(parsed instanceof Error) && parsed?.isPrivateKey()) return parsed;

  const refuse = (cause: string, fix: string): never => {
    throw blocked('InvalidPrivateKey', `The private key for ${host} ${cause}`, { fix });
  };
  const complaint = parsed instanceof Error ? parsed.message : '';
  if (pem.startsWith('PuTTY-'))
    return refuse("is in PuTTY's format", 'Convert it: "puttygen FILE -O private-openssh -o NEW-FILE".');
  if (/Unsupported cipher/.test(complaint))
    return refuse('has a cipher that slipway does not read', 'Convert it: "ssh-keygen -p -Z aes256-ctr -f FILE".');
  if (/\bsk-/.test(complaint))
    return refuse('needs a hardware token', 'Make one that does not: "ssh-keygen -t ed25519".');
  const isLocked = /passphrase/i.test(complaint) || pem.includes('ENCRYPTED') || !isPlain(pem);
  return refuse(
    isLocked ? 'is encrypted, and its passphrase is missing or wrong' : 'is not a private key that SSH reads',
    'Give the whole file that ssh-keygen wrote, not the .pub file, and its passphrase if it has one.',
  );
}

function bodyOf(pem: string): Buffer {
  return Buffer.from(pem.replace(/-----.*-----/g, ''), 'base64');
}

function isPlain(pem: string): boolean {
  const body = bodyOf(pem).toString('latin1');
  return !body.startsWith(MAGIC) || body.startsWith('none', MAGIC.length + 4);
}

/** The forms that OpenSSH reads and `ssh2` does not. */
function converted(pem: string, passphrase: string): string {
  try {
    return /^-----BEGIN (ENCRYPTED )?PRIVATE KEY/.test(pem) ? fromPkcs8(pem, passphrase) : fromChaCha(pem, passphrase);
  } catch {
    return pem;
  }
}

/** What `openssl genpkey` writes. */
function fromPkcs8(pem: string, passphrase: string): string {
  const key = createPrivateKey({ key: pem, passphrase });
  if (key.asymmetricKeyType !== 'ed25519')
    return key.export({ type: key.asymmetricKeyType === 'ec' ? 'sec1' : 'pkcs1', format: 'pem' }).toString();
  const { d = '', x = '' } = key.export({ format: 'jwk' });
  const [seed, point] = [Buffer.from(d, 'base64url'), Buffer.from(x, 'base64url')];
  const secret = Buffer.concat([
    Buffer.alloc(8),
    strings('ssh-ed25519', point, Buffer.concat([seed, point]), ''),
    Buffer.of(1, 2, 3, 4, 5),
  ]);
  return plainKey(strings('ssh-ed25519', point), secret);
}

function fromChaCha(pem: string, passphrase: string): string {
  const file = new Reader(bodyOf(pem).subarray(MAGIC.length));
  if (file.text() !== 'chacha20-poly1305@openssh.com' || file.text() !== 'bcrypt') return pem;
  const options = new Reader(file.string());
  const [secret, salt, key] = [Buffer.from(passphrase), options.string(), Buffer.alloc(64)];
  bcrypt.pbkdf(secret, secret.length, salt, salt.length, key, key.length, options.bytes(4).readUInt32BE());
  file.bytes(4);
  // The stream's first block is the authenticator's. A wrong passphrase shows in the key's own check numbers.
  const cipher = createDecipheriv('chacha20', key.subarray(0, 32), Buffer.concat([Buffer.of(1), Buffer.alloc(15)]));
  return plainKey(file.string(), cipher.update(file.string()));
}

function plainKey(publicKey: Buffer, secret: Buffer): string {
  const body = Buffer.concat([Buffer.from(MAGIC), strings('none', 'none', ''), uint32(1), strings(publicKey, secret)]);
  const label = 'OPENSSH PRIVATE KEY';
  return `-----BEGIN ${label}-----\n${body.toString('base64')}\n-----END ${label}-----\n`;
}
