import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { chmod, mkdir, readdir, readFile, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { EnvHttpProxyAgent, fetch } from 'undici';
import { messageOf } from '../api/problem.js';
import type { Release } from './sources.js';

const SILENCE_MS = 60_000;

/** Puts a release's programs into `cache/bin`, whole and verified or not at all. The caller holds the lock. */
export async function installRelease(release: Release, cache: string): Promise<void> {
  const work = join(cache, 'download');
  const programs = join(work, 'programs');
  const fileName = basename(release.url);
  const file = join(release.archiveOf ? work : programs, fileName);
  await rm(work, { recursive: true, force: true });
  await mkdir(programs, { recursive: true });

  try {
    await download(release.checksumUrl, join(work, 'checksums'));
    const expected = checksumFor(fileName, await readFile(join(work, 'checksums'), 'utf8'));
    if (expected === undefined) throw new Error(`${release.checksumUrl} lists no checksum for ${fileName}`);

    await download(release.url, file);
    const hash = createHash(release.algorithm);
    for await (const chunk of createReadStream(file)) hash.update(chunk as Buffer);
    const actual = hash.digest('hex');
    if (actual !== expected) throw new Error(`${fileName} has the checksum ${actual}, not the published ${expected}`);

    if (release.archiveOf) await unpack(file, release.archiveOf, programs);
    for (const program of await readdir(programs)) {
      await chmod(join(programs, program), 0o755);
      await rename(join(programs, program), join(cache, 'bin', program));
    }
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

/** Reads `sha256sum`'s format, where a name may have a folder or a `*` before it, or a checksum that stands alone. */
export function checksumFor(fileName: string, checksums: string): string | undefined {
  for (const line of checksums.split('\n')) {
    const [, checksum, name] = /^([0-9a-f]{64,128})(?:\s+\*?(.+))?$/i.exec(line.trim()) ?? [];
    if (checksum && (name === undefined || basename(name) === fileName)) return checksum.toLowerCase();
  }
  return undefined;
}

async function download(url: string, file: string): Promise<void> {
  const mirror = process.env.SLIPWAY_RELEASES_MIRROR?.replace(/\/+$/, '');
  const address = mirror ? `${mirror}/${url.slice('https://'.length)}` : url;
  const dispatcher = new EnvHttpProxyAgent({ headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS });
  try {
    const response = await fetch(address, { dispatcher });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    await pipeline(response.body, createWriteStream(file));
  } catch (error) {
    // The mirror's address may hold a password, which fetch quotes.
    const why = messageOf((error as Error).cause ?? error).replaceAll(address, 'the mirror');
    throw new Error(`cannot download ${url}${mirror ? ' from SLIPWAY_RELEASES_MIRROR' : ''}: ${why}`);
  } finally {
    await dispatcher.destroy();
  }
}

async function unpack(archive: string, wanted: string[], folder: string): Promise<void> {
  const entries = extract();
  const save = async (): Promise<void> => {
    for await (const entry of entries) {
      const name = basename(entry.header.name);
      if (entry.header.type !== 'file' || !wanted.includes(name)) entry.resume();
      else await pipeline(entry, createWriteStream(join(folder, name)));
    }
  };
  await Promise.all([pipeline(createReadStream(archive), createGunzip(), entries), save()]);
}
