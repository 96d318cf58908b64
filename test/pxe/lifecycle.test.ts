import type { ServerResponse } from 'node:http';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { secrets } from '../../api/kubernetes.js';
import { ipxeBootConfigs, serverBootConfigurations } from '../../api/pxe/index.js';
import { eventsOfLastPass, recordHistory } from '../support/histories.js';
import {
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack, type TestWorker } from '../support/stack.js';
import {
  bootConfig,
  configuration,
  idOf,
  machine,
  MARKER,
  pushOs,
  refTo,
  secret,
  server,
  setStatus,
  statusOf,
  TYPE,
  untilReady,
  uuidOf,
  workerArgs,
} from './site.js';

let stack: Stack;
let registry: DockerRegistry;
let worker: TestWorker;
let os: Awaited<ReturnType<typeof pushOs>>;

beforeAll(async () => {
  if (!hasDockerRegistry) return undefined;
  [stack, registry] = await Promise.all([startStack({ crds: ['pxe'] }), startDockerRegistry()]);
  worker = await stack.startWorker('pxe', { args: workerArgs(registry), viaProxy: true });
  os = await pushOs(registry, 'os/base:v1');
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

const childOf = (name: string) => stack.kube.get(ipxeBootConfigs, refTo(name));
const hex = (pushed: typeof os, layer = 0) => pushed.layers[layer]!.digest.slice(7);
const script = (name: string) => fetch(`${worker.bootUrl}/ipxe/${uuidOf(name)}`);

async function untilError(name: string, reason: string, cause: string | RegExp) {
  await eventually(async () => {
    const status = await statusOf(stack, name);
    expect(status).toMatchObject({ state: 'Error', status: 'False', reason, current: true });
    expect(status.message).toMatch(cause);
  });
}

test('a second run over a Ready configuration asks no registry and writes nothing', async () => {
  await stack.apply(...machine('plain', os.image));
  await untilReady(stack, 'plain');
  await recordHistory(stack.client, 'pxe-ready', idOf('plain'));
  stack.proxy.clear();
  registry.requests.length = 0;

  expect(await stack.cli(['sync', idOf('plain')])).toMatchObject({ code: 0 });

  expect(stack.writes()).toEqual([]);
  expect(registry.requests).toEqual([]);
});

test('a host that is not allowed gets no request', async () => {
  const other = await startDockerRegistry();
  try {
    await stack.apply(...machine('foreign', (await pushOs(other, 'os/base:v1')).image));
    await untilError('foreign', 'ImageDetailsFailed', `registry not allowed: ${other.host}`);
    await stack.untilState(idOf('foreign'), 'Failed');
    expect(other.requests).toEqual([]);
    expect(await childOf('foreign')).toBeUndefined();
  } finally {
    await other.stop();
  }
  await stack.apply(configuration('foreign', os.image));
  await untilReady(stack, 'foreign');
});

test('a malformed reference is named, and heals when it is corrected', async () => {
  await stack.apply(...machine('malformed', `${registry.host}/OS/base:v1`));
  await untilError('malformed', 'ImageDetailsFailed', 'is not an image reference');
  await stack.apply(configuration('malformed', os.pinned));
  expect((await untilReady(stack, 'malformed')).spec?.kernelURL).toContain(`version=${encodeURIComponent(os.digest)}`);
});

test('a configuration whose image does not exist adds at most 12 events a pass', async () => {
  await stack.apply(...machine('thrifty', `${registry.host}/os/base:absent`));
  const events = await eventsOfLastPass(stack.client, idOf('thrifty'), 'readBootConfiguration', /Waiting: .*absent/);
  expect(events).toBeLessThanOrEqual(12);
  await stack.kube.delete(serverBootConfigurations, refTo('thrifty'));
});

test('a missing architecture heals by a push, and a Server gets its own from the same index', async () => {
  const [amd, arm] = [await pushOs(registry, 'os/multi:amd'), await pushOs(registry, 'os/multi:arm')];
  const entries = [
    { ...arm, platform: 'linux/arm64' },
    { ...amd, platform: 'linux/amd64' },
  ];
  const { image } = await registry.pushIndex('os/multi:v1', entries.slice(0, 1));
  await stack.apply(...machine('arch', image));
  await untilError('arch', 'ImageDetailsFailed', /linux\/amd64; it offers linux\/arm64/);

  await registry.pushIndex('os/multi:v1', entries);
  expect((await untilReady(stack, 'arch')).spec?.kernelURL).toContain(hex(amd));

  await pushOs(registry, 'os/multi:v1', 'moved');
  await setStatus(stack, 'arch', { processors: [{ id: '0', instructionSet: 'ARM-A64' }] });
  await expect.poll(async () => (await childOf('arch'))?.spec?.kernelURL).toContain(hex(arm));
});

test('a missing layer, or a layer without its blob, heals by a push', async () => {
  const { image } = await pushOs(registry, 'os/layers:v1', 'a', ['kernel']);
  await stack.apply(...machine('layers', image));
  await untilError('layers', 'ImageDetailsFailed', 'has no initrd layer');

  const { layers } = await pushOs(registry, 'os/layers:lost', 'b', ['kernel', 'initramfs']);
  await fetch(`http://${registry.directHost}/v2/os/layers/blobs/${layers[1]!.digest}`, { method: 'DELETE' });
  await stack.apply(configuration('layers', `${registry.host}/os/layers:lost`));
  await untilError('layers', 'ImageDetailsFailed', `The blob ${layers[1]!.digest}`);

  await pushOs(registry, 'os/layers:lost', 'b', ['kernel', 'initramfs']);
  expect((await untilReady(stack, 'layers')).spec).not.toHaveProperty('squashfsURL');
});

test('an old Garden Linux index gives its PXE flavour', async () => {
  const layers = ['kernel', 'initrd', 'squashfs'].map((role) => ({
    mediaType: `application/io.gardenlinux.${role}`,
    content: role,
  }));
  const [cloud, metal] = [
    await pushOs(registry, 'os/garden:cloud'),
    await registry.pushImage('os/garden:metal', { layers }),
  ];
  const { image } = await registry.pushIndex('os/garden:1443', [
    { ...cloud, platform: 'linux/amd64', annotations: { cname: 'aws-gardener', architecture: 'amd64' } },
    { ...metal, annotations: { cname: 'metal_pxe-gardener', architecture: 'amd64' } },
  ]);
  await stack.apply(...machine('garden', image));
  expect((await untilReady(stack, 'garden')).spec?.squashfsURL).toContain(hex(metal, 2));
});

test('a missing Server, a missing Secret and bad Butane each say so, and heal', async () => {
  await stack.apply(configuration('late', os.image));
  await untilError('late', 'ServerMissing', 'The Server "late" does not exist');
  await stack.apply(server('late'));
  await untilError('late', 'BootConfigError', 'The Secret default/late does not exist');
  await recordHistory(stack.client, 'pxe-waiting', idOf('late'));
  await stack.apply(secret('late', { other: MARKER }));
  await untilError('late', 'BootConfigError', 'has no key "ignition"');
  await stack.apply(secret('late', { format: 'fcos', ignition: `variant: fcos\n${MARKER}: "${MARKER}\n` }));
  await untilError('late', 'BootConfigError', /Butane, line \d+: not valid YAML/);
  expect(JSON.stringify(await stack.kube.get(serverBootConfigurations, refTo('late')))).not.toContain(MARKER);
  expect((await childOf('late'))?.status?.state).toBe('Error');
  expect((await script('late')).status).toBe(503);

  await stack.apply(secret('late'));
  await untilReady(stack, 'late');
  await stack.kube.delete(secrets, refTo('late'));
  await untilError('late', 'BootConfigError', 'does not exist');
  await stack.kube.delete(serverBootConfigurations, refTo('late'));
  await expect
    .poll(async () => (await stack.client.workflow.getHandle(idOf('late')).describe()).status.name)
    .toBe('COMPLETED');
});

test('a reference that is no name cannot lead to another object', async () => {
  await stack.apply(configuration('paths', os.image, { serverRef: { name: '../servers/plain' } }));
  await untilError('paths', 'ServerMissing', '../servers/plain');
  await stack.apply(
    server('paths'),
    configuration('paths', os.image, { ignitionSecretRef: { name: '../secrets/plain' } }),
  );
  await untilError('paths', 'BootConfigError', 'does not exist');
  expect(stack.proxy.requests.filter(({ path }) => /\.\.|%2F/i.test(path))).toEqual([]);
  await stack.kube.delete(serverBootConfigurations, refTo('paths'));
});

test('a tag is resolved once per generation, and an outage never gives Error', async () => {
  const first = await pushOs(registry, 'os/moving:v1', 'first');
  await stack.apply(...machine('moving', first.image));
  await untilReady(stack, 'moving');
  const second = await pushOs(registry, 'os/moving:v1', 'second');

  registry.setOutage(true);
  try {
    await stack.kube.delete(ipxeBootConfigs, refTo('moving'));
    await setStatus(stack, 'moving', {
      networkInterfaces: [{ ips: ['10.0.0.1', 'fd00::1'], ip: '10.9.9.9' }, { ip: '10.0.0.2' }],
    });
    await expect
      .poll(async () => (await childOf('moving'))?.spec?.systemIPs)
      .toEqual(['10.0.0.1', 'fd00::1', '10.0.0.2']);
    expect((await untilReady(stack, 'moving')).spec?.kernelURL).toContain(hex(first));

    await stack.apply(configuration('moving', first.image, { ignitionSecretRef: undefined }));
    await expect
      .poll(() => statusOf(stack, 'moving'))
      .toMatchObject({ state: 'Pending', reason: 'ImageDetailsFailed' });
  } finally {
    registry.setOutage(false);
  }
  const { spec } = await untilReady(stack, 'moving');
  expect(spec?.kernelURL).toContain(hex(second));
  expect(spec).not.toHaveProperty('ignitionSecretRef');
});

test('a new image withdraws Ready before the registry has answered', async () => {
  await stack.apply(...machine('slow', os.image));
  await untilReady(stack, 'slow');
  const next = await pushOs(registry, 'os/slow:v2');
  const asked = new Promise<ServerResponse>((resolve) =>
    registry.interceptOnce({ path: /os\/slow\/manifests/ }, (_, reply) => resolve(reply)),
  );

  await stack.apply(configuration('slow', next.image));
  const reply = await asked;

  expect(await statusOf(stack, 'slow')).toMatchObject({ state: 'Pending', status: 'Unknown', current: true });
  const refused = await script('slow');
  expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '2']);
  reply.writeHead(503).end();
  expect((await untilReady(stack, 'slow')).spec?.kernelURL).toContain(hex(next));
});

test("an edit that crosses the write of Ready wins, and so does another writer's condition", async () => {
  const next = await pushOs(registry, 'os/race:v2');
  const write = { method: 'PATCH', path: /serverbootconfigurations\/race\/status/ };
  const first = stack.proxy.holdOnce(write);
  await stack.apply(...machine('race', os.image));
  await first.reached;
  const second = stack.proxy.holdOnce(write);
  await stack.apply(configuration('race', next.image));
  first.release();
  await second.reached;
  expect((await statusOf(stack, 'race')).state).toBeUndefined();
  expect((await childOf('race'))?.spec?.kernelURL).toContain(hex(next));

  const theirs = {
    type: 'Theirs',
    status: 'False',
    reason: 'Busy',
    message: '',
    lastTransitionTime: '2026-01-01T00:00:00Z',
  };
  await stack.kube.patch(
    serverBootConfigurations,
    refTo('race'),
    { status: { conditions: [theirs] } },
    { subresource: 'status' },
  );
  second.release();

  await untilReady(stack, 'race');
  expect(await statusOf(stack, 'race', 'Theirs')).toMatchObject(theirs);
});

test('lost replies change nothing in the end', async () => {
  const paths = [
    /ipxebootconfigs\/lossy$/,
    /ipxebootconfigs\/lossy\/status/,
    /configurations\/lossy\/status/,
    /configurations\/lossy$/,
  ];
  const faults = paths.map((path) => stack.proxy.dropReplyOnce({ method: 'PATCH', path }));
  await stack.apply(...machine('lossy', os.image));
  expect((await untilReady(stack, 'lossy')).metadata.generation).toBe(1);
  expect(faults.map(({ fired }) => fired)).toEqual([true, true, true, true]);
});

test('a hand-made boot config gets its state, and the cause of an Error', async () => {
  await stack.apply(bootConfig('by-hand', { ignitionSecretRef: { name: 'by-hand' } }));
  await expect
    .poll(async () => (await childOf('by-hand'))?.status)
    .toMatchObject({ state: 'Error', conditions: [{ reason: 'SecretMissing' }] });
  await stack.apply(secret('by-hand'));
  await expect
    .poll(async () => (await childOf('by-hand'))?.status)
    .toEqual({ state: 'Ready', observedGeneration: 1, conditions: [] });
});

test('the older layer types of ironcore-image are accepted', async () => {
  const layers = ['vmlinuz', 'initramfs'].map((role) => ({
    mediaType: `${TYPE}.${role}.v1alpha1.${role}`,
    content: role,
  }));
  const pushed = await registry.pushImage('os/older:v1', { layers });
  await stack.apply(...machine('older', pushed.image));
  expect((await untilReady(stack, 'older')).spec?.initrdURL).toContain(hex(pushed, 1));
});

test('no payload is in any history or log', async () => {
  const recorded = await stack.everythingRecorded();
  expect(recorded).toContain('InvalidIgnition');
  expect(recorded).not.toContain(MARKER);
});
