// A kubeconfig's `exec` login, in client-go's protocol.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { z } from 'zod';
import { isProblem, waiting, type Problem } from '../../api/problem.js';
import { withDeadline } from '../deadline.js';
import { parseYaml } from '../yaml.js';
import type { KubeContext, LoginPlugin } from './kubeconfig.js';

const mostBytes = 2 ** 20;
const timeoutMs = { unattended: 60_000, atTerminal: 600_000 };

const answerSchema = z.object({
  status: z
    .object({
      token: z.string().nullish(),
      clientCertificateData: z.string().nullish(),
      clientKeyData: z.string().nullish(),
      expirationTimestamp: z.string().nullish(),
    })
    .refine(({ token, clientCertificateData: cert, clientKeyData: key }) => (token || cert) && !cert === !key),
});

export type PluginAnswer = z.infer<typeof answerSchema>['status'];

/** No error quotes what the plugin printed, which may hold a token. */
export async function askPlugin(
  plugin: LoginPlugin,
  cluster: KubeContext['cluster'],
  authority: string | undefined,
  signal: AbortSignal,
): Promise<PluginAnswer> {
  const interactive = plugin.interactiveMode !== 'Never' && Boolean(process.stdin.isTTY);
  if (plugin.interactiveMode === 'Always' && !interactive) {
    throw failure(plugin, 'it needs a terminal (interactiveMode: Always)', 'Use a login that asks no questions.');
  }
  const info = {
    kind: 'ExecCredential',
    apiVersion: plugin.apiVersion,
    spec: { interactive, cluster: plugin.provideClusterInfo ? clusterInfo(cluster, authority) : undefined },
  };
  const limitMs = process.stderr.isTTY ? timeoutMs.atTerminal : timeoutMs.unattended;
  const output = await withDeadline(limitMs, signal, (either) => run(plugin, info, either)).catch((error: unknown) => {
    if (isProblem(error)) throw error;
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT') throw failure(plugin, 'it is not installed', plugin.installHint || 'Put it on the PATH.');
    throw failure(plugin, code === 'ABORT_ERR' ? `it did not end in ${limitMs / 1000} s` : `it cannot run (${code})`);
  });
  try {
    return answerSchema.parse(parseYaml(output, plugin.command)).status;
  } catch {
    throw failure(plugin, 'it printed no ExecCredential with a token, or with a certificate and its key');
  }
}

function clusterInfo(cluster: KubeContext['cluster'], authority: string | undefined): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'] || undefined,
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': authority && Buffer.from(authority).toString('base64'),
    'proxy-url': cluster['proxy-url'] || undefined,
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
}

async function run(
  plugin: LoginPlugin,
  info: { spec: { interactive: boolean } },
  signal: AbortSignal,
): Promise<string> {
  const own = Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value ?? '']));
  const child = spawn(plugin.command, plugin.args ?? [], {
    env: { ...process.env, ...own, KUBERNETES_EXEC_INFO: JSON.stringify(info) },
    // A person must see its prompts. A log must not.
    stdio: [info.spec.interactive ? 'inherit' : 'ignore', 'pipe', process.stderr.isTTY ? 'inherit' : 'ignore'],
  });
  let output = '';
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    output += text;
    if (output.length > mostBytes) child.emit('error', failure(plugin, 'it printed more than 1 MiB'));
  });
  try {
    const [code, killedBy] = (await once(child, 'close', { signal })) as [number | null, string | null];
    if (code !== 0) throw failure(plugin, `it ended with ${killedBy ?? `exit code ${code}`}`);
    return output;
  } finally {
    child.on('error', () => undefined).kill('SIGKILL');
    child.stdout.destroy();
  }
}

function failure(
  { command }: LoginPlugin,
  why: string,
  fix = 'Run `kubectl get --raw /version` with the same kubeconfig to see why.',
): Problem {
  return waiting('KubernetesLoginFailed', `The kubeconfig's authentication plugin ${command} failed: ${why}`, { fix });
}
