import { existsSync } from 'node:fs';
import { mkdir, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { logTail, supervise } from './process.js';
import { SOURCES, type ProgramName } from './sources.js';

/** Installs a program's package under `cache` and links its programs into `cache/bin`. The caller holds the lock. */
export async function installFromConda(installer: string, name: ProgramName, cache: string): Promise<void> {
  const spec = SOURCES[name].conda;
  const root = join(cache, 'conda');
  const prefix = join(root, 'envs', spec.replace(/[>=].*/, ''));
  const logFile = join(root, 'install.log');
  // The links are made last, so a prefix that is already there is what an interrupted install left.
  await rm(prefix, { recursive: true, force: true });
  await mkdir(join(root, 'envs'), { recursive: true });

  const how = await supervise({
    program: installer,
    args: ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', spec],
    logFile,
    // The installer's own folders may belong to root.
    env: { ...process.env, MAMBA_ROOT_PREFIX: root, CONDA_PKGS_DIRS: join(root, 'pkgs') },
  }).ended;
  if (how !== 'exit code 0') throw new Error(`it ended with ${how}. The end of ${logFile}:\n${logTail(logFile)}`);

  for (const [program, source] of Object.entries(SOURCES)) {
    const installed = join(prefix, 'bin', program);
    if (source.conda !== spec || !existsSync(installed)) continue;
    await rm(join(cache, 'bin', program), { force: true });
    await symlink(installed, join(cache, 'bin', program));
  }
}
