import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { tempDir } from '../oci/setup.js';

const SCRIPT = `
import { createHash } from 'node:crypto';
import { ContentCache } from '${new URL('../../dist/clients/cache.js', import.meta.url).href}';
const cache = new ContentCache({ dir: process.argv[1] });
const blobs = [1, 2, 3].map((fill) => Buffer.alloc(400_000, fill));
const digests = blobs.map((blob) => 'sha256:' + createHash('sha256').update(blob).digest('hex'));
for (const [index, blob] of blobs.entries()) await (await cache.open(digests[index], () => [blob])).close();
console.log(JSON.stringify(await Promise.all(digests.map(async (digest) => Boolean(await cache.find(digest))))));
`;

test('on a disk that is smaller than its limit, the cache makes room', ({ skip }) => {
  skip(process.getuid?.() !== 0, 'mounting a small disk needs root');
  const inOwnMounts = 'mount -t tmpfs -o size=1m none "$2" && exec "$0" --input-type=module -e "$1" "$2"';
  const said = execFileSync('unshare', ['--mount', 'sh', '-c', inOwnMounts, process.execPath, SCRIPT, tempDir()]);
  expect(JSON.parse(String(said))).toEqual([false, true, true]);
});
