/** Runs the helm program, with nothing of the worker's. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { fault, waiting } from '../../api/problem.js';

export interface HelmResult {
  succeeded: boolean;
  stdout: string;
  /** It may quote the chart's values. */
  stderr: string;
}

const mostOutputBytes = 64 * 2 ** 20;

/** When standard input closes, as it does when the worker dies, helm is killed. Its folder goes in any case. */
const guard = `
exec 3<&0
helm "$@" </dev/null 3<&- & helm=$!
exec >/dev/null 2>&1
{ read -r _ <&3; kill -9 $helm; } & watcher=$!
wait $helm; status=$?
kill $watcher; wait $watcher
rm -rf -- "$HOME"
exit $status`;

/** Helm's home and working folder is a new one that holds only `files`, so it finds no login, repository or plug-in. */
export async function runHelm(
  args: string[],
  files: Record<string, string | Buffer>,
  signal?: AbortSignal,
): Promise<HelmResult> {
  const home = await mkdtemp(join(tmpdir(), 'slipway-helm-'));
  try {
    await Promise.all(Object.entries(files).map(([name, content]) => writeFile(join(home, name), content)));
    signal?.throwIfAborted();
    const env = { PATH: process.env.PATH, HOME: home, TMPDIR: home, KUBECONFIG: join(home, 'kubeconfig') };
    const child = spawn('/bin/sh', ['-c', guard, 'sh', ...args], { cwd: home, env, detached: true });
    const stop = (): void => void child.stdin.destroy();
    signal?.addEventListener('abort', stop);
    const [stdout, stderr, [code]] = await Promise.all([
      textOf(child.stdout, stop),
      textOf(child.stderr, stop),
      once(child, 'close') as Promise<[number | null]>,
    ]).finally(() => signal?.removeEventListener('abort', stop));
    signal?.throwIfAborted();
    if (code === 127) throw helmMissing('The helm program is not on PATH');
    if (code === null || code > 128) throw fault('HelmKilled', 'helm was killed before it had finished');
    return { succeeded: code === 0, stdout, stderr };
  } finally {
    await rm(home, { recursive: true, force: true });
  }
}

/** Throws unless it is one that slipway can use. */
export async function helmVersion(signal?: AbortSignal): Promise<string> {
  const version = (await runHelm(['version', '--template={{.Version}}'], {}, signal)).stdout.trim();
  if (Number(/^v(\d+)/.exec(version)?.[1]) >= 4) return version;
  throw helmMissing(`The helm program on PATH is ${version.slice(0, 40) || 'broken'}`);
}

function helmMissing(message: string): Error {
  return waiting('HelmMissing', message, { fix: "A Site's charts need Helm 4 or later on the worker's PATH." });
}

async function textOf(stream: Readable, stop: () => void): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > mostOutputBytes) stop();
    else chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
