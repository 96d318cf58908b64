import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';

export interface CertificateOptions {
  /** Names and addresses that it is good for, beside its own name. */
  alsoFor?: string[];
  /** The name of an earlier certificate in the same folder. Default: it signs itself, and can sign others. */
  issuer?: string;
}

/** An RSA key and a certificate, as `NAME.key` and `NAME.crt` in `dir`. */
export function makeCertificate(dir: string, name: string, { alsoFor = [], issuer }: CertificateOptions = {}) {
  const [keyFile, certFile] = [join(dir, `${name}.key`), join(dir, `${name}.crt`)];
  const names = [name, ...alsoFor].map((each) => `${isIP(each) ? 'IP' : 'DNS'}:${each}`);
  const args = [
    'req -x509 -newkey rsa:2048 -nodes -days 7'.split(' '),
    ['-subj', `/CN=${name}`, '-addext', `subjectAltName=${names.join(',')}`, '-keyout', keyFile, '-out', certFile],
    issuer ? ['-CA', `${issuer}.crt`, '-CAkey', `${issuer}.key`, '-addext', 'basicConstraints=CA:FALSE'] : [],
  ];
  execFileSync('openssl', args.flat(), { cwd: dir, stdio: 'pipe' });
  return { certFile, key: readFileSync(keyFile), cert: readFileSync(certFile) };
}
