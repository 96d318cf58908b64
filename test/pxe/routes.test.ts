import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { secrets } from '../../api/kubernetes.js';
import { httpBootConfigs, ipxeBootConfigs, serverBootConfigurations } from '../../api/pxe/index.js';
import {
  dockerConfigJson,
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  sha256,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack, type TestWorker } from '../support/stack.js';
import {
  bootConfig,
  configuration,
  machine,
  MARKER,
  pushOs,
  refTo,
  secret,
  server,
  SERVICE,
  setStatus,
  statusOf,
  TYPE,
  untilReady,
  uuidOf,
  workerArgs,
} from './site.js';

const PASSWORD = 'registry-password-marker';
const ROLES = ['kernel', 'initramfs', 'squashfs', 'uki'];
let stack: Stack;
let registry: DockerRegistry;
let worker: TestWorker;
let os: Awaited<ReturnType<typeof pushOs>>;

beforeAll(async () => {
  if (!hasDockerRegistry) return;
  const auth = { kind: 'token', username: 'boot', password: PASSWORD } as const;
  [stack, registry] = await Promise.all([startStack({ crds: ['pxe'] }), startDockerRegistry({ auth })]);
  os = await pushOs(registry, 'os/base:v1', 'base', ROLES);
  const { image } = await pushOs(registry, 'os/default:v1', 'default', ['uki']);
  await stack.apply(
    secret('pull', { '.dockerconfigjson': dockerConfigJson(registry.host, 'boot', PASSWORD) }),
    ...machine('one', os.image),
  );
  const more = ['--pull-secret', 'default/pull', '--http-boot', '--default-httpboot-oci-image', image];
  worker = await stack.startWorker('pxe', {
    args: workerArgs(registry, ...more, '--check-boot-peer', '--trusted-proxies', '127.0.0.1'),
  });
  await untilReady(stack, 'one');
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

const get = (url: string, init?: RequestInit) => fetch(worker.bootUrl + url.replace(SERVICE, ''), init);
const text = async (url: string, init?: RequestInit) => (await get(url, init)).text();
const status = async (url: string, init?: RequestInit) => (await get(url, init)).status;
const digestAt = async (url: string) => sha256(Buffer.from(await (await get(url)).arrayBuffer()));
const from = (addresses: string) => ({ headers: { 'x-forwarded-for': addresses } });

/** A Ready machine with a kernel that no one has fetched. */
async function withLargeKernel(name: string) {
  const kernel = randomBytes(3 * 2 ** 20);
  const layers = ROLES.map((role) => ({ mediaType: `${TYPE}.${role}`, content: role === 'kernel' ? kernel : role }));
  await stack.apply(...machine(name, (await registry.pushImage(`os/${name}:v1`, { layers })).image));
  const url = (await untilReady(stack, name)).spec!.kernelURL!;
  await expect.poll(() => status(`/ipxe/${uuidOf(name)}`)).toBe(200);
  return { kernel, url, digest: sha256(kernel) };
}

/** The first download of the blob stops short of its last ten bytes, which the test sends. */
function holdDownload(blob: Buffer) {
  let first: ServerResponse | undefined;
  return new Promise<ServerResponse>((resolve) => {
    const hold = (): unknown =>
      registry.interceptOnce({ path: new RegExp(sha256(blob)) }, ({ method }, reply) => {
        reply.writeHead(200, { 'content-length': blob.length });
        hold();
        if (method === 'HEAD') return reply.end();
        resolve((first ??= reply));
        return first === reply ? reply.write(blob.subarray(0, -10)) : reply.end(blob);
      });
    hold();
  });
}

test('a machine is led from the chain script to its kernel and Ignition data, in any case of its UUID', async () => {
  const { spec } = (await stack.kube.get(ipxeBootConfigs, refTo('one')))!;
  expect(await text('/ipxe/')).toBe(`#!ipxe\nchain --replace --autofree ${SERVICE}/ipxe/\${uuid}\n`);
  for (const uuid of [uuidOf('one'), uuidOf('one').toLowerCase()]) {
    expect((await text(`/ipxe/${uuid}`)).split('\n')).toEqual([
      '#!ipxe',
      `kernel ${spec?.kernelURL} initrd=initrd gl.ovl=/:tmpfs gl.url=${spec?.squashfsURL} gl.live=1 ip=any ignition.firstboot=1 ignition.config.url=${SERVICE}/ignition/\${uuid} ignition.platform.id=metal console=ttyS0,115200 console=tty0 console=ttyAMA0 earlyprintk=ttyS0,115200 consoleblank=0`,
      `initrd --name initrd ${spec?.initrdURL}`,
      'boot',
      '',
    ]);
    expect(JSON.parse(await text(`/ignition/${uuid}`))).toEqual({
      ignition: { version: '3.2.0' },
      passwd: { users: [{ name: 'core', passwordHash: MARKER }] },
    });
  }
  expect(await text(spec!.kernelURL!)).toBe('kernel base');
  for (const type of ['IPXEScriptFetched', 'IgnitionDataFetched'])
    await expect.poll(() => statusOf(stack, 'one', type)).toMatchObject({ state: 'Ready', status: 'True' });
});

test('what no configuration names is refused without a word to the registry', async () => {
  const layer = (imageName: string, digest: string) => `/image?imageName=${imageName}&version=v1&layerDigest=${digest}`;
  registry.requests.length = 0;
  expect(await status(layer(`${registry.host}/os/base`, os.config.digest))).toBe(404);
  expect(await status(layer(`${registry.host}/os/other`, os.layers[0]!.digest))).toBe(404);
  expect(await status(layer(`${registry.host}/os/base`, '../../cluster'))).toBe(404);
  expect(await status(layer(`${registry.directHost}/os/base`, os.layers[0]!.digest))).toBe(403);
  for (const path of [
    '/image',
    `/ipxe/${uuidOf('nobody')}`,
    `/ignition/${uuidOf('nobody')}`,
    '/ignition/',
    '/ipxe/%zz',
    '/',
  ])
    expect([path, await status(path)]).toEqual([path, 404]);
  expect(await status('/ipxe/', { method: 'POST' })).toBe(405);
  expect(registry.requests).toEqual([]);
});

test('many machines share one download, and ranges and outages are served from the cache', async () => {
  const { kernel, url, digest } = await withLargeKernel('shared');
  expect(new Set(await Promise.all(Array.from({ length: 20 }, () => digestAt(url))))).toEqual(new Set([digest]));
  expect(registry.requests.filter(({ method, path }) => method === 'GET' && path.endsWith(digest))).toHaveLength(1);

  registry.setOutage(true);
  try {
    const part = await get(url, { headers: { range: 'bytes=1000-700000' } });
    expect([part.status, part.headers.get('content-range')]).toEqual([206, `bytes 1000-700000/${kernel.length}`]);
    expect(sha256(Buffer.from(await part.arrayBuffer()))).toBe(sha256(kernel.subarray(1000, 700_001)));
    expect(await status(url, { headers: { range: `bytes=${kernel.length}-` } })).toBe(416);
    const uncached = await get((await stack.kube.get(ipxeBootConfigs, refTo('shared')))!.spec!.initrdURL!);
    expect([uncached.status, uncached.headers.get('retry-after')]).toEqual([503, '2']);
  } finally {
    registry.setOutage(false);
  }
});

test.for(['sound', 'corrupt'])(
  'a blob flows while it is downloaded, and ends only if it is sound: %s',
  async (name) => {
    const { kernel, url, digest } = await withLargeKernel(name);
    const asked = holdDownload(kernel);
    const flowing = await get(url);
    (await asked).end(name === 'sound' ? kernel.subarray(-10) : Buffer.alloc(10));

    const received = await flowing.arrayBuffer().then(
      (body) => sha256(Buffer.from(body)),
      () => 'cut off',
    );
    expect(received).toBe(name === 'sound' ? digest : 'cut off');
    expect(await digestAt(url)).toBe(digest);
  },
);

test.for([
  ['bytes=0-0', 206, 'k'],
  ['bytes=7-', 206, 'base'],
  ['bytes=7-99', 206, 'base'],
  ['bytes=-3', 206, 'ase'],
  ['bytes=-30', 206, 'kernel base'],
  ['bytes=11-', 416, ''],
  ['bytes=-0', 416, ''],
  ['bytes=5-2', 200, 'kernel base'],
  ['bytes=0-1,4-5', 200, 'kernel base'],
  ['lines=0-1', 200, 'kernel base'],
] as const)('the range %s', async ([range, code, body]) => {
  const { spec } = (await stack.kube.get(ipxeBootConfigs, refTo('one')))!;
  const response = await get(spec!.kernelURL!, { headers: { range } });
  expect([response.status, await response.text()]).toEqual([code, body]);
});

test('no machine is cut off when the cache is deleted during a download', async () => {
  const { kernel, url, digest } = await withLargeKernel('deleted');
  const asked = holdDownload(kernel);
  const flowing = await get(url);
  rmSync(join(stack.dir, 'cache'), { recursive: true });
  const meanwhile = digestAt(url);
  (await asked).end(kernel.subarray(-10));
  expect(sha256(Buffer.from(await flowing.arrayBuffer()))).toBe(digest);
  expect([await meanwhile, await digestAt(url), await digestAt(url)]).toEqual([digest, digest, digest]);
});

test('while the disk takes no more, layers are streamed and still checked; then the cache fills again', async () => {
  const { kernel, url, digest } = await withLargeKernel('full');
  const entry = join(stack.dir, 'cache/blobs', digest.replace(':', '-'));
  const limitFiles = (bytes: number | string) => execFileSync('prlimit', [`--pid=${worker.pid}`, `--fsize=${bytes}:`]);
  limitFiles(1.5 * 2 ** 20);
  try {
    expect(await Promise.all([digestAt(url), digestAt(url)])).toEqual([digest, digest]);
    const whole = await get(url, { headers: { range: 'bytes=0-9' } });
    expect([whole.status, sha256(Buffer.from(await whole.arrayBuffer()))]).toEqual([200, digest]);
    expect(existsSync(entry)).toBe(false);
    expect(worker.log()).toContain('Cannot use the cache');

    let corrupt = true;
    const serve = (): unknown =>
      registry.interceptOnce({ path: new RegExp(digest) }, (_, reply) => {
        serve();
        reply.writeHead(200, { 'content-length': kernel.length }).end(corrupt ? Buffer.alloc(kernel.length) : kernel);
      });
    serve();
    await expect(digestAt(url)).rejects.toThrow('terminated');
    corrupt = false;
  } finally {
    limitFiles('unlimited');
  }
  await expect.poll(async () => [await digestAt(url), existsSync(entry)]).toEqual([digest, true]);
});

test.for([405, 404])('a registry that answers %i to HEAD on a blob is asked with GET', async (code) => {
  const name = `head-${code}`;
  const [sound, broken] = [
    await pushOs(registry, `os/${name}:v1`, undefined, ROLES),
    await pushOs(registry, `os/${name}:v2`, 'broken', ROLES),
  ];
  const refuse = (): unknown =>
    registry.interceptOnce({ path: new RegExp(`/os/${name}/blobs/`) }, ({ method, url }, reply) => {
      refuse();
      if (method === 'HEAD') return reply.writeHead(code).end();
      if (url!.endsWith(broken.layers[0]!.digest)) return reply.writeHead(404).end();
      const role = ROLES[sound.layers.findIndex(({ digest }) => url!.endsWith(digest))];
      const body = role
        ? `${role} os/${name}:v1`
        : `${ROLES[broken.layers.findIndex(({ digest }) => url!.endsWith(digest))]} broken`;
      return reply.writeHead(200, { 'content-length': body.length }).end(body);
    });
  refuse();
  await stack.apply(...machine(name, sound.image), ...machine(`${name}-broken`, broken.image));
  expect(await text((await untilReady(stack, name)).spec!.kernelURL!)).toBe(`kernel os/${name}:v1`);
  await expect
    .poll(() => statusOf(stack, `${name}-broken`))
    .toMatchObject({ state: 'Error', message: expect.stringContaining('is not in the registry') });
});

test('a Secret is served as it changes, and 90 MB of other Secrets cost no memory', async () => {
  const path = `/ignition/${uuidOf('edited')}`;
  await stack.apply(...machine('edited', os.image));
  await expect.poll(() => text(path)).toContain(MARKER);
  const args = workerArgs(registry, '--pull-secret', 'default/pull', '--http-boot');
  const peakOfNewWorker = async () => {
    const another = await stack.startWorker('pxe', { args });
    await expect.poll(async () => (await fetch(`${another.bootUrl}/ignition/${uuidOf('edited')}`)).status).toBe(200);
    const peak = another.peakMb();
    await another.kill('SIGTERM');
    return peak;
  };
  const before = await peakOfNewWorker();
  const { data } = secret('', { bulk: 'x'.repeat(1e6) });
  for (let index = 0; index < 90; index++) await stack.kube.create(secrets, { ...secret(`other-${index}`), data });
  expect((await peakOfNewWorker()) - before).toBeLessThan(60);

  await stack.apply(secret('edited', { format: '', ignition: '{"ignition":{"version":"3.4.0"}}' }));
  await expect.poll(() => text(path)).toContain('3.4.0');
  await stack.kube.delete(secrets, refTo('edited'));
  await expect.poll(() => status(path)).toBe(503);
  await expect.poll(() => statusOf(stack, 'edited')).toMatchObject({ state: 'Error' });
});

test('a range of a corrupt blob is refused, and a damaged cache entry is fetched again', async () => {
  const { kernel, url, digest } = await withLargeKernel('damaged');
  registry.corruptOnce({ path: new RegExp(digest) });
  expect(await status(url, { headers: { range: 'bytes=0-9' } })).toBe(502);

  const file = join(stack.dir, 'cache/blobs', digest.replace(':', '-'));
  writeFileSync(file, Buffer.alloc(kernel.length));
  expect(await digestAt(url)).toBe(digest);
  expect(sha256(readFileSync(file))).toBe(digest);
});

test('hand-made boot configs are served, with an empty Ignition config or a script of their own', async () => {
  await stack.apply(
    bootConfig('bare', { kernelURL: 'http://files.example/k\nshell ${x}' }),
    bootConfig('scripted', { ipxeScriptSecretRef: { name: 'scripted' } }),
  );
  await expect.poll(() => text(`/ignition/${uuidOf('bare')}`)).toBe('{"ignition":{"version":"3.0.0"}}');
  expect(await text(`/ipxe/${uuidOf('bare')}`)).toContain(
    'kernel http://files.example/k%0Ashell%20%24%7Bx%7D initrd=initrd ip=any',
  );
  await expect.poll(() => status(`/ipxe/${uuidOf('scripted')}`)).toBe(503);
  await stack.apply(secret('scripted', { 'ipxe-script': '#!ipxe\nexit\n' }));
  await expect.poll(() => text(`/ipxe/${uuidOf('scripted')}`)).toBe('#!ipxe\nexit\n');
});

test('of two configurations for one machine, the Server chooses; a deleted one is not served', async () => {
  const repair = await pushOs(registry, 'os/repair:v1', 'repair', ROLES);
  await stack.apply(
    ...machine('two', os.image),
    configuration('repair', repair.image, { serverRef: { name: 'two' }, ignitionSecretRef: undefined }),
  );
  const [{ spec }] = await Promise.all([untilReady(stack, 'repair'), untilReady(stack, 'two')]);
  const path = `/ipxe/${uuidOf('two')}`;
  await expect.poll(() => status(path)).toBe(503);

  await stack.apply(
    server('two', { bootConfigurationRef: refTo('two'), maintenanceBootConfigurationRef: refTo('repair') }),
  );
  await expect.poll(() => text(path)).toContain('os%2Fbase');
  await setStatus(stack, 'two', { state: 'Maintenance' });
  await expect.poll(() => text(path)).toContain('os%2Frepair');
  await stack.kube.delete(serverBootConfigurations, refTo('repair'));
  await expect.poll(() => text(path)).toContain('os%2Fbase');
  expect(await status(spec!.kernelURL!)).toBe(404);
});

test('HTTP boot finds a machine by address, and the peer check keeps others from its data', async () => {
  await stack.apply(...machine('efi', os.image));
  await setStatus(stack, 'efi', {
    networkInterfaces: [{ name: 'eth0', ips: ['fd00::7'], macAddress: 'AA:BB:CC:00:11:22' }],
  });
  const ukiURL = `${SERVICE}/httpboot/${registry.host}/os/base/${os.layers[3]!.digest.replace(':', '-')}.efi`;
  const ask = (addresses: string) => eventually(async () => JSON.parse(await text('/httpboot', from(addresses))));
  await expect
    .poll(() => ask('10.1.1.1, aa:bb:cc:00:11:22'))
    .toEqual({ ClientIPs: '10.1.1.1,aa:bb:cc:00:11:22', UKIURL: ukiURL, SystemUUID: uuidOf('efi') });
  expect((await ask('FD00:0::7')).UKIURL).toBe(ukiURL);
  expect(await stack.kube.get(httpBootConfigs, refTo('efi'))).toMatchObject({
    spec: { networkIdentifiers: ['fd00::7', 'AA:BB:CC:00:11:22'] },
    status: { state: 'Ready' },
  });
  const { headers } = await get(ukiURL, { method: 'HEAD' });
  expect([headers.get('content-type'), headers.get('content-length')]).toEqual(['application/efi', '8']);
  expect(await text(ukiURL)).toBe('uki base');
  expect(await text((await ask('10.1.1.1')).UKIURL)).toBe('uki default');

  const path = `/ignition/${uuidOf('efi')}`;
  await expect.poll(() => status(path)).toBe(403);
  expect(await status(path, from('fd00::7, 10.1.1.1'))).toBe(403);
  expect(await status(path, from('fd00::7'))).toBe(200);
});

test('with HTTP boot on, an image without a UKI is an Error of that mode', async () => {
  await stack.apply(...machine('no-uki', (await pushOs(registry, 'os/no-uki:v1')).image));
  await expect
    .poll(() => statusOf(stack, 'no-uki', 'HTTPBootReady'))
    .toMatchObject({ state: 'Error', reason: 'UKIURLConstructionFailed' });
  expect(await statusOf(stack, 'no-uki')).toMatchObject({ status: 'Unknown' });
});

test('neither the payload nor the password is in any history or log', async () => {
  expect(await stack.everythingRecorded()).not.toMatch(new RegExp(`${MARKER}|${PASSWORD}`));
});

test('machines boot while Temporal and the API server are down', async () => {
  await Promise.all([stack.temporal.stop(), stack.cluster.stop()]);
  const kernelUrl = /^kernel (\S+)/m.exec(await text(`/ipxe/${uuidOf('one')}`))![1]!;
  expect(await text(kernelUrl)).toBe('kernel base');
  expect(await text(`/ignition/${uuidOf('one')}`)).toContain(MARKER);
});
