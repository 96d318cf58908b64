/** The real docker-registry, behind a proxy that logs requests and makes faults. Pushes go past the proxy. */
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, request, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { hashSync } from 'bcryptjs';
import { imagePusher } from './registry-images.js';
import { TOKEN_SERVICE, tokenSigner } from './registry-tokens.js';

export { CATALOG_LABELS, layerOf, sha256, tarOf, type LayerFiles } from './registry-images.js';

export const hasDockerRegistry = spawnSync('docker-registry', ['--version']).status === 0;
export const NO_DOCKER_REGISTRY = 'docker-registry is not installed';

export interface RegistryAuth {
  kind: 'basic' | 'token';
  username: string;
  /** With `token`, it also serves as the identity token; and repositories under `public/` need no login. */
  password: string;
}

export interface LoggedRequest {
  method: string;
  path: string;
  kind: 'manifest' | 'blob' | 'token' | 'other';
  range?: string;
}

/** A pattern for the path. Default: every request. */
type Match = { path?: RegExp };
type Handler = (incoming: IncomingMessage, outgoing: ServerResponse) => unknown;

export type DockerRegistry = Awaited<ReturnType<typeof startDockerRegistry>>;

export function dockerConfigJson(host: string, username: string, password: string) {
  return JSON.stringify({ auths: { [host]: { auth: Buffer.from(`${username}:${password}`).toString('base64') } } });
}

/** Listens on a free loopback port. */
export async function listen(server: Pick<Server, 'listen' | 'address' | 'close' | 'closeAllConnections'>) {
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address() as AddressInfo;
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  return { host: `127.0.0.1:${port}`, port, close };
}

export async function startDockerRegistry({ auth }: { auth?: RegistryAuth } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-registry-'));
  const signer = auth?.kind === 'token' ? tokenSigner(dir) : undefined;
  const basic = `Basic ${Buffer.from(`${auth?.username}:${auth?.password}`).toString('base64')}`;
  const requests: LoggedRequest[] = [];
  const faults: { path: RegExp; handle: Handler; fired: boolean }[] = [];
  let outage = false;

  const proxy = await listen(
    createServer((incoming, outgoing) => {
      const { method = '', url: path = '', headers } = incoming;
      requests.push({ method, path, kind: kindOf(path), range: headers.range });
      const fault = faults.find((each) => !each.fired && each.path.test(path));
      if (fault && !outage) fault.fired = true;
      const handle = outage ? () => outgoing.writeHead(503).end() : (fault?.handle ?? pass);
      Promise.resolve(handle(incoming, outgoing)).catch(() => outgoing.destroy());
    }),
  );
  const backend = await serve(dir, authSettings());

  function authSettings() {
    if (signer) {
      const realm = `http://${proxy.host}/token`;
      return { token: { realm, service: TOKEN_SERVICE, issuer: TOKEN_SERVICE, rootcertbundle: signer.certFile } };
    }
    if (!auth) return undefined;
    const path = join(dir, 'htpasswd');
    writeFileSync(path, `${auth.username}:${hashSync(auth.password, 4)}\n`);
    return { htpasswd: { realm: 'test', path } };
  }

  /** The registry's own answer to a request. */
  async function forward(incoming: IncomingMessage) {
    const sent = request(backend.url + incoming.url, { method: incoming.method, headers: incoming.headers });
    incoming.pipe(sent);
    const [answer] = await once(sent, 'response');
    return answer as IncomingMessage;
  }

  async function pass(incoming: IncomingMessage, outgoing: ServerResponse) {
    if (kindOf(incoming.url!) === 'token') return issueToken(incoming, outgoing);
    const answer = await forward(incoming);
    outgoing.on('close', () => answer.destroy());
    answer.on('error', () => outgoing.destroy());
    return answer.pipe(outgoing.writeHead(answer.statusCode!, answer.headers));
  }

  async function issueToken(incoming: IncomingMessage, outgoing: ServerResponse) {
    const query = new URLSearchParams(incoming.method === 'POST' ? await text(incoming) : incoming.url!.split('?')[1]);
    const offered = query.get('refresh_token') ?? incoming.headers.authorization;
    const known = offered === basic || offered === auth?.password;
    if (query.get('service') !== TOKEN_SERVICE || (offered && !known)) return outgoing.writeHead(401).end();
    const token = signer!.signToken(query.getAll('scope').filter((scope) => known || scope.includes(':public/')));
    return outgoing.end(
      JSON.stringify({ [incoming.method === 'POST' ? 'access_token' : 'token']: token, expires_in: 3600 }),
    );
  }

  /** Answers the next matching request in the registry's place. The result tells whether that has happened. */
  function interceptOnce({ path = /./ }: Match, handle: Handler): { fired: boolean } {
    const fault = { path, handle, fired: false };
    faults.push(fault);
    return fault;
  }

  /** Lets `deliver` spoil the next successful download of at least `minBytes`. */
  function spoilOnce(match: Match, minBytes: number, deliver: (body: Buffer, outgoing: ServerResponse) => void) {
    const fault = { fired: false };
    const handle: Handler = async (incoming, outgoing) => {
      const armed = interceptOnce(match, handle);
      const answer = await forward(incoming);
      const body = await buffer(answer);
      outgoing.writeHead(answer.statusCode!, answer.headers);
      if (fault.fired || answer.statusCode! >= 300 || body.length < minBytes) return void outgoing.end(body);
      fault.fired = armed.fired = true;
      deliver(body, outgoing);
    };
    interceptOnce(match, handle);
    return fault;
  }

  const authorization = (name: string) =>
    signer ? `Bearer ${signer.signToken([`repository:${name}:pull,push`])}` : basic;
  return {
    host: proxy.host,
    /** Where the registry itself listens, past the proxy. */
    directHost: new URL(backend.url).host,
    ...imagePusher({ url: backend.url, host: proxy.host, authorization: auth && authorization }),
    /** Every request through the proxy. Empty it with `requests.length = 0`. */
    requests,
    interceptOnce,
    /** Hangs up halfway through the next blob of 1 KiB or more; a config is smaller. */
    cutDownloadOnce: ({ path = /\/blobs\//, minBytes = 1024 } = {}) =>
      spoilOnce({ path }, minBytes, (body, outgoing) => {
        outgoing.write(body.subarray(0, body.length >> 1), () => outgoing.socket?.end());
      }),
    /** Changes the last byte of the next matching download. */
    corruptOnce: ({ path = /\/blobs\//, minBytes = 1 } = {}) =>
      spoilOnce({ path }, minBytes, (body, outgoing) => {
        outgoing.end(Buffer.concat([body.subarray(0, -1), Buffer.of(body.at(-1)! ^ 1)]));
      }),
    failOnce: ({
      status = 503,
      headers,
      ...match
    }: Match & { status?: number; headers?: Record<string, string> } = {}) =>
      interceptOnce(match, (_incoming, outgoing) => outgoing.writeHead(status, headers).end()),
    /** While on, every request gets a 503. */
    setOutage(on: boolean) {
      outage = on;
    },
    async stop() {
      proxy.close();
      await backend.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}

function kindOf(path: string): LoggedRequest['kind'] {
  if (path.startsWith('/token')) return 'token';
  if (path.includes('/manifests/')) return 'manifest';
  return path.includes('/blobs/') ? 'blob' : 'other';
}

async function serve(dir: string, auth: object | undefined) {
  const config = {
    version: '0.1',
    log: { level: 'info', accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(dir, 'data') }, delete: { enabled: true } },
    http: { addr: '127.0.0.1:0', secret: 'test' },
    auth,
  };
  writeFileSync(join(dir, 'config.yml'), JSON.stringify(config));
  const child = spawn('docker-registry', ['serve', join(dir, 'config.yml')], { stdio: ['ignore', 'ignore', 'pipe'] });
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  const exited = once(child, 'exit');
  let log = '';
  const url = await new Promise<string>((resolve, reject) => {
    child.stderr.on('data', (chunk) => {
      log = (log + chunk).slice(-4000);
      const address = /listening on (127\.0\.0\.1:\d+)\D/.exec(log)?.[1];
      if (address) resolve(`http://${address}`);
    });
    exited.then(() => reject(new Error(`docker-registry exited: ${log}`)), reject);
  });
  async function stop() {
    process.off('exit', kill);
    kill();
    await exited;
  }
  return { url, stop };
}
