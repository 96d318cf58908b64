/** Real Jobs on a real kubelet and containerd. `opm render` is a stand-in: see job-node.ts. */
import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { jobs } from '../../activities/catalog/job/progress.js';
import { pods } from '../../api/kubernetes.js';
import { recordHistory } from '../support/histories.js';
import { whyNoHosts } from '../support/hosts/root.js';
import {
  dockerConfigJson,
  hasDockerRegistry,
  listen,
  NO_DOCKER_REGISTRY,
  sha256,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { eventually, startStack, type Stack, type TestWorker } from '../support/stack.js';
import { hasUpstream, NO_UPSTREAM, readUpstreamCatalog, UPSTREAM_CATALOGS } from '../support/upstream.js';
import { CLUSTER_FLAGS, STAND_IN_IMAGE, startJobNode } from './job-node.js';
import {
  bundleEntry,
  catalogFiles,
  catalogSource,
  contentOf,
  objectsOf,
  packageEntries,
  removeCatalog,
  upstreamEntries,
  versions,
} from './support.js';

interface Render {
  output: string;
  /** The stand-in runs until this resolves. It fails with the text, unless that is empty. */
  error?: () => Promise<string> | string;
}

const missing = whyNoHosts() ?? (hasDockerRegistry ? undefined : NO_DOCKER_REGISTRY);
const namespace = 'catalogd-system';
const renders = new Map<string, Render>();
let stack: Stack;
let registry: DockerRegistry;
let node: Awaited<ReturnType<typeof startJobNode>>;
let server: Awaited<ReturnType<typeof listen>>;
let worker: TestWorker;

async function restartWorker(mode = 'job', image = STAND_IN_IMAGE) {
  await worker?.kill();
  const args = ['--catalog-unpack', mode, '--opm-image', image, '--pull-secret', `${namespace}/pull`];
  worker = await stack.startWorker('catalog', { args, viaProxy: true });
}

beforeAll(async () => {
  if (missing) return;
  const auth = { kind: 'basic', username: 'robot', password: 'MARKER-password' } as const;
  [stack, registry] = await Promise.all([
    startStack({ crds: ['catalog'], cluster: { flags: CLUSTER_FLAGS } }),
    startDockerRegistry({ auth }),
  ]);
  const config = dockerConfigJson(registry.host, auth.username, auth.password);
  server = await listen(
    createServer((request, response) => {
      const [, digest, part] = request.url!.split('/');
      const render = renders.get(digest!)!;
      if (part === 'error') void Promise.resolve(render.error?.()).then((text) => response.end(text));
      else if (request.headers['x-config']?.includes(sha256(config).slice(7))) response.end(render.output);
      else response.writeHead(401).end();
    }),
  );
  await stack.apply(
    {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: namespace, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
    },
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace, name: 'pull' },
      type: 'kubernetes.io/dockerconfigjson',
      stringData: { '.dockerconfigjson': config },
    },
  );
  node = await startJobNode(stack, server.port);
  await restartWorker();
}, 900_000);
beforeEach(({ skip }) => skip(Boolean(missing), missing));
afterAll(async () => {
  server?.close();
  await Promise.all([node?.stop(), registry?.stop()]);
  await stack?.stop();
});

const rendering = (entries: object[]) => entries.map((entry) => `${JSON.stringify(entry, undefined, 4)}\n`).join('');
const jobsMade = () => stack.writes().filter(({ method, path }) => method === 'POST' && path.endsWith('/jobs')).length;

/** An image that only the Job can make sense of, so whatever is published came through it. */
async function applyRendered(name: string, render: Render) {
  const { pinned, digest } = await registry.pushCatalog(
    'opaque:1',
    catalogFiles({ schema: 'opaque', id: randomBytes(8).toString('hex') }),
  );
  renders.set(digest, render);
  stack.proxy.clear();
  await stack.apply(catalogSource(name, pinned));
}

/** Keeps the stand-in running until `release`. */
function hold() {
  let [arrive, release] = [() => {}, () => {}];
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const released = new Promise<string>((resolve) => (release = () => resolve('')));
  return { reached, release, error: () => (arrive(), released) };
}

test('a catalog with a 200-character name is published by one restricted Job, although the worker is killed meanwhile', async () => {
  const name = `${'long-'.repeat(39)}names`;
  const held = hold();
  await applyRendered(name, { output: rendering(packageEntries('long', versions(3))), error: held.error });
  await held.reached;
  const [job] = await stack.kube.list(jobs);
  expect(job!.metadata.name).toMatch(/^long-.{30,34}-image-unpack-[0-9a-f]{10}$/);
  await recordHistory(stack.client, 'catalog-job-running', `catalog/${name}`);

  await restartWorker();
  held.release();
  await stack.untilState(`catalog/${name}`, 'Ready');

  expect((await objectsOf(stack.kube, name)).bundles).toHaveLength(3);
  expect(jobsMade()).toBe(1);
  await eventually(async () =>
    expect([...(await stack.kube.list(jobs)), ...(await stack.kube.list(pods))]).toEqual([]),
  );
  await recordHistory(stack.client, 'catalog-job', `catalog/${name}`);
});

test("a 60 MB catalog arrives whole although the pod's log is rotated", async () => {
  const noise = () => Array.from({ length: 2000 }, () => randomBytes(75).toString('base64'));
  const entries = versions(260).map((version) =>
    bundleEntry('big', version, {
      properties: [
        { type: 'olm.bundle.object', value: noise() },
        { type: 'version', value: version },
      ],
    }),
  );
  const output = rendering([...packageEntries('big', versions(260)).slice(0, 2), ...entries]);
  const held = hold();
  await applyRendered('big', { output, error: held.error });
  await held.reached;
  await eventually(async () => expect(await node.guest.sh('ls /var/log/pods/*big*/unpacker')).toMatch(/0\.log\.\d/));
  held.release();
  await stack.untilState('catalog/big', 'Ready', 300_000);

  expect(output.length).toBeGreaterThan(60e6);
  expect((await objectsOf(stack.kube, 'big')).bundles.map(({ spec }) => atob(spec.properties[0].value)).sort()).toEqual(
    versions(260)
      .map((version) => `"${version}"`)
      .sort(),
  );
  await removeCatalog(stack, 'big');
}, 600_000);

test('a pod that fails half-way reports its own error and prunes nothing; a new digest gets a new Job', async () => {
  const entries = packageEntries('failing', versions(4));
  await applyRendered('failing', { output: rendering(entries) });
  await stack.untilState('catalog/failing', 'Ready');
  const before = await objectsOf(stack.kube, 'failing');

  await applyRendered('failing', {
    output: rendering(entries.slice(0, 3)),
    error: () => 'render reference: invalid index',
  });
  const status = await stack.untilState('catalog/failing', 'Failed');

  expect(status.message).toMatch(/exit code 1: .*render reference: invalid index/s);
  expect(jobsMade()).toBe(1);
  expect(await objectsOf(stack.kube, 'failing')).toEqual(before);
  expect(await stack.kube.list(jobs)).toEqual([]);
});

test("an operator's bundle image, which opm renders too, prunes nothing", async () => {
  await applyRendered('mistaken', { output: rendering(packageEntries('mistaken', versions(2))) });
  await stack.untilState('catalog/mistaken', 'Ready');
  const before = await objectsOf(stack.kube, 'mistaken');

  await applyRendered('mistaken', { output: rendering([bundleEntry('mistaken', '2.0.0')]) });

  expect(await stack.untilState('catalog/mistaken', 'Failed')).toMatchObject({ reason: 'NotACatalog' });
  expect(await objectsOf(stack.kube, 'mistaken')).toEqual(before);
});

test('output that is cut short on its way publishes and prunes nothing, and a new Job puts that right', async () => {
  const before = await objectsOf(stack.kube, 'failing');
  const [first, second] = [hold(), hold()];
  let attempts = 0;
  await applyRendered('failing', {
    output: rendering(packageEntries('failing', versions(2))),
    error: () => (attempts++ === 0 ? first : second).error(),
  });
  await first.reached;
  await stack.untilState('catalog/failing', 'Working');
  const publishing = stack.proxy.holdOnce({ method: 'GET', path: /catalogsources\/failing\/status$/ });
  first.release();
  await publishing.reached;
  await node.guest.sh('truncate -s 100 /var/lib/kubelet/pods/*/volumes/*/work/catalog.json.gz');
  publishing.release();

  await second.reached;
  expect(await stack.slipway.status('catalog/failing')).toMatchObject({
    state: 'Retrying',
    reason: 'UnpackIncomplete',
  });
  expect(await objectsOf(stack.kube, 'failing')).toEqual(before);
  second.release();
  await stack.untilState('catalog/failing', 'Ready');
  expect((await objectsOf(stack.kube, 'failing')).bundles).toHaveLength(2);
});

test('a Job that somebody deletes is made again', async () => {
  const held = hold();
  await applyRendered('deleted', { output: rendering(packageEntries('deleted', versions(1))), error: held.error });
  await held.reached;
  await stack.kube.delete(jobs, (await stack.kube.list(jobs))[0]!.metadata);
  held.release();

  await stack.untilState('catalog/deleted', 'Ready');
  expect(jobsMade()).toBe(2);
});

test('an opm image that cannot be pulled is named, and choosing another is enough', async () => {
  await restartWorker('job', STAND_IN_IMAGE.replace('opm-stand-in', 'absent'));
  await applyRendered('unpulled', { output: rendering(packageEntries('unpulled', versions(1))) });
  expect(await stack.untilState('catalog/unpulled', 'Waiting')).toMatchObject({
    reason: 'UnpackCannotStart',
    message: expect.stringContaining('absent:1'),
  });

  await restartWorker();
  await stack.untilState('catalog/unpulled', 'Ready');
  expect(await stack.everythingRecorded()).not.toContain('MARKER-');
});

test('both modes publish the same objects for each real catalog', async ({ skip }) => {
  skip(!hasUpstream, NO_UPSTREAM);
  const names = Object.keys(UPSTREAM_CATALOGS);
  const sources = [];
  for (const name of names) {
    const { image, digest } = await registry.pushCatalog(`${name}:1`, readUpstreamCatalog(name));
    renders.set(digest, { output: rendering(upstreamEntries(name)) });
    sources.push(catalogSource(name, image));
  }
  const published = [];
  for (const mode of ['job', 'registry']) {
    await restartWorker(mode);
    stack.proxy.clear();
    await stack.apply(...sources);
    const content = [];
    for (const name of names) await stack.untilState(`catalog/${name}`, 'Ready', 300_000);
    for (const name of names) content.push(await contentOf(stack.kube, name));
    expect(jobsMade()).toBe(mode === 'job' ? names.length : 0);
    published.push(content);
    if (mode === 'job') await Promise.all(names.map((name) => removeCatalog(stack, name)));
  }

  expect(Object.keys(published[0]![0]!.bundles)).toHaveLength(745);
  expect(published[0]).toEqual(published[1]);
}, 900_000);
