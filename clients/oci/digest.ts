import { createHash, type Hash } from 'node:crypto';
import { blocked, waiting, type Problem } from '../../api/problem.js';

const DIGEST = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/;

export function isDigest(text: string): boolean {
  return DIGEST.test(text);
}

/** A digest becomes part of a URL and of a file name, so it is checked before either. */
export function checkDigest(text: string): void {
  if (isDigest(text)) return;
  throw blocked('InvalidDigest', `${JSON.stringify(text.slice(0, 140))} is not a digest`, {
    fix: 'Write sha256: and 64, or sha512: and 128, lower-case hex digits.',
  });
}

export function algorithmOf(digest: string): string {
  return digest.slice(0, digest.indexOf(':'));
}

export function digestOf(bytes: Uint8Array, algorithm = 'sha256'): string {
  return `${algorithm}:${createHash(algorithm).update(bytes).digest('hex')}`;
}

export function hashFor(digest: string): Hash {
  return createHash(algorithmOf(digest));
}

export function digestFrom(hash: Hash, expected: string): string {
  return `${algorithmOf(expected)}:${hash.digest('hex')}`;
}

export function digestMismatch(what: string, expected: string, found: string): Problem {
  return waiting('DigestMismatch', `${what} does not match its digest: expected ${expected}, received ${found}`, {
    fix: 'Publish the content again, or check for a proxy or mirror that alters it.',
  });
}
