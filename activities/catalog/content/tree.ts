/** The file system that an image's layers add up to, as names only. */
import { posix } from 'node:path';

export interface FileNode {
  kind: 'file';
  /** Where its content is: the layer, and the place in that layer's archive. */
  layer: number;
  position: number;
  size: number;
  /** Where the content begins in the scratch file, once it is there. */
  at?: number;
}

export interface Folder {
  kind: 'folder';
  parent?: Folder;
  children: Map<string, TreeNode>;
}

/** `special` is a device or a pipe. A hard link whose target is missing becomes a link that leads nowhere. */
export type TreeNode = FileNode | Folder | { kind: 'link'; target: string } | { kind: 'special' };

export interface Change {
  /** As the archive has it. */
  name: string;
  node: Exclude<TreeNode, Folder> | { kind: 'folder' } | { kind: 'hardLink'; target: string };
}

const WHITEOUT = '.wh.';
const OPAQUE = '.wh..wh..opq';
const MAX_LINKS = 40;

/** The parts of a path below the image's root, which `..` cannot leave. */
export function splitPath(path: string): string[] {
  return posix
    .normalize(`/${path}`)
    .split('/')
    .filter((part) => part !== '');
}

export class ImageTree {
  readonly #root: Folder = { kind: 'folder', children: new Map() };
  readonly #onImplied: () => void;

  /** `onImplied` hears of each folder that has no entry of its own, and may throw. */
  constructor(onImplied: () => void) {
    this.#onImplied = onImplied;
  }

  /** Whiteouts go first, wherever they stand, because they hide only what lower layers hold. */
  addLayer(changes: Change[]): void {
    for (const change of changes) {
      if (!change.name.includes(WHITEOUT)) continue;
      const path = splitPath(change.name);
      const name = path.at(-1);
      if (name === undefined || !name.startsWith(WHITEOUT)) continue;
      const folder = this.#exactFolder(path.slice(0, -1));
      if (name === OPAQUE) folder?.children.clear();
      else folder?.children.delete(name.slice(WHITEOUT.length));
    }
    for (const change of changes) this.#add(change);
  }

  /** What a path leads to, following links inside the image. */
  resolve(path: string, from: Folder = this.#root): FileNode | Folder | { kind: 'special' } | undefined {
    const pending = path.split('/').reverse();
    let node: TreeNode | undefined = path.startsWith('/') ? this.#root : from;
    for (let links = 0, part = pending.pop(); part !== undefined; part = pending.pop()) {
      if (node?.kind !== 'folder') return undefined;
      const folder: Folder = node;
      if (part === '..') node = folder.parent ?? folder;
      else if (part !== '' && part !== '.') node = folder.children.get(part);
      if (node?.kind !== 'link') continue;
      if (++links > MAX_LINKS || node.target === '') return undefined;
      pending.push(...node.target.split('/').reverse());
      node = node.target.startsWith('/') ? this.#root : folder;
    }
    return node;
  }

  #exactFolder(path: string[]): Folder | undefined {
    let node: TreeNode | undefined = this.#root;
    for (const part of path) node = node?.kind === 'folder' ? node.children.get(part) : undefined;
    return node?.kind === 'folder' ? node : undefined;
  }

  #add({ name: given, node }: Change): void {
    const path = splitPath(given);
    const name = path.at(-1);
    if (name === undefined || path.some((part) => part.startsWith(WHITEOUT))) return;
    let parent = this.#root;
    for (const part of path.slice(0, -1)) {
      const existing = this.resolve(part, parent);
      if (existing?.kind !== 'folder') this.#onImplied();
      parent = existing?.kind === 'folder' ? existing : makeFolder(parent, part);
    }
    if (node.kind === 'folder') {
      if (parent.children.get(name)?.kind !== 'folder') makeFolder(parent, name);
    } else if (node.kind === 'hardLink') {
      // It keeps the content that its target has now, whatever later layers do to the target.
      const target = this.resolve(node.target);
      parent.children.set(name, target?.kind === 'file' ? target : { kind: 'link', target: '' });
    } else {
      parent.children.set(name, node);
    }
  }
}

function makeFolder(parent: Folder, name: string): Folder {
  const folder: Folder = { kind: 'folder', parent, children: new Map() };
  parent.children.set(name, folder);
  return folder;
}
