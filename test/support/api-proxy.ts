import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline, type Duplex } from 'node:stream';
import { connect } from 'node:tls';
import { buffer } from 'node:stream/consumers';
import type { Cluster } from '../../sandbox/cluster.js';
import { writeKubeconfig } from '../../sandbox/kubeconfig.js';

export interface Match {
  method: string;
  /** Tried against the path, and against the path with its query. */
  path: RegExp;
  /** How many matching requests to let through first. Default: 0. */
  skip?: number;
}

export interface LoggedRequest {
  method: string;
  /** Without the query. */
  path: string;
  query: string;
  /** The API server's answer (even if it was dropped) or the injected one; 0 while there is none. */
  status: number;
}

interface Fault extends Match {
  fired: boolean;
  dropReply?: boolean;
  status?: number;
  hold?: () => Promise<void>;
}

export type ApiProxy = Awaited<ReturnType<typeof startApiProxy>>;

/** An HTTPS proxy before a real API server, which logs requests and spoils chosen ones. */
export async function startApiProxy(cluster: Pick<Cluster, 'url' | 'caFile' | 'certFile' | 'keyFile' | 'token'>) {
  const ca = await readFile(cluster.caFile, 'utf8');
  const agent = new Agent({ keepAlive: true, ca });
  const requests: LoggedRequest[] = [];
  const faults: Fault[] = [];

  function arm(fault: Omit<Fault, 'fired'>): { readonly fired: boolean } {
    const armed = { ...fault, fired: false };
    faults.push(armed);
    return armed;
  }

  function faultFor({ method, path, query }: LoggedRequest) {
    for (const fault of faults) {
      const matches = [path, path + query].some((text) => text.search(fault.path) >= 0);
      if (fault.fired || fault.method !== method || !matches) continue;
      if (fault.skip) {
        fault.skip--;
        continue;
      }
      fault.fired = true;
      return fault;
    }
    return undefined;
  }

  async function handle(incoming: IncomingMessage, reply: ServerResponse) {
    const { method = 'GET', url: target = '/', headers } = incoming;
    const body = await buffer(incoming);
    const path = target.replace(/\?.*/, '');
    const logged = { method, path, query: target.slice(path.length), status: 0 };
    requests.push(logged);

    const fault = faultFor(logged);
    if (fault?.status) {
      logged.status = fault.status;
      const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', message: 'injected', code: fault.status };
      reply.writeHead(fault.status, { 'content-type': 'application/json' }).end(JSON.stringify(status));
      return;
    }
    await fault?.hold?.();

    const outgoing = request(cluster.url, { method, path: target, headers, agent }, (answer) => {
      logged.status = answer.statusCode ?? 0;
      // A held write still lands after its sender died, as one delayed in the network would.
      if (fault?.dropReply || reply.destroyed) {
        answer.destroy();
        reply.destroy();
        return;
      }
      // A watch may send nothing after its headers for a long time.
      reply.writeHead(logged.status, answer.headers).flushHeaders();
      pipeline(answer, reply, () => {});
    });
    outgoing.on('error', () => reply.destroy()).end(body);
  }

  const server = createServer(
    { cert: await readFile(cluster.certFile), key: await readFile(cluster.keyFile), keepAliveTimeout: 0 },
    (incoming, reply) => void handle(incoming, reply).catch(() => reply.destroy()),
  );
  // `exec` upgrades its connection, which then passes through untouched.
  server.on('upgrade', ({ method, url: target, rawHeaders }: IncomingMessage, near: Duplex) => {
    const far = connect({ host: '127.0.0.1', port: Number(new URL(cluster.url).port), ca });
    const headers = rawHeaders.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`)).join('');
    far.write(`${method} ${target} HTTP/1.1\r\n${headers}\r\n`);
    pipeline(near, far, near, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const dir = await mkdtemp(join(tmpdir(), 'slipway-proxy-'));
  const kubeconfig = join(dir, 'kubeconfig');
  await writeKubeconfig(kubeconfig, { url, ca, token: cluster.token });

  return {
    url,
    /** The path of an administrator's kubeconfig that leads through the proxy. */
    kubeconfig,
    requests,
    writes: () => requests.filter(({ method }) => method !== 'GET' && method !== 'HEAD'),
    /** Empties the log. */
    clear() {
      requests.length = 0;
    },
    /** The API server carries the request out, and the client sees its connection close. */
    dropReplyOnce: (match: Match) => arm({ ...match, dropReply: true }),
    /** The request is answered with `status`, and never reaches the API server. */
    failOnce: (match: Match & { status: number }) => arm(match),
    /** The request waits before the API server until `release` is called. */
    holdOnce(match: Match) {
      let release!: () => void;
      const released = new Promise<void>((resolve) => (release = resolve));
      const reached = new Promise<void>((resolve) => {
        const hold = () => {
          resolve();
          return released;
        };
        arm({ ...match, hold });
      });
      return { reached, release };
    },
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      agent.destroy();
      await closed;
      await rm(dir, { recursive: true, force: true });
    },
  };
}
