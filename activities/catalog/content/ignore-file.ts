import ignore from 'ignore';

export const IGNORE_FILE = '.indexignore';

export interface IgnoreRule {
  /** Whether it brings files back, with `!`. */
  keeps: boolean;
  /** Takes a file's path from the catalog's folder. */
  matches: (path: string) => boolean;
}

/** The rules of one `.indexignore`, whose folder `prefix` is empty or ends in `/`. */
export function parseIgnoreFile(text: string, prefix: string): IgnoreRule[] {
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

/** `rules` go from outer folders to inner ones, and the last match wins. */
export function isIgnored(path: string, rules: IgnoreRule[]): boolean {
  return rules.findLast((rule) => rule.matches(path))?.keeps === false;
}
