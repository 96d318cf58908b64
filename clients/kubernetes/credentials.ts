import type { RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { waiting } from '../../api/problem.js';
import { readNamedFile, type KubeContext } from './kubeconfig.js';

export interface Credentials {
  tls: { ca?: string; cert?: string; key?: string; servername?: string; rejectUnauthorized: boolean };
  headers: Record<string, string>;
}

/** A function that reads the context's credentials anew on each call, because tokens and certificates rotate. */
export function credentialsOf(context: KubeContext): () => Promise<Credentials> {
  const { cluster, user } = context;
  let plugin: Promise<KubeConfig> | undefined;

  return async () => {
    const tls: Credentials['tls'] = {
      ca: await pem(cluster['certificate-authority-data'], cluster['certificate-authority']),
      cert: await pem(user['client-certificate-data'], user['client-certificate']),
      key: await pem(user['client-key-data'], user['client-key']),
      servername: cluster['tls-server-name'] ?? undefined,
      rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
    };
    const headers: Credentials['headers'] = user.as ? { 'impersonate-user': user.as } : {};
    const token = user.tokenFile ? (await readNamedFile(user.tokenFile)).toString() : user.token;
    if (token) headers.authorization = `Bearer ${token.trim()}`;
    else if (user.username)
      headers.authorization = `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;

    if (user.exec ?? user['auth-provider']) {
      const { cert, key, headers: given } = await askPlugin(await (plugin ??= loadPlugin(context)));
      if (typeof cert === 'string' && typeof key === 'string') Object.assign(tls, { cert, key });
      const { Authorization } = (given ?? {}) as { Authorization?: string };
      if (Authorization) headers.authorization = Authorization;
    }
    return { tls, headers };
  };
}

async function pem(data: string | null | undefined, path: string | null | undefined): Promise<string | undefined> {
  if (data) return Buffer.from(data, 'base64').toString();
  return path ? (await readNamedFile(path)).toString() : undefined;
}

/** The library takes a second to import, so only kubeconfigs with an authentication plugin pay for it. */
async function loadPlugin({ cluster, user }: KubeContext): Promise<KubeConfig> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: 'cluster', server: cluster.server, skipTLSVerify: false },
    { name: 'user', exec: user.exec, authProvider: user['auth-provider'] },
  );
  return config;
}

async function askPlugin(config: KubeConfig): Promise<RequestOptions> {
  const options: RequestOptions = { headers: {} };
  try {
    await config.applyToHTTPSOptions(options);
    return options;
  } catch {
    // The plugin's output may hold a token.
    throw waiting('KubernetesLoginFailed', "The kubeconfig's authentication plugin failed", {
      fix: 'Run `kubectl get --raw /version` with the same kubeconfig to see why.',
    });
  }
}
