import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createPlainServer } from 'node:http';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { request } from 'undici';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { configMaps } from '../../api/kubernetes.js';
import { createDispatcher } from '../../clients/http.js';
import { exec, Kube, loadContext } from '../../clients/kubernetes/index.js';
import { startCluster, type Cluster } from '../../sandbox/index.js';
import { makeCertificate } from '../support/certificates.js';

const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
const hasKubectl =
  Boolean(process.env.CI) || process.env.PATH!.split(':').some((at) => existsSync(join(at, 'kubectl')));
const v1 = 'client.authentication.k8s.io/v1';
const base64 = (name: string) => readFileSync(join(dir, name), 'base64');
let cluster: Cluster;
let leaf;

beforeAll(async () => {
  cluster = await startCluster({ dir, tokens: ['ann', 'bob'].map((user) => ({ token: `${user}-token`, user })) });
  makeCertificate(dir, 'root');
  for (const name of ['middle', 'sibling']) {
    const args = `req -x509 -newkey rsa:2048 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt -CA root.crt -CAkey root.key`;
    execFileSync('openssl', args.split(' '), { cwd: dir, stdio: 'pipe' });
  }
  leaf = makeCertificate(dir, 'leaf', { alsoFor: ['127.0.0.1'], issuer: 'middle' });
  writeFileSync(join(dir, 'bob.token'), 'bob-token\n');
  writeFileSync(
    join(dir, 'plugin'),
    `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "\${LOG:-/dev/null}"\necho "$ANSWER"\n`,
    { mode: 0o755 },
  );
});
afterAll(async () => {
  await cluster?.stop();
  rmSync(dir, { recursive: true, force: true });
});

function write(content: object | string) {
  const path = join(dir, randomUUID());
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

const config = (user: object, more: object = {}) => ({
  'current-context': 'a',
  contexts: [{ name: 'a', context: { cluster: 'c', user: 'u' } }],
  clusters: [{ name: 'c', cluster: { server: cluster.url, 'certificate-authority': cluster.caFile, ...more } }],
  users: [{ name: 'u', user }],
});

const plugin = (status: object, { LOG = '', apiVersion = v1, ...more }: Record<string, any> = {}) => ({
  command: './plugin',
  apiVersion,
  interactiveMode: 'Never',
  env: [
    { name: 'ANSWER', value: JSON.stringify({ apiVersion, kind: 'ExecCredential', status }) },
    { name: 'LOG', value: LOG },
  ],
  ...more,
});

async function open(KUBECONFIG: string) {
  const kube = await Kube.fromEnvironment({ KUBECONFIG });
  onTestFinished(() => kube.close());
  return kube;
}

async function whoAmI(kube: Kube) {
  const apiVersion = 'authentication.k8s.io/v1';
  const review = await kube.request<any>({
    action: 'ask who I am',
    method: 'POST',
    path: `/apis/${apiVersion}/selfsubjectreviews`,
    body: JSON.stringify({ apiVersion, kind: 'SelfSubjectReview' }),
  });
  return review.status.userInfo;
}

async function whoIsKubectl(KUBECONFIG: string) {
  const env = { PATH: process.env.PATH, HOME: dir, KUBECONFIG };
  const { stdout } = await promisify(execFile)('kubectl', ['auth', 'whoami', '-o', 'json'], { env });
  return JSON.parse(stdout).status.userInfo;
}

async function serve(handler, tls = true) {
  const server = tls ? createServer(leaf, handler) : createPlainServer(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as any).port}`;
  const as = (user = {}, ca = 'middle.crt') => open(write(config(user, { server: url, 'certificate-authority': ca })));
  return { server, url, as };
}

const version = { action: 'ask', path: '/version' };
const ann = { token: 'ann-token' };

describe.skipIf(!hasKubectl)('beside kubectl', () => {
  const jwt = (claims: object) => Buffer.from(JSON.stringify(claims)).toString('base64url');
  test.for<[string, string, () => (object | string)[]]>([
    ['a token file over a token', 'bob', () => [config({ ...ann, tokenFile: 'bob.token' })]],
    ['a token whose file is missing', 'ann', () => [config({ ...ann, tokenFile: 'absent' })]],
    ['a token over a plugin', 'ann', () => [config({ ...ann, exec: plugin({ token: 'bob-token' }) })]],
    ['a key without a certificate', 'ann', () => [config({ ...ann, 'client-key': 'absent' })]],
    ['a plugin beside the file', 'bob', () => [config({ exec: plugin({ token: 'bob-token' }) })]],
    [
      'a v1beta1 plugin',
      'bob',
      () => [
        config({
          exec: plugin({ token: 'bob-token' }, { apiVersion: `${v1}beta1`, interactiveMode: null, args: null }),
        }),
      ],
    ],
    ['no verification', 'ann', () => [config(ann, { 'certificate-authority': '', 'insecure-skip-tls-verify': true })]],
    [
      'a server name, and a final slash',
      'ann',
      () => [config(ann, { 'tls-server-name': 'kubernetes.default', server: `${cluster.url}/` })],
    ],
    [
      'impersonation',
      'zoë',
      () => [
        config({
          token: cluster.token,
          as: 'zoë',
          'as-uid': '7',
          'as-groups': ['a', 'b, c'],
          'as-user-extra': { 'example.com/scopes': ['x', 'y'] },
        }),
      ],
    ],
    [
      'unused entries that are incomplete',
      'ann',
      () => [
        {
          clusters: [{ name: 'x', cluster: {} }, { name: 'y' }],
          contexts: [{ name: 'x', context: {} }],
          users: [{ name: 'x', user: { exec: {} } }],
        },
        config(ann),
      ],
    ],
    [
      'several files, one of them empty',
      'bob',
      () => ['', { users: [{ name: 'u', user: { token: 'bob-token' } }] }, config(ann)],
    ],
    [
      'a BOM, CRLF and a second document',
      'ann',
      () => [`\ufeff---\r\n${JSON.stringify(config(ann))}\r\n---\r\nkind: Other\r\n`],
    ],
  ])('%s logs in as %s', async ([, username, files]) => {
    const paths = files().map(write).join(':');
    const ours = await whoAmI(await open(paths));
    expect(ours).toMatchObject({ username });
    expect(ours).toEqual(await whoIsKubectl(paths));
  });

  test('a plugin is told the same about the cluster', async () => {
    const LOG = write('');
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'edge' } }];
    const login = { exec: plugin(ann, { LOG, provideClusterInfo: true }) };
    const path = write(
      config(login, { extensions, 'tls-server-name': 'kubernetes.default', 'disable-compression': true }),
    );
    await whoAmI(await open(path));
    await whoIsKubectl(path);

    const [ours, theirs] = readFileSync(LOG, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(ours.spec.cluster).toMatchObject({ server: cluster.url, config: { audience: 'edge' } });
    expect(ours).toEqual(theirs);
  });

  test("an OIDC provider's token is sent", async () => {
    const token = `${jwt({})}.${jwt({ exp: 4e9 })}.x`;
    const { as } = await serve(({ headers }, reply) => reply.end(JSON.stringify(headers)));
    const kube = await as({ 'auth-provider': { name: 'oidc', config: { 'id-token': token } } });
    expect(await kube.request(version)).toMatchObject({ authorization: `Bearer ${token}` });
  });
});

test('an intermediate CA is enough, and its sibling is refused as a certificate problem', async () => {
  const { as, url } = await serve((_, reply) => reply.end('{}'));
  expect(await (await as()).request(version)).toEqual({});
  await expect((await as({}, 'sibling.crt')).request(version)).rejects.toMatchObject({
    facts: { reason: 'KubernetesCertificate', message: expect.stringContaining('is not trusted') },
  });

  const dispatcher = createDispatcher({ caFile: join(dir, 'middle.crt'), env: {} });
  onTestFinished(() => dispatcher.destroy());
  expect((await request(url, { dispatcher })).statusCode).toBe(200);
});

test('a plugin runs once, and again after a 401 or when its answer expires', async () => {
  const runs = async (status: object) => {
    const LOG = write('');
    const kube = await open(write(config({ exec: plugin(status, { LOG }) })));
    for (let round = 0; round < 2; round++) await Promise.allSettled([whoAmI(kube), whoAmI(kube), whoAmI(kube)]);
    return readFileSync(LOG, 'utf8').trim().split('\n').length;
  };
  expect(await runs(ann)).toBe(1);
  expect(await runs({ token: 'revoked' })).toBe(2);
  expect(await runs({ ...ann, expirationTimestamp: '2020-01-01T00:00:00Z' })).toBe(2);
});

test("a plugin's certificate is presented", async () => {
  const { as, server } = await serve(({ socket }, reply) =>
    reply.end(JSON.stringify(socket.getPeerCertificate().subject)),
  );
  Object.assign(server, { requestCert: true, rejectUnauthorized: false });
  const [clientCertificateData, clientKeyData] = ['crt', 'key'].map((end) => atob(base64(`sibling.${end}`)));
  const login = { ...plugin({ clientCertificateData, clientKeyData }), command: 'printenv', args: ['ANSWER'] };
  expect(await (await as({ exec: login })).request(version)).toEqual({ CN: 'sibling' });
});

test.for([
  [{ command: 'no-such-login', installHint: 'Ask the platform team.' }, 'is not installed. Ask the platform team.'],
  [{ command: 'sh', args: ['-c', 'echo MARKER; exit 3'] }, 'exit code 3'],
  [{ command: 'echo', args: ['{"status": MARKER'] }, 'printed no ExecCredential'],
  [{ command: 'yes', args: ['MARKER'] }, 'more than 1 MiB'],
  [{ command: 'true', interactiveMode: 'Always' }, 'needs a terminal'],
] as const)('the plugin %j fails with its cause, and is not quoted', async ([login, cause]) => {
  const { message } = await whoAmI(await open(write(config({ exec: login })))).catch((error) => error);
  expect(message).toContain(cause);
  expect(message).not.toContain('MARKER');
});

test('a cancelled step does not wait for a plugin that hangs', async () => {
  const kube = await open(write(config({ exec: { command: 'sleep', args: ['1000'] } })));
  await expect(whoAmI(kube.within(AbortSignal.timeout(100)))).rejects.toMatchObject({ name: 'TimeoutError' });
});

test('no credential goes over plain HTTP', async () => {
  const { as } = await serve(({ headers }, reply) => reply.end(JSON.stringify(headers)), false);
  expect(await (await as(ann)).request(version)).not.toHaveProperty('authorization');
});

test('exec sends the login, and each group on its own', async () => {
  const { as, server } = await serve(() => undefined);
  let sent;
  server.on('upgrade', ({ headersDistinct }, socket) => {
    sent = headersDistinct;
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  const kube = await as({ ...ann, as: 'bob', 'as-groups': ['a', 'b'] });
  const pod = { namespace: 'a', name: 'b' };
  await expect(exec(kube, pod, 'c', ['true'], new AbortController().signal)).rejects.toThrow('refused');
  expect(sent).toMatchObject({
    authorization: ['Bearer ann-token'],
    'impersonate-group': ['a', 'b'],
    'sec-websocket-protocol': ['v4.channel.k8s.io'],
  });
});

test('SLIPWAY_CONTEXT chooses another context, and groups without a user are refused', async () => {
  const other = { contexts: [{ name: 'b', context: { cluster: 'c', namespace: 'edge' } }] };
  const KUBECONFIG = `${write(config(ann))}:${write(other)}`;
  expect(await loadContext({ KUBECONFIG, SLIPWAY_CONTEXT: 'b' })).toMatchObject({ namespace: 'edge' });
  await expect(loadContext({ KUBECONFIG, SLIPWAY_CONTEXT: 'z' })).rejects.toThrow('has no context "z"');
  await expect(open(write(config({ ...ann, 'as-groups': ['a'] })))).rejects.toThrow('but no user');
});

test('Retry-After is waited for, and is handed on if it is longer than the deadline', async () => {
  const waits = ['1', '1', undefined, '120'];
  const { as } = await serve((_, reply) => {
    const wait = waits.shift();
    reply.writeHead(wait ? 429 : 200, wait ? { 'retry-after': wait } : {}).end('{}');
  });
  const kube = await as();
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'a', name: 'b' } };
  expect(await kube.apply(configMaps, manifest)).toEqual({});
  await expect(kube.request(version)).rejects.toMatchObject({ status: 429, facts: { retryAfterMs: 120_000 } });
});

test('an answer, a refusal and a list that never end are cut off', async () => {
  const chunk = Buffer.alloc(2 ** 20, ' ');
  const { as } = await serve(({ url }, reply) => {
    if (url.includes('configmaps')) return reply.end('{"items":[],"metadata":{"continue":"more"}}');
    reply.writeHead(url === '/version' ? 200 : 500).on('drain', () => reply.write(chunk));
    return reply.write(chunk);
  }, false);
  const kube = await as();
  await expect(kube.request(version)).rejects.toThrow('past the limit of 64 MiB');
  await expect(kube.request({ ...version, path: '/broken' })).rejects.toThrow('HTTP 500');
  await expect(kube.list(configMaps)).rejects.toThrow('past the limit of 512 MiB');
});

test('a list whose pages are too large is read in smaller ones', async () => {
  const { as } = await serve(({ url }, reply) => {
    reply.end(url.includes('limit=500') ? Buffer.alloc(65 * 2 ** 20) : '{"items":[{"metadata":{}}],"metadata":{}}');
  }, false);
  expect(await (await as()).list(configMaps)).toHaveLength(1);
});
