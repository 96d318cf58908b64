/** What `npm run fuzz` has found, and more of each kind. */
import { expect, test } from 'vitest';
import { parseRegistriesConf } from '../../clients/oci/mirrors.js';
import { formatReference, parseReference } from '../../clients/oci/reference.js';

test('a host that only a capital marks as one does not turn into a path on Docker Hub', () => {
  const reference = parseReference('Registry/a:1');
  expect(reference.registry).toBe('registry');
  expect(parseReference(formatReference(reference))).toEqual(reference);
});

test('a name that is too long only with docker.io/library/ before it is refused at once', () => {
  expect(() => parseReference('a'.repeat(238))).toThrow('longer than 255');
  expect(formatReference(parseReference('a'.repeat(237)))).toHaveLength(255 + ':latest'.length);
});

test('a million slashes in a registries.conf are read', () => {
  const location = `a${'/'.repeat(1e6)}b`;
  const [table] = parseRegistriesConf(Buffer.from(`[[registry]]\nlocation = "${location}//"`), 'f');
  expect(table?.location === location).toBe(true);
});
