import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { readFolder } from './upstream.js';

export type Content = string | Uint8Array;
/** By path. A path that ends in `/` is a folder. */
export type LayerFiles = Record<string, Content | { symlink: string } | { hardLink: string }>;

export interface ImageParts {
  /** Bytes are a tar+gzip layer unless a media type is given. */
  layers: (Content | { content: Content; mediaType: string; annotations?: Record<string, string> })[];
  labels?: Record<string, string>;
  config?: { content: Content; mediaType: string };
  /** Docker's media types in place of OCI's. */
  docker?: boolean;
}

export const CATALOG_LABELS = { 'operators.operatorframework.io.index.configs.v1': '/configs' };

export const sha256 = (content: Content) => `sha256:${createHash('sha256').update(content).digest('hex')}`;

/** The same files always give the same bytes. */
export async function tarOf(files: LayerFiles) {
  const archive = pack();
  for (const [name, entry] of Object.entries(files)) {
    const header = { name, mtime: new Date(0) };
    if (name.endsWith('/')) archive.entry({ ...header, type: 'directory' });
    else if (typeof entry === 'string' || entry instanceof Uint8Array) archive.entry(header, Buffer.from(entry));
    else if ('symlink' in entry) archive.entry({ ...header, type: 'symlink', linkname: entry.symlink });
    else archive.entry({ ...header, type: 'link', linkname: entry.hardLink });
  }
  archive.finalize();
  const chunks: Buffer[] = [];
  for await (const chunk of archive) chunks.push(chunk as Buffer);
  return Buffer.concat(chunks);
}

export const layerOf = async (files: LayerFiles) => gzipSync(await tarOf(files));

/** Pushes to the registry at `url`, and names images by `host`. A `name` is `repository` or `repository:tag`. */
export function imagePusher({
  url,
  host,
  authorization,
}: {
  url: string;
  host: string;
  authorization?: (repository: string) => string;
}) {
  async function send(method: string, target: string, body?: Content, type = 'application/octet-stream') {
    const repository = /\/v2\/(.+)\/(blobs|manifests)\//.exec(target)![1]!;
    const headers = { 'content-type': type, ...(authorization && { authorization: authorization(repository) }) };
    const response = await fetch(new URL(target, url), { method, headers, body: body && Buffer.from(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${target}: ${response.status} ${text}`);
    return response;
  }

  async function pushBlob(name: string, content: Content, mediaType = 'application/octet-stream') {
    const digest = sha256(content);
    const started = await send('POST', `/v2/${name.split(':')[0]}/blobs/uploads/`);
    const target = new URL(started.headers.get('location')!, url);
    target.searchParams.set('digest', digest);
    await send('PUT', target.href, content);
    return { mediaType, digest, size: Buffer.byteLength(content) };
  }

  /** `image` is the reference by tag and `pinned` the one by digest. */
  async function pushManifest(name: string, manifest: { mediaType: string; [field: string]: unknown }) {
    const [repository, tag = 'latest'] = name.split(':');
    const body = JSON.stringify({ schemaVersion: 2, ...manifest }, null, 2);
    await send('PUT', `/v2/${repository}/manifests/${tag}`, body, manifest.mediaType);
    const digest = sha256(body);
    const descriptor = { mediaType: manifest.mediaType, digest, size: Buffer.byteLength(body) };
    return { image: `${host}/${repository}:${tag}`, pinned: `${host}/${repository}@${digest}`, digest, descriptor };
  }

  async function pushImage(name: string, { labels, docker, ...parts }: ImageParts) {
    const types = docker
      ? ['docker.distribution.manifest.v2+json', 'docker.container.image.v1+json', 'docker.image.rootfs.diff.tar.gzip']
      : ['oci.image.manifest.v1+json', 'oci.image.config.v1+json', 'oci.image.layer.v1.tar+gzip'];
    const [mediaType, configType, layerType] = types.map((type) => `application/vnd.${type}`);
    const layers = [];
    for (const layer of parts.layers) {
      if (typeof layer === 'string' || layer instanceof Uint8Array) layers.push(await pushBlob(name, layer, layerType));
      else layers.push({ ...(await pushBlob(name, layer.content, layer.mediaType)), annotations: layer.annotations });
    }
    const defaultConfig = JSON.stringify({ architecture: 'amd64', os: 'linux', config: { Labels: labels ?? null } });
    const config = await pushBlob(name, parts.config?.content ?? defaultConfig, parts.config?.mediaType ?? configType);
    return { ...(await pushManifest(name, { mediaType: mediaType!, config, layers })), config, layers };
  }

  /** `platform` is such as `linux/arm64`. The entries must be in the same repository. */
  function pushIndex(
    name: string,
    entries: { descriptor: object; platform?: string; annotations?: object }[],
    { docker = false } = {},
  ) {
    const manifests = entries.map(({ descriptor, platform, annotations }) => {
      const [os, architecture] = platform?.split('/') ?? [];
      return { ...descriptor, annotations, ...(platform && { platform: { os, architecture } }) };
    });
    const type = docker ? 'docker.distribution.manifest.list.v2+json' : 'oci.image.index.v1+json';
    return pushManifest(name, { mediaType: `application/vnd.${type}`, manifests });
  }

  /** A catalog image of one layer, from a folder or from files by path. */
  async function pushCatalog(name: string, catalog: string | LayerFiles) {
    const files = Object.entries(typeof catalog === 'string' ? readFolder(catalog) : catalog);
    const layer = await layerOf(Object.fromEntries(files.map(([path, content]) => [`configs/${path}`, content])));
    return pushImage(name, { layers: [layer], labels: CATALOG_LABELS });
  }

  return { pushBlob, pushManifest, pushImage, pushIndex, pushCatalog };
}
