import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer, get } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { ContentCache } from '../../clients/cache.js';
import { MEDIA_TYPES, selectPlatform, type ImageIndex } from '../../clients/oci/index.js';
import { makeCertificate } from '../support/certificates.js';
import {
  hasDockerRegistry,
  listen,
  NO_DOCKER_REGISTRY,
  sha256,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { collect, newClient, problemOf, tempDir } from './setup.js';

const content = randomBytes(300_000);
const blob = { digest: sha256(content), size: content.length };
let registry: DockerRegistry;
let os: Awaited<ReturnType<DockerRegistry['pushImage']>>;
beforeAll(async () => {
  if (!hasDockerRegistry) return;
  registry = await startDockerRegistry();
  os = await registry.pushImage('os:1', { layers: [content] });
});
beforeEach(({ skip }) => {
  skip(!hasDockerRegistry, NO_DOCKER_REGISTRY);
  registry.requests.length = 0;
});
afterAll(() => registry?.stop());

test('concurrent callers share one request for a manifest and one for a blob', async () => {
  const oci = newClient();
  await Promise.all([1, 2, 3].map(() => oci.getManifest(os.image)));
  expect(await oci.getManifest(os.pinned)).toMatchObject({ kind: 'image', layers: [blob] });
  await Promise.all([1, 2, 3].map(() => oci.blobPath(os.image, blob)));
  expect(registry.requests.map(({ kind }) => kind)).toEqual(['manifest', 'blob']);
  expect(await oci.headBlob(os.image, blob.digest)).toEqual(blob);
});

test.for([false, true])(
  'picks a platform from an index, or names those on offer (Docker types: %s)',
  async (docker) => {
    const arm = await registry.pushImage('os:arm', { layers: ['arm'], docker });
    const { image } = await registry.pushIndex(
      'os:all',
      [
        { ...os, platform: 'linux/amd64' },
        { ...arm, platform: 'linux/arm64' },
      ],
      { docker },
    );
    const pick = (wanted: string) =>
      newClient().getImageManifest(image, (index: ImageIndex) => selectPlatform(index, [wanted]));
    expect((await pick('arm64')).digest).toBe(arm.digest);
    expect((await problemOf(pick('s390x'))).message).toContain('offers linux/amd64, linux/arm64');
  },
);

test('waits for what is missing or altered', async () => {
  const oci = newClient();
  const reasonOf = async (work: Promise<unknown>) => problemOf(work).then(({ kind, reason }) => `${kind} ${reason}`);
  expect(await reasonOf(oci.resolveDigest(`${registry.host}/none`))).toBe('waiting ImageNotFound');
  expect(await reasonOf(oci.headBlob(os.image, sha256('none')))).toBe('waiting BlobNotFound');
  for (const image of [os.image, os.pinned]) {
    registry.corruptOnce({ path: /manifests/ });
    expect(await reasonOf(oci.getManifest(image))).toBe('waiting DigestMismatch');
  }
  registry.corruptOnce();
  expect(await reasonOf(collect(oci.streamBlob(os.image, blob)))).toBe('waiting DigestMismatch');
  expect(await reasonOf(oci.blobPath(os.image, { ...blob, size: 10 }))).toBe('waiting DigestMismatch');
});

test.for(['{"schemaVersion":1}', '{"schemaVersion":2}', 'nonsense', ' '.repeat(2 ** 22 + 1)])(
  'refuses unusable manifest %#',
  async (body) => {
    registry.interceptOnce({}, (_, outgoing) =>
      outgoing.writeHead(200, { 'content-type': MEDIA_TYPES.ociManifest }).end(body),
    );
    expect(await problemOf(newClient().getManifest(os.image))).toMatchObject({
      kind: 'blocked',
      reason: 'InvalidManifest',
    });
  },
);

test.for([404, 405, 403, 501])('a registry that answers HEAD with %i is asked with GET', async (status) => {
  const oci = newClient();
  registry.failOnce({ status });
  expect(await oci.headBlob(os.image, blob.digest)).toEqual(blob);
  registry.failOnce({ status });
  expect(await oci.resolveDigest(os.image)).toBe(os.digest);
  registry.failOnce({ status });
  expect(await problemOf(oci.headBlob(os.image, sha256('none')))).toMatchObject({ reason: 'BlobNotFound' });
  expect(registry.requests.map(({ method }) => method).join()).toBe('HEAD,GET,HEAD,GET,HEAD,GET');
});

test('a tag is resolved by one HEAD, unless that names no digest', async () => {
  const oci = newClient();
  expect(await oci.resolveDigest(os.image)).toBe(os.digest);
  registry.failOnce({ status: 200 });
  expect(await oci.resolveDigest(os.image)).toBe(os.digest);
  expect(registry.requests.map(({ method }) => method)).toEqual(['HEAD', 'HEAD', 'GET']);
});

test.for(['text/plain; charset=utf-8', 'application/json', ''])('reads a manifest served as "%s"', async (type) => {
  const headers = { accept: MEDIA_TYPES.ociManifest };
  const body = await (await fetch(`http://${registry.host}/v2/os/manifests/1`, { headers })).text();
  registry.interceptOnce({}, (_, outgoing) => outgoing.writeHead(200, { 'content-type': type }).end(body));
  expect(await newClient().getManifest(os.image)).toMatchObject({ kind: 'image', digest: os.digest });
});

test('the cache gives a blob only to a repository and a login that have sent it, also after a restart', async () => {
  const dir = tempDir();
  const restarted = () => newClient({ cache: new ContentCache({ dir }), originsDir: `${dir}/origins` });
  await restarted().blobPath(os.image, blob);
  const claimant = await listen(createServer((_, outgoing) => outgoing.end(Buffer.alloc(blob.size))));
  onTestFinished(claimant.close);

  const oci = restarted();
  expect(await problemOf(oci.openBlob(`${claimant.host}/os:1`, blob))).toMatchObject({ reason: 'DigestMismatch' });
  expect(await problemOf(oci.blobPath(`${registry.host}/other`, blob))).toMatchObject({ reason: 'BlobNotFound' });
  registry.requests.length = 0;
  await oci.blobPath(os.image, blob);
  expect(registry.requests).toEqual([]);
  await oci.withPullSecrets(['{}']).blobPath(os.image, blob);
  expect(registry.requests).toMatchObject([{ method: 'GET', kind: 'blob' }]);
});

test.for(['manifest', 'blob', 'headers'])('gives up on a reply whose %s never ends', async (part) => {
  registry.interceptOnce({}, (_, outgoing) => {
    const drip = setInterval(() => (part === 'headers' ? outgoing.writeProcessing() : outgoing.write(' ')), 20);
    outgoing.on('close', () => clearInterval(drip));
  });
  const oci = newClient({ deadlineMs: 300 });
  const work = part === 'blob' ? oci.blobPath(os.image, blob) : oci.getManifest(os.image);
  expect(await problemOf(work)).toMatchObject({ kind: 'fault', reason: 'RegistryTimeout' });
});

test('hangs up when the reader of a blob leaves', async () => {
  let closed = false;
  registry.interceptOnce({}, (_, outgoing) => outgoing.on('close', () => (closed = true)).write(content.subarray(1)));
  const chunks = newClient().streamBlob(os.image, blob);
  await chunks.next();
  await chunks.return(undefined);
  await expect.poll(() => closed, { timeout: 20_000 }).toBe(true);
});

test('resumes a cut download where it stopped', async () => {
  registry.cutDownloadOnce();
  expect(sha256(readFileSync(await newClient().blobPath(os.image, blob)))).toBe(blob.digest);
  expect(registry.requests.map(({ range }) => range)).toEqual([undefined, expect.stringMatching(/^bytes=[1-9]\d*-$/)]);
});

test.for([200, 416])('finishes a stalled download when a range is answered with %i', async (status) => {
  registry.interceptOnce({}, (_, outgoing) => outgoing.write(content.subarray(0, 1000)));
  const range = registry.interceptOnce({}, (_, outgoing) =>
    outgoing.writeHead(status).end(status === 200 ? content : ''),
  );
  const chunks = await collect(newClient({ stallTimeoutMs: 2000 }).streamBlob(os.image, blob));
  expect([range.fired, sha256(Buffer.concat(chunks))]).toEqual([true, blob.digest]);
});

test('rides out a short fault, and hands a long wait to the caller', async () => {
  const oci = newClient();
  registry.failOnce();
  expect(await oci.resolveDigest(os.image)).toBe(os.digest);
  registry.failOnce({ status: 429, headers: { 'retry-after': '90' } });
  expect(await problemOf(oci.resolveDigest(os.image))).toMatchObject({ kind: 'fault', retryAfterMs: 90_000 });
  registry.setOutage(true);
  onTestFinished(() => registry.setOutage(false));
  expect(await problemOf(oci.resolveDigest(os.image))).toMatchObject({ kind: 'fault', reason: 'RegistryUnavailable' });
});

test('trusts a private CA, and uses HTTPS_PROXY except for loopback', async () => {
  const { certFile, key, cert } = makeCertificate(tempDir(), 'registry.test', { alsoFor: ['localhost', '127.0.0.1'] });
  const tls = await listen(
    createTlsServer({ key, cert }, ({ url, headers }, outgoing) => {
      get(`http://${registry.host}${url}`, { headers }, (answer) =>
        answer.pipe(outgoing.writeHead(200, answer.headers)),
      );
    }),
  );
  const tunnels: unknown[] = [];
  const proxy = await listen(
    createServer().on('connect', ({ url }, socket) => {
      tunnels.push(url);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      const onward = connect(tls.port, '127.0.0.1').on('error', () => socket.destroy());
      socket
        .on('error', () => onward.destroy())
        .pipe(onward)
        .pipe(socket);
    }),
  );
  onTestFinished(tls.close);
  onTestFinished(proxy.close);

  expect(await problemOf(newClient().resolveDigest(`${tls.host}/os:1`))).toMatchObject({ reason: 'RegistryUntrusted' });
  const oci = newClient({ caFile: certFile, env: { HTTPS_PROXY: proxy.host } });
  expect(await oci.resolveDigest(`${tls.host}/os:1`)).toBe(os.digest);
  expect(await oci.resolveDigest('registry.test/os:1')).toBe(os.digest);
  expect(tunnels).toEqual(['registry.test:443']);
});

test("a proxy's refusal is named by its status, without its password", async () => {
  const proxy = await listen(createServer().on('connect', (_, socket) => socket.end('HTTP/1.1 407 No\r\n\r\n')));
  onTestFinished(proxy.close);
  const oci = newClient({ env: { HTTPS_PROXY: `http://user:MARKER@${proxy.host}` } });

  const problem = JSON.stringify(await problemOf(oci.resolveDigest('registry.test/os:1')));
  expect(problem).toContain('the proxy answered 407');
  expect(problem).not.toContain('MARKER');
});
