import { createHash } from 'node:crypto';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { blocked, fault, messageOf } from '../api/problem.js';

export interface Destination {
  /** `HOST:PORT` of a registry that speaks plain HTTP and asks for no credentials. */
  host: string;
  repository: string;
  tag: string;
}

export interface Layer {
  mediaType: string;
  data: Uint8Array;
  annotations?: Record<string, string>;
}

export interface Image {
  layers: Layer[];
  /** The whole config blob, as bytes or as an object. Default: a linux/amd64 image's, without labels. */
  config?: object;
  /** Default: that of an OCI image. */
  configMediaType?: string;
}

const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const CONFIG = 'application/vnd.oci.image.config.v1+json';
const GZIP_LAYER = 'application/vnd.oci.image.layer.v1.tar+gzip';
const CATALOG_LABEL = 'operators.operatorframework.io.index.configs.v1';

export function digestOf(data: Uint8Array): string {
  return `sha256:${createHash('sha256').update(data).digest('hex')}`;
}

/** Pushes an OCI image and returns its manifest's digest. */
export async function pushImage(options: Destination & Image): Promise<string> {
  const { host, repository, tag, layers, config = imageConfig(layers), configMediaType = CONFIG } = options;
  const base = `http://${host}/v2/${repository}`;
  const configData = config instanceof Uint8Array ? config : Buffer.from(JSON.stringify(config));
  const manifest = Buffer.from(
    JSON.stringify({
      schemaVersion: 2,
      mediaType: MANIFEST,
      config: await pushBlob(base, { mediaType: configMediaType, data: configData }),
      layers: await Promise.all(layers.map((layer) => pushBlob(base, layer))),
    }),
  );
  await send('PUT', `${base}/manifests/${encodeURIComponent(tag)}`, { mediaType: MANIFEST, data: manifest });
  return digestOf(manifest);
}

/** Pushes a folder as a file-based catalog image. The same files give the same digest, whatever their times or owners. */
export async function pushCatalog({ folder, ...destination }: Destination & { folder: string }): Promise<string> {
  const tar = await archive(folder, 'configs').catch((error: unknown) => {
    throw blocked('CatalogUnreadable', `Cannot read the catalog folder ${folder}: ${messageOf(error)}`);
  });
  const layers = [{ mediaType: GZIP_LAYER, data: gzipSync(tar) }];
  const config = { ...imageConfig(layers), config: { Labels: { [CATALOG_LABEL]: '/configs' } } };
  return pushImage({ ...destination, layers, config });
}

function imageConfig(layers: Layer[]): object {
  const diffIds = layers.map(({ mediaType, data }) => digestOf(mediaType.endsWith('gzip') ? unzipped(data) : data));
  return { architecture: 'amd64', os: 'linux', config: {}, rootfs: { type: 'layers', diff_ids: diffIds } };
}

/** A damaged layer is pushed as it is: judging it is the reader's job. */
function unzipped(data: Uint8Array): Uint8Array {
  try {
    return gunzipSync(data);
  } catch {
    return data;
  }
}

async function archive(folder: string, root: string): Promise<Buffer> {
  const tar = pack();
  const mtime = new Date(0);
  async function add(path: string, name: string): Promise<void> {
    if (!(await stat(path)).isDirectory()) {
      tar.entry({ name, mtime, mode: 0o644 }, await readFile(path));
      return;
    }
    tar.entry({ name: `${name}/`, type: 'directory', mtime, mode: 0o755 });
    for (const child of (await readdir(path)).sort()) await add(join(path, child), `${name}/${child}`);
  }
  await add(`${folder}/`, root);
  tar.finalize();

  const chunks: Buffer[] = [];
  for await (const chunk of tar) chunks.push(chunk as Buffer);
  return Buffer.concat(chunks);
}

async function pushBlob(base: string, { mediaType, data, annotations }: Layer): Promise<object> {
  const digest = digestOf(data);
  const started = await send('POST', `${base}/blobs/uploads/`);
  const upload = new URL(started.get('location') ?? '', base);
  upload.searchParams.set('digest', digest);
  await send('PUT', upload.href, { mediaType: 'application/octet-stream', data });
  return { mediaType, digest, size: data.length, annotations };
}

async function send(method: string, url: string, content?: Layer): Promise<Headers> {
  const request = content ? { method, headers: { 'content-type': content.mediaType }, body: content.data } : { method };
  const response = await fetch(url, request).catch((error: Error) => {
    throw fault('RegistryUnreachable', `Cannot push to ${new URL(url).host}: ${messageOf(error.cause ?? error)}`);
  });
  const answer = await response.text();
  if (!response.ok) throw fault('RegistryRefused', `${method} ${url} was refused: HTTP ${response.status} ${answer}`);
  return response.headers;
}
