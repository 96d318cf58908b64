import { spawnSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Downloader } from '../../activities/host/downloader.js';
import { ContentCache } from '../../clients/cache.js';
import { createDispatcher } from '../../clients/http.js';
import type { Session } from '../../clients/ssh/session.js';

describe.skipIf(process.platform !== 'linux')('downloads (the upload script needs Linux)', () => {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-downloader-'));
  const content = randomBytes(1 << 20);
  const sha256 = createHash('sha256').update(content).digest('hex');
  const cache = new ContentCache({ dir });
  const dispatcher = createDispatcher();
  const downloader = new Downloader(cache, dispatcher);
  const requests: string[] = [];
  let origin: string;

  /** Redirects, ignores Range, and breaks off the first transfer half-way. */
  const server = createServer(({ url, headers }, response) => {
    requests.push(`${url} ${headers.range ?? ''}`.trim());
    if (url === '/file') response.writeHead(302, { location: '/storage' }).end();
    else if (url === '/sums') response.end(`${sha256}  file\n`);
    else if (url === '/page') response.end('<html>Log in</html>');
    else if (url !== '/storage') response.writeHead(404).end();
    else if (headers.range) response.end(content);
    else if (requests.length > 3) response.end(content);
    else response.write(content.subarray(0, 1 << 19), () => response.socket!.end());
  });

  /** This machine's shell stands for the host's. */
  const shell = {
    where: 'here',
    within: (): Session => shell,
    async attempt(script, stdin) {
      const input = stdin instanceof Readable ? await buffer(stdin) : stdin;
      const { status, stdout, stderr } = spawnSync('sh', ['-ec', script], { input });
      return { code: status!, stdout, stderr: String(stderr) };
    },
  } as Session;

  const deliver = (name: string, sums = `${origin}/sums`) =>
    downloader.deliver(
      shell,
      { title: 'it', url: `${origin}/file`, checksum: { url: sums } },
      { path: join(dir, name), mode: '0644' },
      new AbortController().signal,
    );

  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  });
  afterAll(async () => {
    await dispatcher.destroy();
    server.close();
    rmSync(dir, { recursive: true });
  });

  test('hosts share one download, which follows a redirect and goes on after a break', async () => {
    await Promise.all(['a', 'b', 'c'].map((name) => deliver(name)));
    expect(readFileSync(join(dir, 'c')).equals(content)).toBe(true);
    expect(requests.map((line) => line.replace(/\d+/, 'N'))).toEqual([
      '/sums',
      '/file',
      '/storage',
      '/file bytes=N-',
      '/storage bytes=N-',
    ]);
  });

  test('a cached file that has been damaged is fetched again', async () => {
    writeFileSync((await cache.find(`sha256:${sha256}`))!, 'rot');
    await expect(deliver('d')).rejects.toThrow('wrong SHA-256');
    await deliver('d');
    expect(readFileSync(join(dir, 'd')).equals(content)).toBe(true);
  });

  test("nothing is installed without a checksum, and a URL's credentials are not quoted", async () => {
    await expect(deliver('e', `${origin}/page`)).rejects.toThrow('has no SHA-256 for it');
    await expect(deliver('e', `${origin.replace('//', '//me:hunter2@')}/none?signature=hunter2`)).rejects.toThrow(
      `Cannot download the checksum of it from ${origin}/none: HTTP 404`,
    );
  });
});
