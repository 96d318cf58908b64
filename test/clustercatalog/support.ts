import { once } from 'node:events';
import { request as plainRequest, type IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { clusterCatalogs } from '../../api/clustercatalog/index.js';
import { makeCertificate } from '../support/certificates.js';
import { hasDockerRegistry, NO_DOCKER_REGISTRY, startDockerRegistry } from '../support/registry.js';
import { eventually, startStack, type TestWorker } from '../support/stack.js';
import { hasUpstream, NO_UPSTREAM, upstream } from '../support/upstream.js';

export const missing = hasUpstream ? !hasDockerRegistry && NO_DOCKER_REGISTRY : NO_UPSTREAM;
export const CATALOG_URL = 'https://catalogs.test';
export const SERVING_ARGS = ['--catalog-listen', '127.0.0.1:0', '--catalog-url', CATALOG_URL];

export function clusterCatalog(name: string, ref: string, image: object = {}, spec: object = {}) {
  const { apiVersion, kind } = clusterCatalogs;
  return {
    apiVersion,
    kind,
    metadata: { name },
    spec: { source: { type: 'Image', image: { ref, ...image } }, ...spec },
  };
}

export function catalogsHostOf(worker: TestWorker) {
  return /"catalogs":"([^"]+)"/.exec(worker.log())![1]!;
}

/** One request on a new connection, with the body as it was sent. */
export async function call(
  url: string,
  options: { method?: string; headers?: Record<string, string>; ca?: Buffer } = {},
) {
  const sent = (url.startsWith('https') ? request : plainRequest)(url, { ...options, agent: false });
  const [answer] = (await once(sent.end(), 'response')) as [IncomingMessage];
  return { status: answer.statusCode, headers: answer.headers, body: await buffer(answer) };
}

export type World = Awaited<ReturnType<typeof startWorld>>;
export type Replica = Awaited<ReturnType<World['startReplica']>>;

/** OLM's own CRD on a real API server, a registry, and a certificate for the workers. */
export async function startWorld() {
  const [stack, registry] = await Promise.all([
    startStack({ crdFiles: [upstream('catalog/crds/olm.operatorframework.io_clustercatalogs.yaml')] }),
    startDockerRegistry(),
  ]);
  const { cert: ca, certFile } = makeCertificate(stack.dir, 'catalogs.test', { alsoFor: ['127.0.0.1'] });
  const tls = ['--catalog-tls-cert', certFile, '--catalog-tls-key', certFile.replace(/crt$/, 'key')];

  /** A worker with the cache of that name. */
  async function startReplica(cache: string, { args = [], ...options }: Parameters<typeof stack.startWorker>[1] = {}) {
    const cacheDir = join(stack.dir, cache);
    const all = [...SERVING_ARGS, ...tls, '--cache-dir', cacheDir, ...args];
    const worker = await stack.startWorker('clustercatalog', { viaProxy: true, ...options, args: all });
    const get = (name: string, route = 'all', more: Parameters<typeof call>[1] = {}) =>
      call(`https://${catalogsHostOf(worker)}/catalogs/${name}/api/v1/${route}`, { ca, ...more });
    /** Like operator-controller, it asks again after a 503. */
    async function fetch(...given: Parameters<typeof get>) {
      return eventually(async () => {
        const answer = await get(...given);
        if (answer.status === 503) throw new Error(`${given[0]} is not served yet`);
        return answer;
      });
    }
    return { ...worker, cacheDir, get, fetch };
  }

  /** Kills every worker at the next write of a status, which still lands. Call it before what causes the write. */
  async function killAtStatusOf(name: string) {
    const held = stack.proxy.holdOnce({ method: 'PATCH', path: new RegExp(`clustercatalogs/${name}/status`) });
    await held.reached;
    await Promise.all(stack.workers.map((worker) => worker.kill()));
    held.release();
  }

  const read = async (name: string) => (await stack.kube.get(clusterCatalogs, { name }))!;
  /** Each condition as `status reason observedGeneration`. */
  async function conditions(name: string) {
    const all = (await read(name)).status?.conditions ?? [];
    return Object.fromEntries(
      all.map((each) => [each.type, `${each.status} ${each.reason} ${each.observedGeneration}`]),
    );
  }
  const until = (name: string, state: string) => stack.untilState(`clustercatalog/${name}`, state);
  const sync = (name: string) => stack.slipway.execute('serveCatalog', { name });
  async function stop() {
    await Promise.all([stack.stop(), registry.stop()]);
  }
  return { stack, registry, startReplica, killAtStatusOf, read, conditions, until, sync, stop };
}
