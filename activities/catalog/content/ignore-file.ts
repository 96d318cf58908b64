import { blocked } from '../../../api/problem.js';
import { decodeText } from '../../../clients/yaml/encoding.js';
import { formatBytes } from '../../../clients/yaml/limits.js';
import { tooLarge } from './limits.js';

const IGNORE_FILE = '.indexignore';
const MAX_IGNORE_FILE_BYTES = 2 ** 16;

/** A file by its path from the catalog's folder. It has no node if it is a link that leads nowhere. */
export interface Found<Node> {
  name: string;
  node: Node | undefined;
}

interface IgnoreRule {
  /** Whether it brings files back, with `!`. */
  keeps: boolean;
  /** Takes a file's path from the catalog's folder. */
  matches: (path: string) => boolean;
}

/**
 * The files that are part of the catalog: depth first, and each folder's in byte order, as catalogd reads them.
 * `found` goes from outer folders to inner ones, since the last rule that matches wins.
 */
export async function selectFiles<Node extends { size: number }>(
  found: Found<Node>[],
  where: string,
  read: (nodes: Node[]) => Promise<Buffer[]>,
): Promise<{ name: string; node: Node }[]> {
  const present = ({ name, node }: Found<Node>): { name: string; node: Node } => {
    if (node !== undefined) return { name, node };
    throw blocked('InvalidFile', `${name} is a link to nothing inside the ${where}`, {
      fix: `Copy the file itself into the ${where}, or list the link in ${IGNORE_FILE}.`,
    });
  };
  const ignoreFiles = found.filter(isIgnoreFile).map(present);
  const large = ignoreFiles.find(({ node }) => node.size > MAX_IGNORE_FILE_BYTES);
  if (large) throw tooLarge(large.name, formatBytes(MAX_IGNORE_FILE_BYTES));
  if (ignoreFiles.reduce((sum, { node }) => sum + node.size, 0) > 256 * MAX_IGNORE_FILE_BYTES)
    throw tooLarge(`The sum of all ${IGNORE_FILE} files`, formatBytes(256 * MAX_IGNORE_FILE_BYTES));
  const contents = await read(ignoreFiles.map(({ node }) => node));
  const rules: IgnoreRule[] = [];
  for (const [index, { name }] of ignoreFiles.entries()) {
    const text = decodeText(contents[index] ?? Buffer.alloc(0), name);
    rules.push(...(await parseIgnoreFile(text, name.slice(0, -IGNORE_FILE.length))));
  }
  return found
    .filter((file) => !isIgnoreFile(file) && rules.findLast((rule) => rule.matches(file.name))?.keeps !== false)
    .map((file) => ({ file: present(file), key: Buffer.from(file.name.replaceAll('/', '\0')).toString('latin1') }))
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .map(({ file }) => file);
}

function isIgnoreFile({ name }: { name: string }): boolean {
  return name === IGNORE_FILE || name.endsWith(`/${IGNORE_FILE}`);
}

/** The rules of one `.indexignore`, whose folder `prefix` is empty or ends in `/`. */
async function parseIgnoreFile(text: string, prefix: string): Promise<IgnoreRule[]> {
  const { default: ignore } = await import('ignore');
  return text
    .split(/\r\n?|\n/)
    .map((line) => line.trim())
    .filter((line) => line !== '' && !line.startsWith('#'))
    .map((line) => {
      const keeps = line.startsWith('!');
      // A matcher for each line: unlike in git, `!` brings back a file inside an excluded folder.
      const pattern = keeps ? line.slice(1).replace(/^[#!]/, '\\$&') : line;
      const matcher = ignore({ ignorecase: false, allowRelativePaths: true }).add(pattern);
      return { keeps, matches: (path) => path.startsWith(prefix) && matcher.ignores(path.slice(prefix.length)) };
    });
}
