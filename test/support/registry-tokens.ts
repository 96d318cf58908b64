import { execFileSync } from 'node:child_process';
import { randomUUID, sign, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export const TOKEN_SERVICE = 'test-registry';

/** A self-signed certificate for loopback and `registry.test`, as files in `dir`. */
export function makeCertificate(dir: string) {
  const [keyFile, certFile] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=registry.test'.split(' ');
  const names = ['-addext', 'subjectAltName=DNS:registry.test,DNS:localhost,IP:127.0.0.1'];
  execFileSync('openssl', [...request, ...names, '-keyout', keyFile, '-out', certFile], { stdio: 'pipe' });
  return { certFile, key: readFileSync(keyFile), cert: readFileSync(certFile) };
}

/** Signs the tokens that docker-registry verifies. A scope is such as `repository:team/image:pull`. */
export function tokenSigner(dir: string) {
  const { certFile, key, cert } = makeCertificate(dir);
  const encode = (value: object) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const header = encode({ typ: 'JWT', alg: 'RS256', x5c: [new X509Certificate(cert).raw.toString('base64')] });
  function signToken(scopes: string[]) {
    const now = Math.floor(Date.now() / 1000);
    const access = scopes
      .map((scope) => scope.split(':'))
      .map(([type, name, actions]) => ({ type, name, actions: actions?.split(',') }));
    const claims = { iss: TOKEN_SERVICE, aud: TOKEN_SERVICE, sub: 'test', nbf: now - 60, iat: now, exp: now + 3600 };
    const signed = `${header}.${encode({ ...claims, jti: randomUUID(), access })}`;
    return `${signed}.${sign('sha256', Buffer.from(signed), key).toString('base64url')}`;
  }
  return { certFile, signToken };
}
