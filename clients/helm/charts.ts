/** Where a chart's archive is, and what it holds. Pure. */
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { extract } from 'tar-stream';
import { z } from 'zod';
import { parseYaml } from '../yaml.js';

export const chartLayerType = 'application/vnd.cncf.helm.chart.content.v1.tar+gzip';

const indexSchema = z.object({ entries: z.record(z.string(), z.unknown()) });
const versionsSchema = z.array(
  z.object({ version: z.coerce.string(), urls: z.array(z.string()).nullish(), digest: z.string().nullish() }),
);

export interface ChartVersion {
  version: string;
  url: string;
  sha256?: string;
}

export function indexUrlOf(repo: string): string {
  const url = new URL(repo);
  url.pathname = `${url.pathname.replace(/\/+$/, '')}/index.yaml`;
  return url.href;
}

/** Undefined if it is no repository's index. A parser's complaint is dropped, since it could quote any page. */
export function versionsIn(index: Buffer, indexUrl: string, chart: string): ChartVersion[] | undefined {
  try {
    const { entries } = indexSchema.parse(parseYaml(index.toString(), 'index.yaml'));
    return versionsSchema
      .parse(Object.hasOwn(entries, chart) ? entries[chart] : [])
      .flatMap(({ version, urls, digest }) =>
        urls?.[0] ? { version, url: new URL(urls[0], indexUrl).href, sha256: digest || undefined } : [],
      );
  } catch {
    return undefined;
  }
}

/** Helm follows a schema's references, also to the files of the machine that it runs on. */
export async function hasOnlyLocalSchemas(tar: Buffer): Promise<boolean> {
  for await (const entry of Readable.from([tar]).pipe(extract())) {
    const { name } = entry.header;
    // A packed subchart has schemas of its own.
    if (/\.tgz/.test(name)) return false;
    if (!name.includes('values.schema.json')) entry.resume();
    else if (!isLocal(await text(entry))) return false;
  }
  return true;
}

function isLocal(schema: string): boolean {
  let local = true;
  try {
    JSON.parse(schema, (key, value: unknown) => {
      const isLink = /^\$(schema|ref|dynamicRef|recursiveRef)$/.test(key) && typeof value === 'string';
      if (isLink && !/^(#|https?:\/\/json-schema\.org\/)/.test(value)) local = false;
      return value;
    });
  } catch {
    return false;
  }
  return local;
}
