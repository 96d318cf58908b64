import { readFile } from 'node:fs/promises';
import { expect, onTestFinished, test } from 'vitest';
import { advance } from '../../activities/site/advance.js';
import { readVersions, seenSite } from '../../activities/site/object.js';
import { inputsOfOrder, readRecord, writeRecord, type Order } from '../../activities/site/records.js';
import { nodes } from '../../api/node/objects.js';
import type { Site } from '../../api/site/index.js';
import { Kube } from '../../clients/kubernetes/index.js';
import { startStack } from '../support/stack.js';
import { ref, secret, siteManifest } from './sites.js';

test('a Site whose last write to a replaced machine meets a conflict is done only once that is made', async () => {
  const stack = await startStack({ crds: ['site'] });
  const kube = await Kube.fromEnvironment({ KUBECONFIG: stack.proxy.kubeconfig });
  onTestFinished(() => kube.close().then(() => stack.stop()), 120_000);
  const machine = { name: 'a1', ssh: { address: 'a1.invalid', secret: 'ssh' } };
  const controlPlane = { kubeconfigSecret: { name: 'admin' } };
  const [site] = (await stack.apply(
    siteManifest('a', { controlPlane, machines: [machine] }),
    secret('admin', { value: await readFile(stack.cluster.kubeconfig, 'utf8') }),
    secret('ssh', { password: 'unused' }),
    { apiVersion: 'v1', kind: 'Node', metadata: { name: 'a1' } },
  )) as [Site];
  const status = { conditions: [{ type: 'Ready', status: 'True' }] };
  await kube.patch(nodes, { name: 'a1' }, { status }, { subresource: 'status' });
  const [version, since] = ['v1.34.3', '2026-01-01T00:00:00Z'];
  const order: Order = {
    goal: 'provision',
    machine,
    controlPlane,
    kubernetesVersion: version,
    replacing: true,
    attempt: '1',
    givenAt: since,
  };
  const outcome = {
    state: 'Ready',
    reason: 'Joined',
    message: 'It has joined',
    inputs: inputsOfOrder(order),
    since,
  } as const;
  const part = { site: ref('a'), part: 'a1' };
  await writeRecord(kube, site, part, { order, facts: { claimed: true, joined: true, outcome }, request: {} });
  const round = { site: seenSite(site, await readVersions(kube, site)), following: [], version, clusterDone: true };
  const advanceOnce = () => advance(kube, round, async () => undefined, new AbortController().signal);

  const conflict = stack.proxy.failOnce({ method: 'PATCH', path: /\/configmaps\//, status: 409 });
  expect((await advanceOnce()).result).toBeUndefined();
  expect(conflict.fired).toBe(true);

  expect((await advanceOnce()).result).toMatchObject({ state: 'Ready', machines: 1 });
  expect((await readRecord(kube, part))?.order).not.toHaveProperty('replacing');
});
