import { accessSync, constants, statSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { blocked, messageOf } from '../api/problem.js';
import { installFromConda } from './conda.js';
import { tryLock } from './lock.js';
import { releaseOf, SOURCES, type ProgramName } from './sources.js';

export type { ProgramName };

export interface Progress {
  /** Receives a line for each step that takes a while. Default: silence. */
  onProgress?: (message: string) => void;
}

export interface FindOptions extends Progress {
  /** Passes over the machine's own, which may be too old. */
  cachedOnly?: boolean;
}

/** The path of a program, which is installed into slipway's cache if the machine lacks it. */
export async function findProgram(name: ProgramName, { onProgress, cachedOnly }: FindOptions = {}): Promise<string> {
  const cache = programCache();
  const look = (): string | undefined => findIn([...(cachedOnly ? [] : searchPath()), join(cache, 'bin')], name);
  const found = look();
  if (found) return found;

  await mkdir(join(cache, 'bin'), { recursive: true }).catch((error: unknown) => {
    throw blocked('CacheUnwritable', `Cannot install ${name} into ${cache}: ${messageOf(error)}`, {
      fix: 'Set SLIPWAY_CACHE_DIR to a folder that you can write to.',
    });
  });
  const unlock = await waitForLock(join(cache, 'lock'), { onProgress });
  try {
    return look() ?? (await install(name, cache, { onProgress }));
  } finally {
    unlock();
  }
}

async function install(name: ProgramName, cache: string, { onProgress }: Progress): Promise<string> {
  const installers = ['micromamba', 'mamba', 'conda'].flatMap((installer) => findIn(searchPath(), installer) ?? []);
  const ways = installers.map((installer) => ({
    from: `conda-forge with ${basename(installer)}`,
    run: () => installFromConda(installer, name, cache),
  }));
  const release = releaseOf(name);
  if (release) {
    ways.push({
      from: "its makers' release",
      run: async () => (await import('./download.js')).installRelease(release, cache),
    });
  }

  const failures = installers.length > 0 ? [] : ['conda-forge: none of micromamba, mamba and conda is on PATH'];
  for (const { from, run } of ways) {
    onProgress?.(`Installing ${name} from ${from}`);
    try {
      await run();
      const installed = findIn([join(cache, 'bin')], name);
      if (installed) return installed;
      failures.push(`${from}: it holds no ${name}`);
    } catch (error) {
      failures.push(`${from}: ${messageOf(error)}`);
    }
  }
  if (!release) failures.push(`its makers have no release for ${process.platform} on ${process.arch}`);

  const advice = `Install ${name} and put it on PATH (conda-forge has it as "${SOURCES[name].conda}").`;
  throw blocked(
    'ProgramMissing',
    [`${name} is not on PATH and could not be installed:`, ...failures.map((line) => `- ${line}`), advice].join('\n'),
  );
}

async function waitForLock(folder: string, { onProgress }: Progress): Promise<() => void> {
  let told = false;
  for (;;) {
    const lock = tryLock(folder);
    if ('release' in lock) return lock.release;
    if (!told && lock.heldBy !== process.pid) {
      onProgress?.(`Waiting for process ${lock.heldBy}, which is installing programs (its lock is in ${folder})`);
      told = true;
    }
    await sleep(100 + Math.random() * 200);
  }
}

function programCache(): string {
  const { SLIPWAY_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  const userCache = XDG_CACHE_HOME || join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
  return resolve(SLIPWAY_CACHE_DIR || join(userCache, 'slipway'), 'programs');
}

function searchPath(): string[] {
  const { PATH = '', KUBEBUILDER_ASSETS = '' } = process.env;
  return [...PATH.split(delimiter), KUBEBUILDER_ASSETS].filter((folder) => folder !== '');
}

function findIn(folders: string[], name: string): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
