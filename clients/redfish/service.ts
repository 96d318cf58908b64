import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { fault } from '../../api/problem.js';
import { invalidAnswer, refusalOf, retryAfterMs } from './errors.js';
import { exchange, type Link, type Reply, type Request, type Trust } from './transport.js';

export interface ServiceOptions extends Link {
  username: string;
  password: string;
  trust: Trust;
  /** Between two looks at a task. Default: 2 s. */
  pollMs?: number;
}

export const link = z.object({ '@odata.id': z.string() }).transform((each) => each['@odata.id']);

const root = z.object({
  Systems: link,
  Vendor: z.string().nullish(),
  Links: z.object({ Sessions: link.optional() }).optional(),
});
const page = z.object({ Members: z.array(link), 'Members@odata.nextLink': z.string().nullish() });
const task = z.object({ TaskState: z.string() });
const tagged = z.object({ '@odata.etag': z.string() });

const maxMembers = 256;
const taskMs = 300_000;

/** A BMC's Redfish service: logging in, links, ETags and tasks. Every failure is a Problem. */
export class RedfishService {
  readonly origin: string;
  readonly #options: ServiceOptions;
  #root?: z.output<typeof root>;
  #session?: { token: string; location?: string };
  /** Compression alters ETags. */
  #encoding: Record<string, string> = { 'accept-encoding': 'identity' };

  constructor(options: ServiceOptions) {
    this.origin = options.origin;
    this.#options = options;
  }

  /** Read without a login, so that no password goes to what is not a Redfish service. */
  async root(): Promise<z.output<typeof root>> {
    const path = '/redfish/v1/';
    if (this.#root) return this.#root;
    const reply = await this.#send({ method: 'GET', path });
    if (reply.status === 401) throw invalidAnswer(this.origin, `wants a login for ${path}`);
    return (this.#root = this.#parse(reply, path, root));
  }

  async read<T>(path: string, schema: z.ZodType<T>): Promise<T> {
    return this.#parse(await this.#call({ method: 'GET', path }), path, schema);
  }

  /** The paths of a collection's members. */
  async members(path: string): Promise<string[]> {
    const members: string[] = [];
    for (let next: string | null | undefined = path, pages = 1; next; pages++) {
      const found: z.output<typeof page> = await this.read(next, page);
      if (Math.max(pages, members.push(...found.Members.slice(0, maxMembers + 1))) > maxMembers)
        throw invalidAnswer(this.origin, `lists more than ${maxMembers} members in a collection`);
      next = found['Members@odata.nextLink'];
    }
    return members;
  }

  /** Sent once: only the caller knows whether an action may be repeated. */
  async post(path: string, body: object, action: string): Promise<void> {
    await this.#finish(await this.#call({ method: 'POST', path, body }), action);
  }

  /** Some firmware wants the ETag, some only without `W/`, and some refuses its own. */
  async patch(path: string, body: object, action: string): Promise<void> {
    const spellings = [(tag = '') => tag, (tag = '') => tag, (tag = '') => tag.replace(/^W\//, ''), () => ''];
    for (const spell of spellings) {
      const current = await this.#call({ method: 'GET', path });
      this.#parse(current, path, z.object({}));
      const tag = spell(current.headers.etag ?? tagged.safeParse(current.body).data?.['@odata.etag']);
      const reply = await this.#call({ method: 'PATCH', path, body, headers: tag ? { 'if-match': tag } : {} });
      if (reply.status !== 412 || !tag) return this.#finish(reply, action);
    }
  }

  /** Logs out, also after the signal: a BMC has room for few sessions. */
  async close(): Promise<void> {
    const { token, location } = this.#session ?? {};
    this.#session = undefined;
    if (!token || !location) return;
    const logout: Request = { method: 'DELETE', path: location, headers: { 'x-auth-token': token } };
    await this.#send(logout, { origin: this.origin, timeoutMs: 5000 }).catch(() => undefined);
  }

  #parse<T>(reply: Reply, path: string, schema: z.ZodType<T>): T {
    const name = printable(path);
    if (reply.status !== 200) throw refusalOf(reply, this.origin, `show ${name}`);
    const { data, error } = schema.safeParse(reply.body);
    if (!error) return data;
    throw invalidAnswer(
      this.origin,
      `sent ${name} without a valid ${error.issues[0]?.path.join('.') || 'JSON object'}`,
    );
  }

  /** Follows a write's task, if it has one, to its end. */
  async #finish(first: Reply, action: string): Promise<void> {
    const { signal, pollMs = 2000 } = this.#options;
    const monitor = first.status === 202 ? first.headers.location : undefined;
    const deadline = Date.now() + taskMs;
    for (let reply = first; ;) {
      const state = task.safeParse(reply.body).data?.TaskState ?? (reply.status === 202 ? 'Running' : 'Completed');
      if (reply.status >= 300 || ['Exception', 'Killed', 'Cancelled'].includes(state))
        throw refusalOf(reply, this.origin, action);
      if (!monitor || state === 'Completed') return;
      if (Date.now() > deadline) throw fault('BmcBusy', `The BMC ${this.origin} takes over 5 minutes to ${action}`);
      await sleep(Math.max(pollMs, retryAfterMs(reply) ?? 0), undefined, { signal });
      reply = await this.#call({ method: 'GET', path: monitor });
      // A BMC forgets a task that has ended. The caller reads the result back.
      if (reply.status === 404 || reply.status === 410) return;
    }
  }

  /** With Basic, which leaves nothing behind when this process dies, unless the BMC says that it takes no Basic. */
  async #call(request: Request): Promise<Reply> {
    const { username, password } = this.#options;
    const sessions = (await this.root()).Links?.Sessions;
    const send = (): Promise<Reply> => {
      const login: Record<string, string> = this.#session
        ? { 'x-auth-token': this.#session.token }
        : { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` };
      return this.#send({ ...request, headers: { ...request.headers, ...login } });
    };
    const reply = await send();
    const wantsSession = this.#session ?? !/\bbasic\b/i.test(reply.headers['www-authenticate'] ?? 'Basic');
    if (reply.status !== 401 || !wantsSession || !sessions) return reply;

    const login = await this.#send({
      method: 'POST',
      path: sessions,
      body: { UserName: username, Password: password },
    });
    const token = login.headers['x-auth-token'];
    if (login.status >= 300 || typeof token !== 'string') throw refusalOf(login, this.origin, 'open a session');
    this.#session = { token, location: login.headers.location };
    return send();
  }

  async #send(request: Request, through: Link = this.#options): Promise<Reply> {
    for (let { path } = request, attempt = 1; ; attempt++) {
      const url = URL.canParse(path, this.origin) ? new URL(path, this.origin) : undefined;
      if (url?.origin !== this.origin) throw invalidAnswer(this.origin, 'links to another address');
      const headers = { accept: 'application/json', 'odata-version': '4.0', ...this.#encoding, ...request.headers };
      const sent = { ...request, path: url.pathname + url.search, headers };
      const reply = await exchange(through, this.#options.trust, sent);
      const moved = (request.method === 'GET' ? [301, 302, 307, 308] : [307, 308]).includes(reply.status);
      if (attempt > 3) return reply;
      if (moved && reply.headers.location) path = reply.headers.location;
      else if (reply.status === 406 && 'accept-encoding' in headers) this.#encoding = {};
      else return reply;
    }
  }
}

/** A path that the BMC chose, fit for a message. */
export function printable(path: string): string {
  return path.replace(/[^!-~]/g, '?').slice(0, 120);
}
