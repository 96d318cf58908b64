import { readFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { Agent, Pool, ProxyAgent, type Dispatcher } from 'undici';
import { blocked } from '../api/problem.js';
import { isExempt } from './no-proxy.js';

export interface HttpOptions {
  /** PEM certificates to trust beside the usual ones. */
  caFile?: string | undefined;
  /** How long a server may stay silent. There is no limit on the whole transfer. Default: 30 s. */
  stallTimeoutMs?: number | undefined;
  /** The largest answer. Default: no limit, for callers that count what they stream. */
  maxAnswerBytes?: number | undefined;
  /** Where `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are read. Default: `process.env`. */
  env?: NodeJS.ProcessEnv | undefined;
}

/** Takes a URL's `hostname`. */
export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[?::1\]?)$/i.test(hostname);
}

/** Keep-alive connections that follow the proxy variables, except to loopback. The caller closes the result. */
export function createDispatcher(options: HttpOptions = {}): Dispatcher {
  const { caFile, stallTimeoutMs = 30_000, maxAnswerBytes, env = process.env } = options;
  // Go trusts whatever certificate it is given, an intermediate included.
  const tls = caFile === undefined ? {} : { ca: trustedCertificates(caFile, env), allowPartialTrustChain: true };
  const limits = { headersTimeout: stallTimeoutMs, bodyTimeout: stallTimeoutMs, maxResponseSize: maxAnswerBytes };
  const httpProxy = proxyUrl('HTTP_PROXY', env);
  const httpsProxy = proxyUrl('HTTPS_PROXY', env) || httpProxy;
  const noProxy = env.NO_PROXY || env.no_proxy || '';
  return new Agent({
    factory(origin) {
      const url = new URL(origin);
      const uri = url.protocol === 'https:' ? httpsProxy : httpProxy;
      if (!uri || isLoopback(url.hostname) || isExempt(noProxy, url))
        return new Pool(origin, { ...limits, connect: tls });
      return new ProxyAgent({ ...limits, uri, requestTls: tls, ...(uri.startsWith('https:') && { proxyTls: tls }) });
    },
  });
}

/** The code of a network error, such as `ECONNREFUSED`. Unlike its message, it cannot hold a URL or a header. */
export function networkErrorCode(error: unknown): string {
  if (!(error instanceof Error)) return 'unknown error';
  const refusal = /^Proxy response \((\d+)\)/.exec(error.message)?.[1];
  if (refusal) return `the proxy answered ${refusal}`;
  if ('code' in error && error.code === 'UND_ERR_RES_EXCEEDED_MAX_SIZE') return 'the answer is past the size limit';
  if ('code' in error && typeof error.code === 'string') return error.code;
  return error.cause === undefined ? error.name : networkErrorCode(error.cause);
}

function proxyUrl(name: string, env: NodeJS.ProcessEnv): string {
  const value = (env[name.toLowerCase()] || env[name] || '').trim();
  const url = value === '' || value.includes('://') ? value : `http://${value}`;
  if (url === '' || URL.canParse(url)) return url;
  throw blocked('InvalidProxy', `${name} is not a URL`, { fix: 'Write it like http://proxy.example.com:3128.' });
}

/** Node's `ca` option replaces the defaults, so they are listed again. */
function trustedCertificates(caFile: string, env: NodeJS.ProcessEnv): string[] {
  const extra = env.NODE_EXTRA_CA_CERTS ? [env.NODE_EXTRA_CA_CERTS] : [];
  return [...rootCertificates, ...[caFile, ...extra].map(readCertificates)];
}

function readCertificates(path: string): string {
  const fix = 'Name a readable file of PEM certificates.';
  let pem: string;
  try {
    pem = readFileSync(path, 'utf8');
  } catch (error) {
    throw blocked('InvalidCaFile', `Cannot read the CA file ${path} (${networkErrorCode(error)})`, { fix });
  }
  const start = pem.indexOf('-----BEGIN CERTIFICATE-----');
  if (start < 0) throw blocked('InvalidCaFile', `The CA file ${path} holds no certificate`, { fix });
  return pem.slice(start);
}
