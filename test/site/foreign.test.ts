/** A Site on a cluster that real kubeadm has set up. */
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { toYaml } from '../../clients/yaml.js';
import { findProgram } from '../../sandbox/index.js';
import { kubernetesVersion } from '../support/hosts/control-plane.js';
import { run } from '../support/hosts/root.js';
import { startStack } from '../support/stack.js';
import { objectsIn } from '../tenant/support.js';
import { secret, siteIn, siteManifest } from './sites.js';

test("kubeadm's own settings and add-ons keep every byte, until takeOver; and a missing CRD is waited for", async () => {
  const stack = await startStack({ crdFiles: ['deploy/crds/site/sites.yaml'] });
  onTestFinished(() => stack.stop(), 120_000);
  const apiVersion = 'kubeadm.k8s.io/v1beta4';
  const documents = [
    {
      apiVersion,
      kind: 'InitConfiguration',
      localAPIEndpoint: { advertiseAddress: '192.0.2.10' },
      nodeRegistration: { name: 'control-plane', criSocket: 'unix:///nonexistent.sock' },
    },
    {
      apiVersion,
      kind: 'ClusterConfiguration',
      kubernetesVersion: await kubernetesVersion(),
      apiServer: {
        certSANs: ['api.example.com'],
        extraArgs: [{ name: 'encryption-provider-config', value: '/etc/keys.yaml' }],
      },
      etcd: { local: { dataDir: '/srv/etcd' } },
    },
    { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', maxPods: 217 },
    { apiVersion: 'kubeproxy.config.k8s.io/v1alpha1', kind: 'KubeProxyConfiguration', mode: 'nftables' },
  ];
  const config = join(stack.dir, 'kubeadm.yaml');
  await writeFile(config, documents.map(toYaml).join('---\n'));
  for (const phase of ['upload-config kubeadm', 'upload-config kubelet', 'bootstrap-token', 'addon all']) {
    const flags = ['--config', config, '--kubeconfig', stack.cluster.kubeconfig];
    await run(await findProgram('kubeadm'), ['init', 'phase', ...phase.split(' '), ...flags]);
  }
  const site = siteIn(stack, 'edge');
  const controlPlane = { kubeconfigSecret: { name: 'admin' }, addons: { coreDNS: {}, kubeProxy: {} } };
  await stack.startWorker('site');
  const before = await objectsIn(stack.kube);
  await stack.apply(
    secret('admin', { value: await readFile(stack.cluster.kubeconfig, 'utf8') }),
    siteManifest('edge', { controlPlane }),
  );

  expect((await site.until('Waiting')).fix).toContain('slipway crds site | slipway apply -f -');
  await stack.apply(await readFile('deploy/crds/site/sitemachines.yaml'));
  expect((await site.until('Ready')).parts?.[0]?.message).toContain('that slipway did not make stay as they are');
  const { 'ConfigMap kube-system/slipway-site': _hold, ...after } = await objectsIn(stack.kube);
  expect(after).toEqual(before);
  expect(JSON.stringify(after)).toMatch(/\/srv\/etcd/);

  await stack.apply(siteManifest('edge', { controlPlane: { ...controlPlane, takeOver: true } }));
  await site.until('Ready');
  expect(JSON.stringify(await objectsIn(stack.kube))).not.toMatch(/\/srv\/etcd|nftables/);
});
