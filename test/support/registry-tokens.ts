import { randomUUID, sign, X509Certificate } from 'node:crypto';
import { makeCertificate } from './certificates.js';

export const TOKEN_SERVICE = 'test-registry';

/** Signs the tokens that docker-registry verifies. A scope is such as `repository:team/image:pull`. */
export function tokenSigner(dir: string) {
  const { certFile, key, cert } = makeCertificate(dir, 'registry.test');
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
