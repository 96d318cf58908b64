/** A registry with the images that kubeadm asks for, made of the real programs. */
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, readFile, realpath, rename, stat } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { findProgram } from '../../../sandbox/index.js';
import { kubernetesVersion } from './control-plane.js';
import { sha256Of } from './downloads.js';
import { hostsCache, run, scriptPath } from './root.js';

const PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];
const OCI = 'application/vnd.oci.image';

const digestOf = (content: Buffer) => `sha256:${createHash('sha256').update(content).digest('hex')}`;

async function cachedLayers() {
  const script = scriptPath('build-images.sh');
  const folder = join(hostsCache, `images-${digestOf(await readFile(script)).slice(7, 19)}`);
  await mkdir(hostsCache, { recursive: true });
  await run('flock', [`${folder}.lock`, 'bash', script, folder]);
  const bin = dirname(await realpath(await findProgram('kube-apiserver')));
  const files: Record<string, string> = Object.fromEntries(
    ['libc', 'etcd', 'pause'].map((name) => [name, join(folder, `${name}.tar`)]),
  );
  for (const name of PROGRAMS) {
    const file = (files[name] = join(folder, `${name}-${await kubernetesVersion()}.tar`));
    if (existsSync(file)) continue;
    await run('tar', ['-cf', `${file}.${process.pid}`, '-C', bin, '--transform=s,^,usr/local/bin/,', name]);
    await rename(`${file}.${process.pid}`, file);
  }
  return files;
}

/** It answers for any tag. kube-proxy and CoreDNS cannot run on test hosts, and are not there. */
export async function startImageServer() {
  const layers = new Map<string, { file: string; digest: string; size: number }>();
  for (const [name, file] of Object.entries(await cachedLayers()))
    layers.set(name, { file, digest: `sha256:${await sha256Of(file)}`, size: (await stat(file)).size });

  const documents = new Map<string, Buffer>();
  const manifests = new Map<string, Buffer>();
  for (const name of ['pause', 'etcd', ...PROGRAMS]) {
    const parts = (name === 'pause' ? [name] : ['libc', name]).map((each) => layers.get(each)!);
    const settings = { Env: ['PATH=/usr/local/bin:/usr/bin'], ...(name === 'pause' && { Entrypoint: ['/pause'] }) };
    const rootfs = { type: 'layers', diff_ids: parts.map(({ digest }) => digest) };
    const config = Buffer.from(JSON.stringify({ architecture: 'amd64', os: 'linux', config: settings, rootfs }));
    const manifest = Buffer.from(
      JSON.stringify({
        schemaVersion: 2,
        mediaType: `${OCI}.manifest.v1+json`,
        config: { mediaType: `${OCI}.config.v1+json`, digest: digestOf(config), size: config.length },
        layers: parts.map(({ digest, size }) => ({ mediaType: `${OCI}.layer.v1.tar`, digest, size })),
      }),
    );
    documents.set(digestOf(config), config);
    manifests.set(name, manifest);
  }

  const server = createServer(({ url = '', method }, response) => {
    const [, name = '', kind, reference = ''] = /([^/]+)\/(manifests|blobs)\/([^?]+)/.exec(url) ?? [];
    const document = kind === 'manifests' ? manifests.get(name) : documents.get(reference);
    const layer = [...layers.values()].find(({ digest }) => digest === reference);
    if (document) {
      const headers = { 'content-type': `${OCI}.manifest.v1+json`, 'docker-content-digest': digestOf(document) };
      response.writeHead(200, { ...headers, 'content-length': document.length }).end(document);
    } else if (!layer) response.writeHead(404).end();
    else if (method === 'HEAD') response.writeHead(200, { 'content-length': layer.size }).end();
    else
      pipeline(createReadStream(layer.file), response.writeHead(200, { 'content-length': layer.size })).catch(
        () => undefined,
      );
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { port: (server.address() as AddressInfo).port, stop: () => server.close().closeAllConnections() };
}
