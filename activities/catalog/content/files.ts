/**
 * Finds a catalog's files in an image's layers. The layers are listed first, since any entry may hide or ignore any
 * other. Meanwhile what lies in the catalog's folder goes to a scratch file, so that it can be read in any order.
 */
import { formatBytes } from '../../../clients/yaml/limits.js';
import { selectFiles, type Found } from './ignore-file.js';
import { invalidLayer, readLayer, type Layer, type LayerEntry } from './layer.js';
import { noCatalog, tooLarge, type Reading } from './limits.js';
import { bytesAt, chunksIn, ScratchFile, type CatalogFile } from './open-file.js';
import { ImageTree, splitPath, type Change, type FileNode, type Folder } from './tree.js';

export interface CatalogImage {
  name: string;
  layers: Layer[];
  /** The catalog's folder, as the image's label gives it. */
  folder: string;
}

const MAX_PATH_LENGTH = 4096;

export async function filesOfImage(image: CatalogImage, reading: Reading): Promise<CatalogFile[]> {
  const { name, folder, layers } = image;
  const scratch = new ScratchFile();
  const tree = await listLayers(image, scratch, reading);
  const root = tree.resolve(folder);
  if (root?.kind !== 'folder') throw noCatalog(name, `its label names the folder ${folder}, which it does not hold`);

  /** A link may lead out of the folder, to content that takes a second pass. */
  async function unpack(nodes: FileNode[]): Promise<void> {
    // Said before anything is parsed, so that no part of such a catalog is published.
    const { catalogBytes } = reading.limits;
    if ([...new Set(nodes)].reduce((sum, { size }) => sum + size, 0) > catalogBytes)
      throw tooLarge(`The catalog in ${name}`, formatBytes(catalogBytes));
    for (const [index, layer] of layers.entries()) {
      const missing = nodes.filter((node) => node.layer === index && node.at === undefined);
      if (missing.length === 0) continue;
      const byPosition = new Map(missing.map((node) => [node.position, node]));
      for await (const entry of readLayer(layer, reading.advance)) {
        const node = byPosition.get(entry.position);
        if (node) await keep(entry, node, scratch);
      }
    }
  }

  const files = await selectFiles(listFiles(tree, root), 'image', async (nodes) => {
    await unpack(nodes);
    return nodes.map(({ at = 0, size }) => bytesAt(scratch, at, size));
  });
  await unpack(files.map(({ node }) => node));
  return files.map(({ name: path, node }) => ({
    name: path,
    place: node.layer * reading.limits.imageEntries + node.position,
    bytes: () => chunksIn(scratch, node.at, node.size),
  }));
}

async function listLayers(
  { name, layers, folder }: CatalogImage,
  scratch: ScratchFile,
  { limits, advance }: Reading,
): Promise<ImageTree> {
  const folderPath = splitPath(folder);
  let unpacked = 0;
  let entries = 0;
  const countBytes = (bytes: number): void => {
    advance(bytes);
    unpacked += bytes;
    if (unpacked > limits.unpackedBytes) throw tooLarge(`Unpacked, ${name}`, formatBytes(limits.unpackedBytes));
  };
  const countEntry = (): void => {
    if (++entries > limits.imageEntries) throw tooLarge(name, `${limits.imageEntries} files and folders`);
  };

  const tree = new ImageTree(countEntry);
  for (const [index, layer] of layers.entries()) {
    const changes: Change[] = [];
    for await (const entry of readLayer(layer, countBytes)) {
      if (Math.max(entry.name.length, entry.linkTarget.length) > MAX_PATH_LENGTH) {
        throw invalidLayer(layer.digest, `a path is longer than ${MAX_PATH_LENGTH} characters`);
      }
      const path = splitPath(entry.name);
      if (path.length > limits.pathDepth) throw tooLarge(`A path in ${name}`, `${limits.pathDepth} levels`);
      countEntry();
      const node = toNode(entry, index);
      const isInside = folderPath.every((part, at) => path[at] === part);
      if (node.kind === 'file' && isInside && scratch.size + node.size <= limits.catalogBytes)
        await keep(entry, node, scratch);
      changes.push({ name: entry.name, node });
    }
    tree.addLayer(changes);
  }
  return tree;
}

async function keep(entry: LayerEntry, node: FileNode, scratch: ScratchFile): Promise<void> {
  node.at = scratch.size;
  for await (const chunk of entry.bytes) scratch.append(chunk);
}

function toNode({ name, type, linkTarget, position, size }: LayerEntry, layer: number): Change['node'] {
  if (type === 'directory' || name.endsWith('/')) return { kind: 'folder' };
  if (type === 'file' || type === 'contiguous-file') return { kind: 'file', layer, position, size };
  if (type === 'symlink') return { kind: 'link', target: linkTarget };
  return type === 'link' ? { kind: 'hardLink', target: linkTarget } : { kind: 'special' };
}

/** Outer folders come first. Each is entered once, so links cannot make a loop. */
function listFiles(tree: ImageTree, root: Folder): Found<FileNode>[] {
  const found: Found<FileNode>[] = [];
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
