import type { RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { waiting } from '../../api/problem.js';
import { SharedCalls } from '../shared-calls.js';
import { readNamedFile, type KubeContext } from './kubeconfig.js';
import { askPlugin, type PluginAnswer } from './login-plugin.js';

export interface Credentials {
  tls: { ca?: string; cert?: string; key?: string; servername?: string; rejectUnauthorized: boolean };
  headers: Record<string, string | string[]>;
}

/** Tokens and certificates rotate, so their files are read again. */
const filesLifeMs = 10_000;

/** A context's credentials, chosen as client-go chooses them. */
export class Login {
  readonly #context: KubeContext;
  readonly #reads = new SharedCalls<Credentials>();
  #held?: { credentials: Credentials; until: number };
  #pluginAnswer?: PluginAnswer;
  #provider?: KubeConfig;

  constructor(context: KubeContext) {
    this.#context = context;
  }

  async credentials(signal?: AbortSignal): Promise<Credentials> {
    if (this.#held && Date.now() < this.#held.until) return this.#held.credentials;
    const read = async (shared: AbortSignal): Promise<Credentials> => {
      const credentials = await this.#read(shared);
      this.#held = { credentials, until: Math.min(Date.now() + filesLifeMs, expiryOf(this.#pluginAnswer)) };
      return credentials;
    };
    return this.#reads.run('', read, signal);
  }

  /** After a 401. Requests that were refused together share the next login. */
  forget(refused: Credentials): void {
    if (this.#held?.credentials === refused) this.#held = this.#pluginAnswer = undefined;
  }

  async #read(signal: AbortSignal): Promise<Credentials> {
    const { cluster, user } = this.#context;
    const headers = impersonation(user);
    if (!cluster.server.startsWith('https:')) return { tls: { rejectUnauthorized: true }, headers };

    const ca = await authorityOf(cluster);
    let cert = await pem(user['client-certificate-data'], user['client-certificate']);
    let key = cert && (await pem(user['client-key-data'], user['client-key']));
    let authorization = await writtenAuthorization(user);
    if (user.exec && !authorization && !cert) {
      if (!this.#pluginAnswer || Date.now() >= expiryOf(this.#pluginAnswer))
        this.#pluginAnswer = await askPlugin(user.exec, cluster, ca, signal);
      const { token, clientCertificateData, clientKeyData } = this.#pluginAnswer;
      [cert, key] = [clientCertificateData || undefined, clientKeyData || undefined];
      if (token) authorization = `Bearer ${token.trim()}`;
    }
    if (user['auth-provider']) authorization ??= await this.#askProvider();
    const servername = cluster['tls-server-name'] || undefined;
    return {
      tls: { ca, cert, key, servername, rejectUnauthorized: !cluster['insecure-skip-tls-verify'] },
      headers: authorization ? { ...headers, authorization } : headers,
    };
  }

  /** The library takes a second to import, so only kubeconfigs with an `auth-provider` pay for it. */
  async #askProvider(): Promise<string | undefined> {
    if (!this.#provider) {
      this.#provider = new (await import('@kubernetes/client-node')).KubeConfig();
      this.#provider.loadFromClusterAndUser(
        { name: 'cluster', server: this.#context.cluster.server, skipTLSVerify: false },
        { name: 'user', authProvider: this.#context.user['auth-provider'] },
      );
    }
    const headers: { Authorization?: string } = {};
    await this.#provider.applyToHTTPSOptions({ headers } satisfies RequestOptions).catch(() => {
      // The provider's error may hold a token.
      throw waiting('KubernetesLoginFailed', "The kubeconfig's auth-provider failed", {
        fix: 'Run `kubectl get --raw /version` with the same kubeconfig to see why.',
      });
    });
    return headers.Authorization;
  }
}

export function authorityOf(cluster: KubeContext['cluster']): Promise<string | undefined> {
  return pem(cluster['certificate-authority-data'], cluster['certificate-authority']);
}

function expiryOf(answer: PluginAnswer | undefined): number {
  return Date.parse(answer?.expirationTimestamp ?? '') || Infinity;
}

async function pem(data: string | null | undefined, path: string | null | undefined): Promise<string | undefined> {
  if (data) return Buffer.from(data, 'base64').toString();
  return path ? (await readNamedFile(path)).toString() : undefined;
}

/** A token file wins over a token, which stands in while the file cannot be read. */
async function writtenAuthorization(user: KubeContext['user']): Promise<string | undefined> {
  const { token, tokenFile, username, password } = user;
  const inFile = tokenFile && readNamedFile(tokenFile).catch((error: unknown) => token || Promise.reject(error));
  const bearer = (await inFile)?.toString().trim() || token?.trim();
  if (bearer) return `Bearer ${bearer}`;
  return username ? `Basic ${Buffer.from(`${username}:${password ?? ''}`).toString('base64')}` : undefined;
}

function impersonation(user: KubeContext['user']): Credentials['headers'] {
  if (!user.as) return {};
  // A header's value is bytes, and Node writes one for each character.
  const bytes = (text: string): string => Buffer.from(text).toString('latin1');
  const headers: Credentials['headers'] = { 'impersonate-user': bytes(user.as) };
  if (user['as-uid']) headers['impersonate-uid'] = bytes(user['as-uid']);
  if (user['as-groups']) headers['impersonate-group'] = user['as-groups'].map(bytes);
  for (const [name, values] of Object.entries(user['as-user-extra'] ?? {}))
    headers[`impersonate-extra-${encodeURIComponent(name)}`] = values.map(bytes);
  return headers;
}
