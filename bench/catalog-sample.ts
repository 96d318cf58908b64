import { readUpstreamCatalog } from '../test/support/upstream.js';

/** The community catalog, and copies of it under other names. */
export function communityTimes(copies: number) {
  const files = Object.entries(readUpstreamCatalog('community'));
  const renamed = (text: string, copy: number) => text.replace(/^(name|package): (["']?)/gm, `$1: $2c${copy}-`);
  return Object.fromEntries(
    Array.from({ length: copies }, (_, copy) =>
      files.map(([path, bytes]) => [`${copy}/${path}`, copy === 0 ? bytes : renamed(String(bytes), copy)]),
    ).flat(),
  );
}
