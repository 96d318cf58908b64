import { existsSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { ContentCache } from '../../clients/cache.js';
import { problemOf, tempDir } from '../oci/setup.js';
import { sha256 } from '../support/registry-images.js';

const giving = (text: string) => () => Readable.from([Buffer.from(text)]);
const put = (cache: ContentCache, text: string) => cache.fetch(sha256(text), giving(text));

test('shares one download, which shows only when whole and outlives a caller who leaves', async () => {
  const cache = new ContentCache({ dir: tempDir() });
  const body = new PassThrough();
  const download = vi.fn(() => body);
  const abort = new AbortController();
  const leaver = cache.fetch(sha256('abcd'), download, abort.signal);
  const stayer = cache.fetch(sha256('abcd'), download);
  body.write('ab');
  await expect.poll(() => download).toHaveBeenCalled();
  abort.abort(new Error('left'));
  await expect(leaver).rejects.toThrow('left');
  expect(await cache.find(sha256('abcd'))).toBeUndefined();
  body.end('cd');
  expect(readFileSync(await stayer, 'utf8')).toBe('abcd');
  expect(download).toHaveBeenCalledOnce();
});

test('keeps nothing of wrong content', async () => {
  const dir = tempDir();
  const problem = await problemOf(new ContentCache({ dir }).fetch(sha256('right'), giving('wrong')));
  expect(problem).toMatchObject({ kind: 'waiting', reason: 'DigestMismatch' });
  expect(readdirSync(join(dir, 'blobs'))).toEqual([]);
});

test('evicts what was used longest ago, and what a dead process left', async () => {
  const cache = new ContentCache({ dir: tempDir(), maxBytes: 8 });
  const [a, b] = [await put(cache, 'aaaa'), await put(cache, 'bbbb')];
  const partial = `${a}.dead.partial`;
  writeFileSync(partial, 'x');
  [a, b, partial].forEach((path, age) => utimesSync(path, age, age));
  await cache.find(sha256('aaaa'));
  const c = await put(cache, 'cccc');
  expect([a, b, c, partial].map((path) => existsSync(path))).toEqual([true, false, true, false]);
});

test('two caches share a folder, and go on when it is deleted', async () => {
  const dir = tempDir();
  const [one, two] = [new ContentCache({ dir }), new ContentCache({ dir })];
  expect(new Set(await Promise.all([put(one, 'a'), put(two, 'a')])).size).toBe(1);
  rmSync(dir, { recursive: true });
  expect(readFileSync(await put(one, 'a'), 'utf8')).toBe('a');
});

test('refuses a digest that is a path', async () => {
  expect(await problemOf(new ContentCache({ dir: tempDir() }).find('sha256:../x'))).toMatchObject({
    reason: 'InvalidDigest',
  });
});

test('opens an entry that was damaged on disk by fetching it again', async () => {
  const cache = new ContentCache({ dir: tempDir() });
  writeFileSync(await put(cache, 'right'), 'wrong');
  const file = await cache.open(sha256('right'), giving('right'));
  expect(await file.readFile('utf8')).toBe('right');
  await file.close();
});

test('keeps content that arrives faster than the disk takes it whole', async () => {
  const pieces = Array.from({ length: 40 }, (_, index) => Buffer.alloc(2 ** 19, index));
  const digest = sha256(Buffer.concat(pieces));
  const path = await new ContentCache({ dir: tempDir() }).fetch(digest, () => Readable.from(pieces));
  expect(sha256(readFileSync(path))).toBe(digest);
});
