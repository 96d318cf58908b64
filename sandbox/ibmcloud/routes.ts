import type { IncomingHttpHeaders } from 'node:http';
import type { z } from 'zod';
import type { Account } from './state.js';

/** Lists come in small pages whatever is asked for, so that a client which reads one page is found out. */
export const PAGE_SIZE = 2;

export interface Call {
  account: Account;
  /** The path's `:name` parts, decoded. */
  params: Record<string, string>;
  query: Record<string, string | undefined>;
  headers: IncomingHttpHeaders;
  body: unknown;
  /** How long a load balancer is busy after a write. */
  busyMs: number;
}

export interface Route {
  /** Such as `GET /vpcs/:id`. */
  on: string;
  /** The parameters that it takes. Any other is refused. */
  query?: string[];
  /** Default: 200. */
  status?: number;
  answer(call: Call): unknown;
}

export interface SimulatedService {
  /** The path that stands for the service's host. */
  prefix: string;
  /** Parameters that every route takes. */
  query?: string[];
  /** Runs before every route. */
  check?(call: Call): void;
  routes: Route[];
  errorBody(refusal: Refusal): object;
}

export class Refusal extends Error {
  readonly status: number;
  readonly code: string | number;

  constructor(status: number, code: string | number, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export function found<T>(thing: T | undefined, code = 'not_found'): T {
  if (thing === undefined) throw new Refusal(404, code, 'The resource was not found.');
  return thing;
}

export function withId<T extends { id: string }>(things: T[], id: string | undefined, code?: string): T {
  return found(
    things.find((thing) => thing.id === id),
    code,
  );
}

export function remove<T>(things: T[], thing: T): void {
  things.splice(things.indexOf(thing), 1);
}

export function valid<T>(schema: z.ZodType<T>, value: unknown): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new Refusal(
    400,
    'bad_field',
    parsed.error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('; '),
  );
}

/** A whole-number parameter within its bounds. */
export function within(text: string | undefined, least: number, most: number): number {
  const number = Number(text ?? least);
  if (Number.isInteger(number) && number >= least && number <= most) return number;
  throw new Refusal(400, 'bad_parameter', `${text} is not between ${least} and ${most}.`);
}

/** One page of a list that is paged by `limit` and an opaque `start`. */
export function pageFrom<T>(things: T[], { start, limit }: Call['query']): { items: T[]; next?: string } {
  within(limit, 1, 100);
  const from = within(start?.replace(/^at\+/, ''), 0, Infinity);
  const to = from + PAGE_SIZE;
  return { items: things.slice(from, to), next: to < things.length ? encodeURIComponent(`at+${to}`) : undefined };
}

export function match({ on }: Route, method: string, path: string): Call['params'] | undefined {
  const [verb, pattern = ''] = on.split(' ');
  const wanted = pattern.split('/');
  const given = path.split('/');
  if (verb !== method || wanted.length !== given.length) return undefined;
  const params: Call['params'] = {};
  for (const [index, part] of wanted.entries()) {
    if (part.startsWith(':')) params[part.slice(1)] = decodeURIComponent(given[index] ?? '');
    else if (part !== given[index]) return undefined;
  }
  return params;
}
