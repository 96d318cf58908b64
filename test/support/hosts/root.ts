import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const run = promisify(execFile);

export const hostsCache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'slipway-test-hosts');

/** The path of a script that lies beside this file. */
export const scriptPath = (name: string) => fileURLToPath(new URL(name, import.meta.url));

export function whichProgram(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(':'), '/usr/sbin', '/sbin'];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** Why test hosts cannot run here, or undefined when they can. In CI a missing program fails the test instead. */
export function whyNoHosts(): string | undefined {
  if (process.platform !== 'linux' || process.getuid?.() !== 0) return 'test hosts need root on Linux';
  if (process.env.CI) return undefined;
  const missing = ['mmdebstrap', 'ip', 'containerd', 'runc', 'busybox'].filter((name) => !whichProgram(name));
  if (!existsSync('/usr/lib/cni')) missing.push('containernetworking-plugins');
  return missing.length > 0 ? `test hosts need ${missing.join(', ')}` : undefined;
}

/**
 * A Debian root with systemd and sshd, built once from this machine's apt sources. The `guest` root is owned by the
 * user namespace's ids; the `vm` root has a kernel.
 */
export async function cachedRoot(kind: 'guest' | 'vm'): Promise<string> {
  const script = scriptPath('build-root.sh');
  const recipe = createHash('sha256')
    .update(await readFile(script))
    .digest('hex');
  const root = join(hostsCache, `${kind}-${recipe.slice(0, 12)}`);
  if (existsSync(root)) return root;

  await mkdir(hostsCache, { recursive: true });
  await run('flock', [`${root}.lock`, 'bash', script, kind, root, ...aptSources()], { maxBuffer: 1 << 26 });
  return root;
}

function aptSources(): string[] {
  const extra = readdirSync('/etc/apt/sources.list.d').filter((name) => /^(debian|ubuntu)\.(sources|list)$/.test(name));
  return extra.length > 0 ? extra.map((name) => `/etc/apt/sources.list.d/${name}`) : ['/etc/apt/sources.list'];
}
