import { createPrivateKey } from 'node:crypto';
import ssh2 from 'ssh2';
import { blocked } from '../../api/problem.js';

/** The key in a form that `ssh2` reads, whatever an editor did to its line ends. */
export function usablePrivateKey(text: string, passphrase: string | undefined, host: string): string {
  const pem = `${text.trim().replace(/[ \t]*\r?\n[ \t]*/g, '\n')}\n`;
  const key = /^-----BEGIN (ENCRYPTED )?PRIVATE KEY/.test(pem) ? fromPkcs8(pem, passphrase) : pem;
  const parsed = ssh2.utils.parseKey(key, passphrase);
  if (!(parsed instanceof Error) && parsed.isPrivateKey()) return key;

  const isLocked = parsed instanceof Error && /passphrase/i.test(parsed.message);
  const cause = isLocked
    ? 'is encrypted, and its passphrase is missing or wrong'
    : 'is not a private key that SSH reads';
  throw blocked('InvalidPrivateKey', `The private key for ${host} ${cause}`, {
    fix: 'Give the whole file that ssh-keygen wrote, not the .pub file, and its passphrase if it has one.',
  });
}

/** What `openssl genpkey` writes. OpenSSH reads it; `ssh2` reads only the older form. */
function fromPkcs8(pem: string, passphrase: string | undefined): string {
  try {
    const key = createPrivateKey({ key: pem, passphrase: passphrase ?? '' });
    return key.export({ type: key.asymmetricKeyType === 'ec' ? 'sec1' : 'pkcs1', format: 'pem' }).toString();
  } catch {
    return pem;
  }
}
