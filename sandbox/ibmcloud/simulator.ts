import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { ibmServices, type IbmService } from '../../api/powervs/names.js';
import { cisService, dnsServicesService } from './dns.js';
import { iamService } from './iam.js';
import { powerService } from './power.js';
import { resourceService } from './resources.js';
import { match, Refusal, type Call, type SimulatedService } from './routes.js';
import { emptyAccount, keepBusy, settle, type Account } from './state.js';
import { vpcService } from './vpc.js';

/**
 * - `403`, `429`, `500`, `html-502`: answers so, and applies nothing.
 * - `revoked-token`: the request's token is no longer accepted.
 * - `busy`: every load balancer turns `update_pending` just before the request.
 * - `dropped`: applies the request, then drops the connection.
 * - `held`: applies the request and never answers, which leaves time to kill its sender.
 */
export type FaultKind = '403' | '429' | '500' | 'html-502' | 'revoked-token' | 'busy' | 'dropped' | 'held';

export interface Fault {
  kind: FaultKind;
  /** Tried on each request's `line`. */
  on: RegExp;
  /** How many requests it strikes. */
  times: number;
  fired: number;
}

export interface LoggedRequest {
  /** The method, the decoded path and any JSON body, such as `POST /power/… {"name":…}`. */
  line: string;
  isWrite: boolean;
  /** Absent if no answer was sent. */
  status?: number;
  fault?: FaultKind;
}

/** A strict stand-in for the IBM Cloud services that slipway calls. It follows their documentation, and is not IBM's. */
export class IbmCloudSimulator {
  account: Account = emptyAccount();
  readonly apiKey = `simulated-${randomBytes(16).toString('hex')}`;
  readonly log: LoggedRequest[] = [];
  /** Every token that was issued, and whether it is still accepted. */
  readonly tokens = new Map<string, boolean>();
  /** Added to every call. */
  latencyMs = 0;
  /** How long a load balancer is busy after a write. */
  busyMs = 150;

  readonly #faults: Fault[] = [];
  readonly #server = createServer(
    (request, response) => void this.#serve(request, response).catch(() => response.destroy()),
  );
  readonly #services: Record<IbmService, SimulatedService> = {
    IAM: iamService(this.apiKey, (token) => this.tokens.set(token, true)),
    VPC: vpcService,
    CIS: cisService,
    DNSServices: dnsServicesService,
    ResourceController: resourceService,
    Power: powerService,
  };

  /** Listens on a free loopback port. */
  static async start(): Promise<IbmCloudSimulator> {
    const simulator = new IbmCloudSimulator();
    // The client closes idle connections first, so that no request meets a fault that nobody asked for.
    simulator.#server.keepAliveTimeout = 120_000;
    await once(simulator.#server.listen(0, '127.0.0.1'), 'listening');
    return simulator;
  }

  get endpoints(): Record<IbmService, string> {
    const { port } = this.#server.address() as AddressInfo;
    const entries = ibmServices.map((name) => [name, `http://127.0.0.1:${port}${this.#services[name].prefix}`]);
    return Object.fromEntries(entries) as Record<IbmService, string>;
  }

  /** The variables that point a worker here. */
  get env(): Record<'IC_API_KEY' | 'SLIPWAY_IBM_ENDPOINT', string> {
    return {
      IC_API_KEY: this.apiKey,
      SLIPWAY_IBM_ENDPOINT: Object.entries(this.endpoints)
        .map(([name, url]) => `${name}=${url}`)
        .join(','),
    };
  }

  inject(kind: FaultKind, on: RegExp, times = 1): Fault {
    const fault = { kind, on, times, fired: 0 };
    this.#faults.push(fault);
    return fault;
  }

  /** Empties the account and the log, and drops the faults. Tokens stay valid. */
  reset(): void {
    this.account = emptyAccount();
    this.log.length = this.#faults.length = 0;
  }

  async stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, 'close');
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = new URL(request.url ?? '/', 'http://simulator');
    const body = await text(request);
    if (this.latencyMs > 0) await sleep(this.latencyMs);
    const service = Object.values(this.#services).find(({ prefix }) => url.pathname.startsWith(`${prefix}/`));
    const isSignIn = service === this.#services.IAM;
    const line = `${request.method} ${decodeURIComponent(url.pathname)} ${isSignIn ? '' : body}`.trim();
    const fault = this.#faults.find(({ on, times, fired }) => fired < times && on.test(line));
    if (fault) fault.fired++;
    const entry: LoggedRequest = { line, isWrite: request.method !== 'GET' && !isSignIn, fault: fault?.kind };
    this.log.push(entry);

    const reply = (status: number, content: string | undefined, type = 'application/json'): void => {
      if (fault?.kind === 'dropped') response.destroy();
      else if (fault?.kind !== 'held')
        response.writeHead((entry.status = status), { 'Content-Type': type }).end(content);
    };
    if (!service) return reply(404, 'No such service', 'text/plain');
    if (fault?.kind === 'html-502')
      return reply(502, '<html><body><h1>502 Bad Gateway</h1></body></html>', 'text/html');
    try {
      settle(this.account);
      const token = request.headers.authorization?.replace(/^Bearer /, '') ?? '';
      if (fault) this.#strike(fault.kind, token);
      if (!isSignIn && !this.tokens.get(token))
        throw new Refusal(401, token ? 'token_invalid' : 'token_missing', 'The token is not valid.');
      const { status, answer } = this.#answer(service, request, url, body);
      reply(status, JSON.stringify(answer));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (error.status === 429) response.setHeader('Retry-After', '1');
      reply(error.status, JSON.stringify(service.errorBody(error)));
    }
  }

  #strike(kind: FaultKind, token: string): void {
    if (kind === '403') throw new Refusal(403, 'forbidden', 'Simulated lack of access.');
    if (kind === '429') throw new Refusal(429, 'rate_limit_exceeded', 'Simulated rate limit.');
    if (kind === '500') throw new Refusal(500, 'internal_error', 'Simulated server error.');
    if (kind === 'revoked-token' && this.tokens.has(token)) this.tokens.set(token, false);
    if (kind === 'busy') for (const balancer of this.account.loadBalancers) keepBusy(balancer, this.busyMs);
  }

  #answer(
    service: SimulatedService,
    { method = '', headers }: IncomingMessage,
    url: URL,
    content: string,
  ): { status: number; answer: unknown } {
    for (const route of service.routes) {
      const params = match(route, method, url.pathname.slice(service.prefix.length));
      if (!params) continue;
      const query = Object.fromEntries(url.searchParams);
      const unknown = Object.keys(query).find((name) => !route.query?.includes(name) && !service.query?.includes(name));
      if (unknown) throw new Refusal(400, 'bad_parameter', `There is no parameter ${unknown}.`);
      const call: Call = {
        account: this.account,
        params,
        query,
        headers,
        body: parseBody(content, headers['content-type']),
        busyMs: this.busyMs,
      };
      service.check?.(call);
      return { status: route.status ?? 200, answer: route.answer(call) };
    }
    // Not 404, which a client would take for "already deleted".
    throw new Refusal(400, 'unknown_route', `${method} ${url.pathname} is not simulated.`);
  }
}

function parseBody(content: string, type = ''): unknown {
  if (content === '') return undefined;
  if (type.startsWith('application/x-www-form-urlencoded')) return Object.fromEntries(new URLSearchParams(content));
  if (!type.startsWith('application/json')) throw new Refusal(415, 'bad_content_type', 'The body must be JSON.');
  try {
    return JSON.parse(content);
  } catch {
    throw new Refusal(400, 'bad_json', 'The body is not JSON.');
  }
}
