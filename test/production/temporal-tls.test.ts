import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createSecureServer, type SecureServerOptions } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { pushCatalog, startRegistry, type Registry } from '../../sandbox/index.js';
import { catalogSource } from '../catalog/support.js';
import { makeCertificate } from '../support/certificates.js';
import { startStack, type Stack } from '../support/stack.js';

const apiKey = 'MARKER-api-key';
let stack: Stack;
let registry: Registry;

const file = (name: string) => join(stack.dir, name);

beforeAll(async () => {
  stack = await startStack({ crds: ['catalog'] });
  registry = await startRegistry({ dir: file('registry') });
  await pushCatalog({ host: registry.host, repository: 'harbour', tag: '1', folder: 'examples/catalog/operators' });
  makeCertificate(stack.dir, 'ca');
  for (const name of ['temporal.test', 'client']) makeCertificate(stack.dir, name, { issuer: 'ca' });
});
afterAll(async () => {
  await registry?.stop();
  await stack?.stop();
});

/** The development server speaks no TLS, so a TLS endpoint stands before it. Gives the variables that lead there. */
async function startTlsEndpoint(options: SecureServerOptions, authorization?: string) {
  const backend = connect(`http://${stack.temporal.address}`).on('error', () => {});
  const server = createSecureServer({
    cert: readFileSync(file('temporal.test.crt')),
    key: readFileSync(file('temporal.test.key')),
    ...options,
  });
  server.on('stream', (near, headers) => {
    near.on('error', () => {});
    if (headers.authorization !== authorization) {
      near.respond({ ':status': 200, 'content-type': 'application/grpc', 'grpc-status': '16' }, { endStream: true });
      return;
    }
    if (backend.destroyed) return;
    const far = backend.request({ ...headers, ':scheme': 'http' }).on('error', () => near.destroy());
    let trailers = {};
    near.on('close', () => far.close(8)).on('wantTrailers', () => near.sendTrailers(trailers));
    far.on('trailers', (given) => (trailers = given));
    far.on('response', (answer) => {
      if (near.destroyed) return;
      near.respond(answer, 'grpc-status' in answer ? { endStream: true } : { waitForTrailers: true });
      if (!('grpc-status' in answer)) far.pipe(near);
    });
    near.pipe(far);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    backend.destroy();
  });
  return {
    TEMPORAL_ADDRESS: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: file('ca.crt'),
    TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
  };
}

async function expectPublishes(name: string, env: Record<string, string>) {
  const worker = await stack.startWorker('catalog', { env, args: ['--log-level', 'debug'] });
  const applied = await stack.cli(['apply', '-f', '-', '--timeout', '2m'], {
    env,
    input: JSON.stringify(catalogSource(name, `${registry.host}/harbour:1`)),
  });
  await worker.kill();
  expect(applied).toMatchObject({ code: 0, stdout: expect.stringContaining('3 bundles are published') });
}

test('worker and commands reach Temporal over mTLS, and not without the certificate', async () => {
  const env = await startTlsEndpoint({ ca: readFileSync(file('ca.crt')), requestCert: true, rejectUnauthorized: true });
  const cert = { TEMPORAL_TLS_CLIENT_CERT_PATH: file('client.crt') };
  await expectPublishes('mutual', { ...env, ...cert, TEMPORAL_TLS_CLIENT_KEY_PATH: file('client.key') });

  expect(await stack.cli(['sync', 'catalog/mutual'], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Cannot reach Temporal.*TLS/),
  });
  const worker = ['worker', '--lifecycles', 'catalog', '--health-listen', '127.0.0.1:0'];
  expect(await stack.cli(worker, { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('it wants a client certificate that it trusts'),
  });
  expect(await stack.cli(['sync', 'catalog/mutual'], { env: { ...env, ...cert } })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('TEMPORAL_TLS_CLIENT_KEY_PATH'),
  });
});

test('they do with an API key, which no log shows, and a wrong key is named as the cause', async () => {
  const env = await startTlsEndpoint({}, `Bearer ${apiKey}`);
  await expectPublishes('keyed', { ...env, TEMPORAL_API_KEY: apiKey });

  const refused = await stack.cli(['sync', 'catalog/keyed'], { env: { ...env, TEMPORAL_API_KEY: 'MARKER-wrong' } });
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('refused our credentials') });
  expect(refused.stderr + (await stack.everythingRecorded())).not.toContain('MARKER');
});

test('doctor names the TLS setting that is wrong', async () => {
  const secure = await startTlsEndpoint({});
  const mutual = await startTlsEndpoint({
    ca: readFileSync(file('ca.crt')),
    requestCert: true,
    rejectUnauthorized: true,
  });
  const cases: [Record<string, string | undefined>, RegExp][] = [
    [{ TEMPORAL_ADDRESS: secure.TEMPORAL_ADDRESS }, /speaks TLS.*TEMPORAL_TLS=true/],
    [{ ...secure, TEMPORAL_TLS_SERVER_CA_CERT_PATH: undefined }, /not trusted.*SERVER_CA_CERT_PATH/],
    [{ ...secure, TEMPORAL_TLS_SERVER_NAME: 'other.test' }, /not for other.test.*SERVER_NAME/],
    [mutual, /wants a client certificate.*CLIENT_CERT_PATH/],
    [{ TEMPORAL_API_KEY: apiKey }, /TLS fails.*unset TEMPORAL_API_KEY/],
    [
      { ...mutual, TEMPORAL_TLS_CLIENT_CERT_PATH: file('client.crt'), TEMPORAL_TLS_CLIENT_KEY_PATH: file('ca.key') },
      /Cannot use Temporal's settings.*mismatch/,
    ],
  ];
  for (const [env, expected] of cases) {
    const { code, stdout, stderr } = await stack.cli(['doctor'], { env });
    expect({ code, first: stdout.split('\n')[0] }).toEqual({ code: 1, first: expect.stringMatching(expected) });
    expect(stdout + stderr).not.toContain('MARKER');
  }
});
