import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { basename, join } from 'node:path';
import { spawnSync } from 'node:child_process';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { pack } from 'tar-stream';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { checksumFor } from '../../sandbox/download.js';
import { pathWithHelm } from '../../sandbox/helm.js';
import { findProgram, type ProgramName } from '../../sandbox/programs.js';
import { releaseOf, SOURCES } from '../../sandbox/sources.js';
import { scratch } from './machine.js';

let path: string;
let cache: string;
let served: Map<string, Buffer | string>;
let downloads: string[];

beforeEach(async () => {
  [path, cache, served, downloads] = [scratch(), scratch(), new Map(), []];
  const mirror = createServer((request, reply) => {
    const url = `https:/${request.url}`;
    // As GitHub does, it answers with a redirect to where the bytes are.
    if (!url.endsWith('?stored')) return void reply.writeHead(302, { location: `${request.url}?stored` }).end();
    const body = served.get(url.replace('?stored', ''));
    downloads.push(url);
    reply.writeHead(body === undefined ? 404 : 200).end(body);
  });
  await once(mirror.listen(0, '127.0.0.1'), 'listening');
  vi.stubEnv('SLIPWAY_RELEASES_MIRROR', `http://127.0.0.1:${(mirror.address() as AddressInfo).port}`);
  vi.stubEnv('no_proxy', '127.0.0.1');
  vi.stubEnv('PATH', path);
  vi.stubEnv('KUBEBUILDER_ASSETS', '');
  vi.stubEnv('SLIPWAY_CACHE_DIR', cache);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    mirror.close();
  });
});

function script(folder: string, name: string, body = '') {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}\n`, { mode: 0o755 });
  return join(folder, name);
}

/** Stands in for micromamba: notes its arguments, refuses a prefix that exists, and installs an `etcd`. */
function installer() {
  const calls = join(path, 'calls');
  script(path, 'micromamba', `echo "$@" >> '${calls}'; mkdir "$4" "$4/bin" && install -m 755 /dev/null "$4/bin/etcd"`);
  return () => readFileSync(calls, 'utf8').trim().split('\n');
}

async function publish(name: ProgramName) {
  const release = releaseOf(name)!;
  const tar = pack();
  for (const file of ['LICENSE', ...(release.archiveOf ?? [])]) tar.entry({ name: `folder/${file}` }, `I am ${file}`);
  tar.finalize();
  const body = release.archiveOf ? gzipSync(await buffer(tar as any)) : `I am ${name}`;
  const sum = createHash(release.algorithm).update(body).digest('hex');
  const file = basename(release.url);
  served.set(release.url, body);
  if (release.checksumUrl.endsWith('.sha256')) served.set(release.checksumUrl, sum);
  else if (release.checksumUrl.endsWith('.sha512')) served.set(release.checksumUrl, `${sum}  /${file}\n`);
  else served.set(release.checksumUrl, `${'0'.repeat(64)}  other.tar.gz\n${sum}  ${file}\n`);
  return release;
}

test('prefers PATH to KUBEBUILDER_ASSETS, and that to the cache', async () => {
  const cached = script(join(cache, 'programs/bin'), 'etcd');
  expect(await findProgram('etcd')).toBe(cached);
  const assets = scratch();
  vi.stubEnv('KUBEBUILDER_ASSETS', assets);
  const asset = script(assets, 'etcd');
  expect(await findProgram('etcd')).toBe(asset);
  const onPath = script(path, 'etcd');
  expect(await findProgram('etcd')).toBe(onPath);
});

test('installs from conda-forge alone, and once for callers that ask together', async () => {
  const calls = installer();
  const found = await Promise.all([findProgram('etcd'), findProgram('etcd'), findProgram('etcd')]);
  expect(new Set(found)).toEqual(new Set([join(cache, 'programs/bin/etcd')]));
  expect(calls()).toEqual([expect.stringContaining('--override-channels --channel conda-forge etcd')]);
  expect(downloads).toEqual([]);
});

test('recovers from an install whose process was killed', async () => {
  const calls = installer();
  script(join(cache, 'programs/conda/envs/etcd/bin'), 'etcd', 'half written');
  script(join(cache, 'programs/lock'), `${spawnSync('/bin/sh', ['-c', ':']).pid}-claim`);
  expect(readFileSync(await findProgram('etcd'), 'utf8')).toBe('');
  expect(calls()).toHaveLength(1);
});

test('waits for another process that is installing, and uses its result', async () => {
  const claim = script(join(cache, 'programs/lock'), `${process.ppid}-claim`);
  const onProgress = vi.fn(() => {
    script(join(cache, 'programs/bin'), 'etcd');
    spawnSync('/bin/rm', [claim]);
  });
  expect(await findProgram('etcd', { onProgress })).toBe(join(cache, 'programs/bin/etcd'));
  expect(onProgress.mock.calls).toEqual([[expect.stringContaining(`Waiting for process ${process.ppid}`)]]);
});

const released = (Object.keys(SOURCES) as ProgramName[]).filter((name) => releaseOf(name));
test.each(released)("downloads %s from its makers' release when conda fails, and only once", async (name) => {
  script(path, 'conda', 'exit 1');
  await publish(name);
  expect(readFileSync(await findProgram(name), 'utf8')).toBe(`I am ${name}`);
  await findProgram(name);
  expect(downloads).toHaveLength(2);
  expect(readdirSync(join(cache, 'programs/bin'))).not.toContain('LICENSE');
});

test("a stack gets a helm of its own if the machine's is too old, and goes on if none can be had", async () => {
  const onProgress = vi.fn();
  script(path, 'helm', 'echo v4.0.1');
  expect([await pathWithHelm({ onProgress }), downloads]).toEqual([path, []]);

  script(path, 'helm', 'echo v3.19.0');
  expect(await pathWithHelm({ onProgress })).toBe(path);
  expect(onProgress).toHaveBeenLastCalledWith(expect.stringMatching(/without helm.*HTTP 404/s));

  await publish('helm');
  expect(await pathWithHelm({})).toBe(`${join(cache, 'programs/bin')}:${path}`);
  expect(readFileSync(join(cache, 'programs/bin/helm'), 'utf8')).toBe('I am helm');
});

test('keeps nothing of a download whose checksum is wrong or missing', async () => {
  const release = await publish('crane');
  served.set(release.url, 'something else');
  await expect(findProgram('crane')).rejects.toThrow(/has the checksum \w+, not the published \w+/);
  served.set(release.checksumUrl, '<html>Sign in</html>');
  await expect(findProgram('crane')).rejects.toThrow(/lists no checksum/);
  expect(readdirSync(join(cache, 'programs'), { recursive: true, encoding: 'utf8' }).sort()).toEqual(['bin', 'lock']);
});

test('says what it tried and what to install when every source fails', async () => {
  script(path, 'micromamba', 'echo nothing provides it; exit 1');
  await expect(findProgram('temporal')).rejects.toThrow(
    /nothing provides it.*HTTP 404.*Install temporal and put it on PATH.*temporalio-cli/s,
  );
});

test('finds the checksum of exactly the named file in any style of list', () => {
  const style = fc.record({ before: fc.constantFrom('  ', ' *', '  /', '  ./'), end: fc.constantFrom('\n', '\r\n') });
  const names = fc.uniqueArray(fc.stringMatching(/^[ab][ab._-]{0,4}$/), { minLength: 1 });
  const sum = (name: string) => createHash('sha256').update(name).digest('hex');
  fc.assert(
    fc.property(names, style, (files, { before, end }) => {
      const list = files.map((file) => sum(file) + before + file + end).join('');
      for (const file of files) expect(checksumFor(file, list)).toBe(sum(file));
      expect(checksumFor('absent', list)).toBeUndefined();
    }),
    { seed: 1 },
  );
});
