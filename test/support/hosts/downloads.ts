import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { chmod, copyFile, mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { findProgram } from '../../../sandbox/index.js';
import { kubernetesVersion } from './control-plane.js';
import { run, whichProgram } from './root.js';

/** A folder with the Kubernetes programs of an earlier minor version, for upgrades. */
export const OLDER_PROGRAMS = process.env.SLIPWAY_TEST_OLDER_KUBERNETES;
export const NO_OLDER_PROGRAMS =
  'SLIPWAY_TEST_OLDER_KUBERNETES names no folder with an older kubeadm, kubelet and kubectl';

export type DownloadServer = Awaited<ReturnType<typeof startDownloadServer>>;

/**
 * A mirror on loopback, for `component.host`. It serves this machine's programs under the publishers' file names, for
 * any version but that of `OLDER_PROGRAMS`, with a checksum beside each. Neither Debian nor conda-forge has crictl, so that is a placeholder.
 */
export async function startDownloadServer() {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-downloads-'));
  const pack = async (name: string, ...args: string[]) => {
    await run('tar', ['-c', '-I', 'gzip -1', '-f', join(dir, name), ...args]);
    return join(dir, name);
  };
  await mkdir(join(dir, 'bin'));
  for (const name of ['containerd', 'containerd-shim-runc-v2', 'ctr'])
    await copyFile(whichProgram(name)!, join(dir, 'bin', name));
  await writeFile(join(dir, 'crictl'), '#!/bin/sh\necho "a placeholder for crictl" >&2\nexit 1\n');
  await chmod(join(dir, 'crictl'), 0o755);

  const files: [RegExp, string][] = [
    [/^kubeadm$/, await findProgram('kubeadm')],
    [/^kubelet$/, await findProgram('kubelet')],
    [/^kubectl$/, await findProgram('kubectl')],
    [/^runc(\.\w+)?$/, whichProgram('runc')!],
    [/^cni-plugins-/, await pack('cni.tgz', '-C', '/usr/lib/cni', 'bridge', 'host-local', 'loopback')],
    [/^containerd-/, await pack('containerd.tgz', '-C', dir, 'bin')],
    [/^crictl-/, await pack('crictl.tgz', '-C', dir, 'crictl')],
  ];

  const older = OLDER_PROGRAMS && (await kubernetesVersion(join(OLDER_PROGRAMS, 'kubeadm')));

  /** The path of every request so far. */
  const requests: string[] = [];
  const server = createServer((request, response) => {
    requests.push(request.url!);
    const name = basename(request.url!).replace(/(\.iso)?\.sha256sum\.txt$|\.sha256(sum)?$/, '');
    const isOlder = older && request.url!.includes(`/${older}/`);
    const file = isOlder ? join(OLDER_PROGRAMS!, name) : files.find(([pattern]) => pattern.test(name))?.[1];
    if (!file) response.writeHead(404).end();
    else if (name === basename(request.url!)) pipeline(createReadStream(file), response).catch(() => undefined);
    else void sha256Of(file).then((hash) => response.end(`${hash}  ${name}\n`));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    olderVersion: older,
    serve: (pattern: RegExp, file: string) => void files.unshift([pattern, file]),
    async stop() {
      server.close().closeAllConnections();
      await rm(dir, { recursive: true, force: true });
    },
  };
}

export async function sha256Of(file: string) {
  const hash = createHash('sha256');
  await pipeline(createReadStream(file), hash);
  return hash.digest('hex');
}
