/** catalogd's HTTP API. */
import { open, readFile, type FileHandle } from 'node:fs/promises';
import { STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { HEADER_FIELDS, type Header } from '../../../activities/catalog/content/header.js';
import { FILES, spansOf, type Span } from '../../../activities/catalog/reader/served-files.js';
import { isObjectName } from '../../../api/kubernetes.js';
import type { Handler } from '../../http.js';
import { rangeOf } from '../range.js';
import type { Found, Replica } from './replica.js';

type Catalog = Exclude<Found, string>;

const pieceBytes = 2 ** 19;
const stalledAfterMs = 120_000;

/** A path in `url` is taken with or without it, since a proxy in front may strip it. */
export function catalogRoutes(replica: Replica, url: string): Handler {
  const prefix = new URL(url).pathname.replace(/\/$/, '');
  const match = (path: string): string[] | null => /^\/catalogs\/([^/]+)\/api\/v1\/(all|metas)$/.exec(path);

  return async (request, response) => {
    const [path = '', ...rest] = (request.url ?? '').split('?');
    const [, name, route] = match(path) ?? (path.startsWith(prefix) ? match(path.slice(prefix.length)) : null) ?? [];
    if (name === undefined) return refuse(response, 404);
    if (request.method !== 'GET' && request.method !== 'HEAD') return refuse(response, 405, { allow: 'GET, HEAD' });
    const filter = route === 'metas' ? filterOf(new URLSearchParams(rest.join('?'))) : undefined;
    if (!isObjectName(name) || filter === 'invalid') return refuse(response, 400);

    const catalog = await replica.find(name);
    if (catalog === 'unknown') return refuse(response, 404);
    if (catalog === 'not yet') return refuse(response, 503, { 'retry-after': '2' });
    try {
      await send(request, response.setTimeout(stalledAfterMs), catalog, filter);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      // The cache was deleted this very moment, or the client has left.
      if (code === 'ENOENT') refuse(response, 503, { 'retry-after': '2' });
      else if (code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error;
    }
  };
}

function filterOf(query: URLSearchParams): Header | 'invalid' {
  if (![...query.keys()].every((key) => HEADER_FIELDS.some((field) => field === key))) return 'invalid';
  return { schema: query.get('schema') ?? '', package: query.get('package') ?? '', name: query.get('name') ?? '' };
}

async function send(
  request: IncomingMessage,
  response: ServerResponse,
  catalog: Catalog,
  filter: Header | undefined,
): Promise<void> {
  const { headers } = request;
  const modified = catalog.lastUnpacked && new Date(catalog.lastUnpacked).toUTCString();
  const mayRange = !filter && [undefined, `"${catalog.digest}"`, modified].includes(headers['if-range']?.toString());
  const range = mayRange ? rangeOf(headers.range, catalog.sizes.plain) : undefined;
  const gzip = !range && /(^|,)\s*gzip\s*(,|$|;(?!\s*q=0(\.0*)?\s*(,|$)))/i.test(headers['accept-encoding'] ?? '');
  const etag = `"${catalog.digest}${gzip ? '-gzip' : ''}"`;
  const validators = { etag, vary: 'Accept-Encoding', ...(modified && { 'last-modified': modified }) };
  if (isKnown(request, etag, modified)) return void response.writeHead(304, validators).end();
  if (range === 'unsatisfiable') return refuse(response, 416, { 'content-range': `bytes */${catalog.sizes.plain}` });

  // Only a choice of lines is compressed anew.
  const isChoice = filter !== undefined && Object.values(filter).some(Boolean);
  const part = gzip && !isChoice ? 'gzip' : 'plain';
  const spans = isChoice
    ? spansOf(await readFile(join(catalog.dir, FILES.index)), filter)
    : [range ?? { start: 0, end: catalog.sizes[part] }];
  const compresses = gzip && isChoice;
  const file = await open(join(catalog.dir, FILES[part]));
  try {
    response.writeHead(range ? 206 : 200, {
      ...validators,
      'content-type': 'application/jsonl',
      ...(!compresses && { 'content-length': spans.reduce((sum, { start, end }) => sum + end - start, 0) }),
      ...(gzip && { 'content-encoding': 'gzip' }),
      ...(!filter && { 'accept-ranges': 'bytes' }),
      ...(range && { 'content-range': `bytes ${range.start}-${range.end - 1}/${catalog.sizes.plain}` }),
    });
    // A failure destroys the connection, so that no client takes a part for the whole.
    if (request.method === 'HEAD') response.end();
    else if (compresses) {
      const packer = createGzip({ level: 1 });
      await Promise.all([pipeline(packer, response), copy(file, spans, packer)]);
    } else await copy(file, spans, response);
  } finally {
    await file.close();
  }
}

/** Through one buffer, each piece once the last is out: a new buffer for each would cost more than the sending. */
async function copy(file: FileHandle, spans: Span[], to: Writable): Promise<void> {
  const buffer = Buffer.allocUnsafe(pieceBytes);
  let wake: (() => void) | undefined;
  to.once('close', () => wake?.());
  for (const { start, end } of spans) {
    for (let at = start; at < end;) {
      const { bytesRead } = await file.read(buffer, 0, Math.min(pieceBytes, end - at), at);
      if (bytesRead === 0) throw new Error('The catalog in the cache is cut short');
      if (to.destroyed) return;
      at += bytesRead;
      await new Promise<void>((resolve) => {
        wake = resolve;
        to.write(buffer.subarray(0, bytesRead), () => resolve());
      });
    }
  }
  to.end();
}

function isKnown({ headers }: IncomingMessage, etag: string, modified = ''): boolean {
  const tags = headers['if-none-match']?.split(',').map((tag) => tag.trim().replace(/^W\//, ''));
  return tags
    ? tags.includes(etag) || tags.includes('*')
    : Date.parse(modified) <= Date.parse(headers['if-modified-since'] ?? '');
}

function refuse(response: ServerResponse, status: number, headers = {}): void {
  response
    .writeHead(status, { 'content-type': 'text/plain; charset=utf-8', ...headers })
    .end(`${status} ${STATUS_CODES[status]}\n`);
}
