import { isObjectName } from '../../api/kubernetes.js';
import { hashOf } from '../../clients/hash.js';

/** A package or a bundle, by its true names. A package is its own `package`. */
export interface Identity {
  package: string;
  name: string;
}

/**
 * The object names that an entry may have, best first: its own, made valid if need be, and one that no other catalog or
 * package can hold.
 */
export function candidateNames(catalog: string, { package: pack, name }: Identity): [string, string] {
  return [isObjectName(name) ? name : hashed(name, [pack, name]), hashed(name, [catalog, pack, name])];
}

function hashed(name: string, identity: string[]): string {
  const stem = name
    .toLowerCase()
    .replace(/[^a-z0-9.-]/g, '-')
    .slice(0, 240)
    .split('.')
    .map((part) => part.replace(/^-+|-+$/g, ''))
    .filter(Boolean)
    .join('.');
  return `${stem || 'entry'}-${hashOf(identity, 12)}`;
}
