/** Makes X.509 certificates. Everything goes in and comes out as PEM. */
import { createPrivateKey, KeyObject, webcrypto } from 'node:crypto';

export interface KeyPair {
  cert: string;
  key: string;
}

export interface Holder {
  name: string;
  /** Its group, to Kubernetes. */
  organization?: string;
  /** Makes it a server's certificate too. */
  ipAddress?: string;
  lifeMs: number;
}

const rsa = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256', modulusLength: 2048, publicExponent: Uint8Array.of(1, 0, 1) };
const ecdsa = { name: 'ECDSA', namedCurve: 'P-256' };
/** For hosts whose clocks are behind. */
const backdatedMs = 3_600_000;

const lifeOf = (lifeMs: number): { notBefore: Date; notAfter: Date } => ({
  notBefore: new Date(Date.now() - backdatedMs),
  notAfter: new Date(Date.now() + lifeMs),
});

export async function makeAuthority({ name, lifeMs }: Holder): Promise<KeyPair> {
  const x509 = await import('@peculiar/x509');
  const keys = await webcrypto.subtle.generateKey(rsa, true, ['sign', 'verify']);
  const { digitalSignature, keyCertSign, keyEncipherment } = x509.KeyUsageFlags;
  const cert = await x509.X509CertificateGenerator.createSelfSigned({
    name: [{ CN: [name] }],
    ...lifeOf(lifeMs),
    keys,
    signingAlgorithm: rsa,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(digitalSignature | keyCertSign | keyEncipherment, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return pairOf(cert.toString(), keys.privateKey);
}

export async function issue(authority: KeyPair, { name, organization, ipAddress, lifeMs }: Holder): Promise<KeyPair> {
  const x509 = await import('@peculiar/x509');
  const keys = await webcrypto.subtle.generateKey(ecdsa, true, ['sign', 'verify']);
  const signer = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
  const cert = await x509.X509CertificateGenerator.create({
    subject: [...(organization ? [{ O: [organization] }] : []), { CN: [name] }],
    issuer: new x509.X509Certificate(authority.cert).subjectName,
    ...lifeOf(lifeMs),
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', signer, rsa, false, ['sign']),
    signingAlgorithm: rsa,
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(ipAddress ? [clientAuth, serverAuth] : [clientAuth]),
      ...(ipAddress ? [new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: ipAddress }])] : []),
    ],
  });
  return pairOf(cert.toString(), keys.privateKey);
}

function pairOf(cert: string, key: webcrypto.CryptoKey): KeyPair {
  return { cert: `${cert}\n`, key: KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString() };
}
