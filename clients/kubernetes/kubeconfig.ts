import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { z } from 'zod';
import { parseInput } from '../../api/input.js';
import { blocked, waiting } from '../../api/problem.js';
import { decodeText, parseYaml } from '../yaml.js';

const text = z.string().nullish();

const clusterSchema = z.object({
  server: z.string(),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  exec: z.looseObject({ command: z.string() }).nullish(),
  'auth-provider': z.looseObject({}).nullish(),
});

const contextSchema = z.object({ cluster: z.string(), user: text, namespace: text });

const fileSchema = z.object({
  'current-context': text,
  clusters: z.array(z.object({ name: z.string(), cluster: clusterSchema })).nullish(),
  users: z.array(z.object({ name: z.string(), user: userSchema.nullish() })).nullish(),
  contexts: z.array(z.object({ name: z.string(), context: contextSchema })).nullish(),
});

type KubeconfigFile = z.infer<typeof fileSchema>;

/** The current context of a kubeconfig. */
export interface KubeContext {
  cluster: z.infer<typeof clusterSchema>;
  user: z.infer<typeof userSchema>;
  namespace: string;
}

const serviceAccountDir = '/var/run/secrets/kubernetes.io/serviceaccount';
const pathKeys = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'] as const;

/** Finds the cluster as kubectl does: `KUBECONFIG`, else `~/.kube/config`, else the pod's service account. */
export async function loadContext(env: NodeJS.ProcessEnv = process.env): Promise<KubeContext> {
  const listed = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(env.HOME ?? homedir(), '.kube', 'config')];
  const paths = candidates.filter((path) => existsSync(path));
  if (paths.length > 0) return currentContext(await Promise.all(paths.map(readKubeconfig)), paths.join(delimiter));

  const host = env.KUBERNETES_SERVICE_HOST;
  if (listed.length > 0 || !host) {
    throw waiting('NoKubeconfig', `There is no kubeconfig at ${candidates.join(' or ')}`, {
      fix: 'Set KUBECONFIG to the kubeconfig of your cluster, or run `slipway sandbox` for a local one.',
    });
  }
  return {
    cluster: {
      server: `https://${host.includes(':') ? `[${host}]` : host}:${env.KUBERNETES_SERVICE_PORT ?? 443}`,
      'certificate-authority': join(serviceAccountDir, 'ca.crt'),
    },
    user: { tokenFile: join(serviceAccountDir, 'token') },
    namespace: (await readFile(join(serviceAccountDir, 'namespace'), 'utf8').catch(() => 'default')).trim(),
  };
}

/**
 * The context of a kubeconfig that somebody else wrote, such as one in a Secret. It must be self-contained: naming a
 * program or a file would run or send what belongs to the worker.
 */
export function embeddedContext(bytes: Uint8Array, what: string): KubeContext {
  const context = currentContext([parseKubeconfig(bytes, what)], what);
  const fields: Record<string, unknown> = { ...context.cluster, ...context.user };
  const outside = [...pathKeys, 'exec', 'auth-provider'].find((key) => fields[key]);
  if (outside) {
    throw blocked('KubeconfigNotEmbedded', `${what} names a program or a file in "${outside}"`, {
      fix: 'Use a kubeconfig with embedded certificates or a token: `kubectl config view --raw --minify --flatten`.',
    });
  }
  return context;
}

function parseKubeconfig(bytes: Uint8Array, what: string): KubeconfigFile {
  return parseInput(fileSchema, parseYaml(decodeText(bytes, what), what) ?? {}, `The kubeconfig ${what}`);
}

async function readKubeconfig(path: string): Promise<KubeconfigFile> {
  const file = parseKubeconfig(await readNamedFile(path), path);
  const entries: Partial<Record<(typeof pathKeys)[number], string | null>>[] = [
    ...(file.clusters ?? []).map(({ cluster }) => cluster),
    ...(file.users ?? []).map(({ user }) => user ?? {}),
  ];
  for (const entry of entries) {
    for (const key of pathKeys) if (entry[key]) entry[key] = resolve(dirname(path), entry[key]);
  }
  for (const { user } of file.users ?? []) {
    if (user?.exec?.command.includes('/')) user.exec.command = resolve(dirname(path), user.exec.command);
  }
  return file;
}

export async function readNamedFile(path: string): Promise<Buffer> {
  try {
    return await readFile(path);
  } catch (error) {
    throw waiting('NoKubeconfig', `Cannot read ${path} (${(error as NodeJS.ErrnoException).code})`, {
      fix: 'Check KUBECONFIG, the paths in that file and their permissions.',
    });
  }
}

/** Of several files, the first to define a name wins. */
function currentContext(files: KubeconfigFile[], what: string): KubeContext {
  const current = files.find((file) => file['current-context'])?.['current-context'];
  const context = files.flatMap((file) => file.contexts ?? []).find(({ name }) => name === current)?.context;
  const cluster = files.flatMap((file) => file.clusters ?? []).find(({ name }) => name === context?.cluster)?.cluster;
  if (!context || !cluster) {
    throw blocked('InvalidKubeconfig', `The kubeconfig ${what} has no current context that names a cluster`, {
      fix: 'Choose one with `kubectl config use-context NAME`.',
    });
  }
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw blocked('InvalidKubeconfig', `The server in the kubeconfig ${what} is not a URL`, {
      fix: 'Write it as https://HOST:PORT.',
    });
  }
  const user = files.flatMap((file) => file.users ?? []).find(({ name }) => name === context.user)?.user ?? {};
  return { cluster, user, namespace: context.namespace || 'default' };
}
