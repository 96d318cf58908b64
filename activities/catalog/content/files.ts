/**
 * Finds a catalog's files in an image's layers. The layers are listed first, since any entry may hide or ignore any
 * other. A small catalog is kept from that pass; the rest is unpacked a second time, as it is read.
 */
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { blocked } from '../../../api/problem.js';
import { decodeText } from '../../../clients/yaml.js';
import { formatBytes } from '../../../clients/yaml/limits.js';
import { IGNORE_FILE, isIgnored, parseIgnoreFile, type IgnoreRule } from './ignore-file.js';
import { invalidLayer, readLayer, type Layer, type LayerEntry } from './layer.js';
import { tooLarge, type CatalogLimits } from './limits.js';
import { noCatalog, type CatalogFile } from './stream.js';
import { ImageTree, splitPath, type Change, type FileNode, type Folder } from './tree.js';

export interface CatalogImage {
  image: string;
  layers: Layer[];
  /** The catalog's folder, as the image's label gives it. */
  folder: string;
  limits: CatalogLimits;
  signal: AbortSignal | undefined;
}

/** A file by its path from the catalog's folder. It has no node if it is a link that leads nowhere. */
interface Found {
  name: string;
  node: FileNode | undefined;
}

const KEPT_BYTES = 32 * 2 ** 20;
const MAX_PATH_LENGTH = 4096;
const MAX_IGNORE_FILE_BYTES = 2 ** 16;

export async function* catalogFiles(source: CatalogImage): AsyncGenerator<CatalogFile> {
  const { image, folder, limits } = source;
  const tree = await listLayers(source);
  const root = tree.resolve(folder);
  if (root?.kind !== 'folder') throw noCatalog(image, `its label names the folder ${folder}, which it does not hold`);

  const found = listFiles(tree, root);
  const rules = await readIgnoreRules(source, found.filter(isIgnoreFile));
  const wanted = found.filter((file) => !isIgnoreFile(file) && !isIgnored(file.name, rules));
  // Said before anything is read, so that no part of such a catalog is published.
  const size = [...new Set(wanted.map(({ node }) => node))].reduce((sum, node) => sum + (node?.size ?? 0), 0);
  if (size > limits.catalogBytes) throw tooLarge(`The catalog in ${image}`, formatBytes(limits.catalogBytes));
  yield* readFiles(source, wanted);
}

async function listLayers({ image, layers, folder, limits, signal }: CatalogImage): Promise<ImageTree> {
  const tree = new ImageTree();
  const folderPath = splitPath(folder);
  let unpacked = 0;
  let entries = 0;
  let kept = 0;
  const count = (bytes: number): void => {
    unpacked += bytes;
    if (unpacked > limits.unpackedBytes) throw tooLarge(`Unpacked, ${image}`, formatBytes(limits.unpackedBytes));
  };

  for (const [index, layer] of layers.entries()) {
    const changes: Change[] = [];
    for await (const entry of readLayer(layer, count, signal)) {
      if (Math.max(entry.name.length, entry.linkTarget.length) > MAX_PATH_LENGTH) {
        throw invalidLayer(layer.digest, `a path is longer than ${MAX_PATH_LENGTH} characters`);
      }
      const path = splitPath(entry.name);
      const node = toNode(entry, index);
      if (++entries > limits.imageEntries) throw tooLarge(image, `${limits.imageEntries} files`);
      if (node.kind === 'file' && kept + node.size <= KEPT_BYTES && folderPath.every((part, at) => path[at] === part)) {
        kept += node.size;
        node.chunks = [];
        // Copied, or a small file would hold on to the large buffer that it was unpacked into.
        for await (const chunk of entry.bytes) node.chunks.push(Buffer.from(chunk));
      }
      changes.push({ path, node });
    }
    tree.addLayer(changes);
  }
  return tree;
}

function toNode({ name, type, linkTarget, position, size }: LayerEntry, layer: number): Change['node'] {
  if (type === 'directory' || name.endsWith('/')) return { kind: 'folder' };
  if (type === 'file' || type === 'contiguous-file') return { kind: 'file', layer, position, size };
  if (type === 'symlink') return { kind: 'link', target: linkTarget };
  return type === 'link' ? { kind: 'hardLink', target: linkTarget } : { kind: 'special' };
}

/** Outer folders come first. Each is entered once, so links cannot make a loop. */
function listFiles(tree: ImageTree, root: Folder): Found[] {
  const found: Found[] = [];
  const prefixes = new Map([[root, '']]);
  for (const [folder, prefix] of prefixes) {
    // Links last, so that what has a name of its own in this folder goes by that name.
    const children = [...folder.children].sort(([, a], [, b]) => Number(a.kind === 'link') - Number(b.kind === 'link'));
    for (const [name] of children) {
      const node = tree.resolve(name, folder);
      if (node === undefined || node.kind === 'file') found.push({ name: prefix + name, node });
      else if (node.kind === 'folder' && !prefixes.has(node)) prefixes.set(node, `${prefix}${name}/`);
    }
  }
  return found;
}

function isIgnoreFile({ name }: Found): boolean {
  return name === IGNORE_FILE || name.endsWith(`/${IGNORE_FILE}`);
}

async function readIgnoreRules(source: CatalogImage, files: Found[]): Promise<IgnoreRule[]> {
  const large = files.find(({ node }) => (node?.size ?? 0) > MAX_IGNORE_FILE_BYTES);
  if (large !== undefined) throw tooLarge(large.name, formatBytes(MAX_IGNORE_FILE_BYTES));
  const texts = new Map<FileNode | undefined, string>();
  for await (const { name, node, bytes } of readFiles(source, files)) {
    texts.set(node, decodeText(await buffer(Readable.from(bytes)), name));
  }
  return files.flatMap(({ name, node }) => parseIgnoreFile(texts.get(node) ?? '', name.slice(0, -IGNORE_FILE.length)));
}

/** In the order of the archives. Content that has several names is read once. */
async function* readFiles({ layers, signal }: CatalogImage, files: Found[]): AsyncGenerator<CatalogFile & Found> {
  const names = new Map<FileNode, string>();
  for (const { name, node } of files) {
    if (node === undefined) {
      throw blocked('InvalidFile', `${name} is a link to nothing inside the image`, {
        fix: `Copy the file itself into the image, or list the link in ${IGNORE_FILE}.`,
      });
    }
    if (!names.has(node)) names.set(node, name);
  }

  for (const [index, layer] of layers.entries()) {
    const inLayer = [...names].filter(([node]) => node.layer === index).sort(([a], [b]) => a.position - b.position);
    // Unpacks nothing until an entry is asked for.
    const entries = readLayer(layer, () => undefined, signal);
    try {
      for (const [node, name] of inLayer)
        yield { name, node, bytes: node.chunks ?? (await seek(entries, node, layer)) };
    } finally {
      await entries.return(undefined);
    }
  }
}

async function seek(entries: AsyncIterator<LayerEntry>, node: FileNode, layer: Layer): Promise<AsyncIterable<Buffer>> {
  for (let next = await entries.next(); next.done !== true; next = await entries.next()) {
    if (next.value.position === node.position) return next.value.bytes;
  }
  throw invalidLayer(layer.digest, 'it changed while it was read');
}
