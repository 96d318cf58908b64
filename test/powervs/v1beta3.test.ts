import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { bootstrapAddress, readBootstrap, readInfrastructure } from '../../activities/powervs/kubernetes.js';
import { guestsNamespace as namespace, powerClusters, powerImages, powerMachines } from '../../api/powervs/index.js';
import { applyManifests, Kube } from '../../clients/kubernetes/index.js';
import { createGuestsNamespace } from '../../sandbox/ibmcloud/index.js';
import { startCluster } from '../../sandbox/index.js';
import { eventually } from '../support/stack.js';

const group = 'infrastructure.cluster.x-k8s.io';

test("the provider's v1beta3 is read where v1beta2 is not served", async () => {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  const cluster = await startCluster({ dir });
  const open = () => Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig });
  const kube = await open();
  onTestFinished(async () => {
    await kube.close();
    await cluster.stop();
    rmSync(dir, { recursive: true, force: true });
  });
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const crd = ({ kind, plural }) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      names: { kind, plural },
      scope: 'Namespaced',
      versions: [{ name: 'v1beta3', served: true, storage: true, schema }],
    },
  });
  const put = (kind, name: string, status: object, spec = {}) =>
    kube.apply(
      { ...kind, apiVersion: `${group}/v1beta3` },
      {
        apiVersion: `${group}/v1beta3`,
        kind: kind.kind,
        metadata: { namespace, name },
        spec,
        status,
      },
    );
  const at = (address: string) => ({ addresses: [{ type: 'InternalIP', address }] });
  await createGuestsNamespace(kube);
  const crds = [powerClusters, powerImages, powerMachines].map((kind) => ({ manifest: crd(kind), origin: 'test' }));
  for await (const _ of applyManifests(kube, crds, { manager: 'test' }));
  await eventually(() =>
    Promise.all([
      put(powerClusters, 'a', {
        initialization: { provisioned: true },
        vpc: { id: 'vpc' },
        loadBalancers: [
          { name: 'a-loadbalancer', id: 'outer', hostname: 'outer.example' },
          { name: 'a-loadbalancer-int', id: 'inner', hostname: 'inner.example' },
        ],
      }),
      put(powerImages, 'rhcos-a', { imageState: 'active' }),
      put(powerMachines, 'a-master-0', at('10.0.0.1')),
      put(powerMachines, 'a-bootstrap', at('10.0.0.9'), { workspace: { id: 'space' } }),
    ]),
  );
  const input: any = { infraID: 'a', publish: 'External', controlPlaneReplicas: 1 };
  const { signal } = new AbortController();

  expect(await readInfrastructure(open, input, signal)).toEqual({
    vpcId: 'vpc',
    internal: { id: 'inner', hostname: 'inner.example' },
    apiHostname: 'outer.example',
  });
  expect(await readBootstrap(open, input, signal)).toEqual({ address: '10.0.0.9', workspace: { id: 'space' } });
  expect(await bootstrapAddress(open, input, signal)).toBe('10.0.0.9');

  const conditions = [{ type: 'InstanceReady', status: 'False', message: 'no capacity' }];
  await put(powerMachines, 'a-master-0', { instanceState: 'ERROR', conditions });
  await expect(readBootstrap(open, input, signal)).rejects.toThrow('a-master-0 has failed: no capacity');
});
