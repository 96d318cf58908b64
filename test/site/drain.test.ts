/** A real API server. No kubelet runs, so the tests write what one would. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { cordon, evictPods } from '../../activities/site/machine/drain.js';
import { pods } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { Kube, pathOf } from '../../clients/kubernetes/index.js';
import { startCluster } from '../../sandbox/index.js';
import { ref } from './sites.js';

const dir = mkdtempSync(join(tmpdir(), 'slipway-drain-'));
let cluster: Awaited<ReturnType<typeof startCluster>>;
let kube: Kube;
beforeAll(async () => {
  cluster = await startCluster({ dir });
  kube = await Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig });
});
afterAll(async () => {
  await kube?.close();
  await cluster?.stop();
  rmSync(dir, { recursive: true, force: true });
});

const setPhase = (name: string, phase: string) =>
  kube.patch(pods, ref(name), { status: { phase } }, { subresource: 'status' });

const confirmEnd = (name: string) =>
  kube.request({
    action: `delete pod ${name}`,
    method: 'DELETE',
    path: pathOf(pods, ref(name)),
    body: JSON.stringify({ gracePeriodSeconds: 0 }),
  });

async function nodeWith(nodeName: string, given: [name: string, phase: string, metadata?: object][], ready = 'True') {
  const status = { conditions: [{ type: 'Ready', status: ready }] };
  const node = await kube.create(nodes, { apiVersion: 'v1', kind: 'Node', metadata: { name: nodeName }, status });
  for (const [name, phase, metadata] of given) {
    const spec = { nodeName, containers: [{ name: 'main', image: 'none' }] };
    await kube.create(pods, { apiVersion: 'v1', kind: 'Pod', metadata: { ...ref(name), ...metadata }, spec });
    await setPhase(name, phase);
  }
  const uids = await cordon(kube, node);
  return {
    drain: (patienceMs = 20_000) => evictPods(kube, node, uids, { signal: new AbortController().signal, patienceMs }),
    pods: async () =>
      (await kube.list(pods, { fieldSelector: `spec.nodeName=${nodeName}` })).map(({ metadata }) => metadata.name),
  };
}

test.for(['Failed', 'Succeeded'])(
  'an evicted pod in phase %s is waited for until its kubelet removes it',
  async (phase) => {
    const name = phase.toLowerCase();
    const node = await nodeWith(name, [[name, 'Running']]);
    await expect(node.drain(0)).rejects.toThrow(`still ending on Node ${name}: default/${name}`);

    await setPhase(name, phase);
    await expect(node.drain(0)).rejects.toThrow(`still ending on Node ${name}`);
    expect(await node.pods()).toEqual([name]);

    await confirmEnd(name);
    await expect(node.drain(0)).resolves.toBeUndefined();
  },
);

test('a pod that only a finalizer holds is not waited for', async () => {
  const node = await nodeWith('held', [['held', 'Running', { finalizers: ['example.com/hold'] }]]);
  await expect(node.drain(0)).rejects.toThrow('still ending');
  await confirmEnd('held');
  await node.drain(0);
  expect(await node.pods()).toEqual(['held']);
});

test("finished pods are removed, also a DaemonSet's, while its running pods and mirror pods stay", async () => {
  const daemon = {
    ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'daemon', uid: 'daemon', controller: true }],
  };
  const node = await nodeWith('mixed', [
    ['job', 'Succeeded'],
    ['crashed', 'Failed'],
    ['daemon-failed', 'Failed', daemon],
    ['daemon', 'Running', daemon],
    ['mirror', 'Failed', { annotations: { 'kubernetes.io/config.mirror': 'hash' } }],
  ]);
  await node.drain();
  expect(await node.pods()).toEqual(['daemon', 'mirror']);
});

test('a pod that comes to the Node after the cordon is left there', async () => {
  const node = await nodeWith('open', []);
  const spec = { nodeName: 'open', containers: [{ name: 'main', image: 'none' }] };
  await kube.create(pods, { apiVersion: 'v1', kind: 'Pod', metadata: ref('tolerant'), spec });
  await node.drain();
  expect((await kube.get(pods, ref('tolerant')))?.metadata.deletionTimestamp).toBeUndefined();
});

test("a silent Node's pods are evicted, and not waited for", async () => {
  const node = await nodeWith('silent', [['stranded', 'Running']], 'Unknown');
  await node.drain();
  expect((await kube.get(pods, ref('stranded')))?.metadata.deletionTimestamp).toBeDefined();
});
