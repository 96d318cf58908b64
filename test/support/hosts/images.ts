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

async function layersFolder() {
  const script = scriptPath('build-images.sh');
  const folder = join(hostsCache, `images-${digestOf(await readFile(script)).slice(7, 19)}`);
  await mkdir(hostsCache, { recursive: true });
  await run('flock', [`${folder}.lock`, 'bash', script, folder]);
  return folder;
}

/** Kubernetes' images have the tags of the programs in these folders. kube-proxy and CoreDNS are not there. */
export async function startImageServer(moreBins: string[] = []) {
  const folder = await layersFolder();
  const layers = new Map<string, { file: string; digest: string; size: number }>();
  const documents = new Map<string, Buffer>();

  async function addImage(name: string, parts: string[], settings = {}) {
    for (const part of parts.filter((each) => !layers.has(each))) {
      const file = join(folder, `${part}.tar`);
      layers.set(part, { file, digest: `sha256:${await sha256Of(file)}`, size: (await stat(file)).size });
    }
    const own = parts.map((part) => layers.get(part)!);
    const rootfs = { type: 'layers', diff_ids: own.map(({ digest }) => digest) };
    const image = {
      architecture: 'amd64',
      os: 'linux',
      config: { Env: ['PATH=/usr/local/bin:/usr/bin'], ...settings },
    };
    const config = Buffer.from(JSON.stringify({ ...image, rootfs }));
    const manifest = Buffer.from(
      JSON.stringify({
        schemaVersion: 2,
        mediaType: `${OCI}.manifest.v1+json`,
        config: { mediaType: `${OCI}.config.v1+json`, digest: digestOf(config), size: config.length },
        layers: own.map(({ digest, size }) => ({ mediaType: `${OCI}.layer.v1.tar`, digest, size })),
      }),
    );
    documents.set(digestOf(config), config).set(digestOf(manifest), manifest).set(name, manifest);
  }

  await addImage('pause', ['pause'], { Entrypoint: ['/pause'] });
  await addImage('etcd', ['libc', 'etcd']);
  for (const bin of [dirname(await realpath(await findProgram('kube-apiserver'))), ...moreBins]) {
    const version = await kubernetesVersion(join(bin, 'kubeadm'));
    for (const name of PROGRAMS) {
      const file = join(folder, `${name}-${version}.tar`);
      if (!existsSync(file)) {
        await run('tar', ['-cf', `${file}.${process.pid}`, '-C', bin, '--transform=s,^,usr/local/bin/,', name]);
        await rename(`${file}.${process.pid}`, file);
      }
      await addImage(`${name}:${version}`, ['libc', `${name}-${version}`]);
    }
  }

  const server = createServer(({ url = '', method }, response) => {
    const [, name = '', reference = ''] = /([^/]+)\/(?:manifests|blobs)\/([^?]+)/.exec(url) ?? [];
    const document =
      documents.get(reference) ??
      documents.get(`${name}:${reference}`) ??
      (reference.startsWith('sha256:') ? undefined : documents.get(name));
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
