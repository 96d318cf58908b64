import { readFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parametersOf } from '../../activities/tenant/kamaji/describe.js';
import { planTenant, repairTenant } from '../../activities/tenant/repair.js';
import { findProgram } from '../../sandbox/index.js';
import { normalised, startTwins, versionOf, whyNoKubeadm, type KubeadmConfig } from './kubeadm.js';
import { BOTH_ADDONS, objectsIn, planeOf, wipe } from './support.js';

/** SLIPWAY_TEST_KUBEADMS lists other kubeadm programs to compare with, separated like PATH. */
const programs = ['kubeadm', ...(process.env.SLIPWAY_TEST_KUBEADMS?.split(delimiter).filter(Boolean) ?? [])];
const { signal } = new AbortController();

interface Case {
  title: string;
  host?: string;
  /** Both sides are given this minor's first release instead of kubeadm's own. */
  firstRelease?: boolean;
  spec: (version: string) => object;
  config: (version: string) => KubeadmConfig;
}

const networking = (podSubnet: string, serviceSubnet: string, dnsDomain?: string) => ({
  networking: { podSubnet, serviceSubnet, dnsDomain },
});
const patchRelease = (version: string, patch: number) => version.replace(/\d+$/, String(patch));

const cases: Case[] = [
  {
    title: 'the defaults',
    spec: () => ({ addons: BOTH_ADDONS }),
    config: () => ({ cluster: networking('10.244.0.0/16', '10.96.0.0/16') }),
  },
  {
    title: 'every parameter changed, on dual stack',
    host: 'localhost',
    firstRelease: true,
    spec: (version) => ({
      controlPlane: { ingress: { hostname: 'localhost' } },
      kubernetes: {
        kubelet: {
          cgroupfs: 'cgroupfs',
          configurationJSONPatches: [
            { op: 'replace', path: '/maxPods', value: 42 },
            { op: 'add', path: '/evictionHard/memory.available', value: '200Mi' },
            { op: 'add', path: '/allowedUnsafeSysctls/-', value: 'net.core.somaxconn' },
            { op: 'replace', path: '/healthzPort', value: 10249 },
          ],
        },
      },
      networkProfile: {
        clusterDomain: 'harbour.test',
        podCidr: '10.244.0.0/16',
        podCidrs: ['172.20.0.0/14', 'fd00:244::/56'],
        serviceCidr: '10.96.0.0/16',
        serviceCidrs: ['10.100.0.128/25', 'fd00:96::/112'],
        dnsServiceIPs: ['10.100.0.138'],
      },
      addons: {
        coreDNS: { imageRepository: 'registry.example.com/dns', imageTag: 'v1.11.4' },
        kubeProxy: { imageRepository: 'registry.example.com/k8s', imageTag: patchRelease(version, 1) },
      },
    }),
    config: (version) => ({
      cluster: {
        ...networking('172.20.0.0/14,fd00:244::/56', '10.100.0.128/25,fd00:96::/112', 'harbour.test'),
        dns: { imageRepository: 'registry.example.com/dns', imageTag: 'v1.11.4' },
      },
      kubelet: {
        cgroupDriver: 'cgroupfs',
        maxPods: 42,
        evictionHard: { 'memory.available': '200Mi' },
        allowedUnsafeSysctls: ['net.core.somaxconn'],
        healthzPort: 10249,
      },
      clusterForProxy: { imageRepository: 'registry.example.com/k8s', kubernetesVersion: patchRelease(version, 1) },
    }),
  },
  {
    title: 'IPv6 alone, and each image override alone',
    host: '[::1]',
    spec: () => ({
      networkProfile: { podCidr: 'fd00:244::/56', serviceCidr: 'fd00:96::/112' },
      addons: { coreDNS: { imageTag: 'v1.11.4' }, kubeProxy: { imageRepository: 'registry.example.com/k8s' } },
    }),
    config: () => ({
      advertiseAddress: '2001:db8::10',
      cluster: { ...networking('fd00:244::/56', 'fd00:96::/112'), dns: { imageTag: 'v1.11.4' } },
      clusterForProxy: { imageRepository: 'registry.example.com/k8s' },
    }),
  },
];

describe.skipIf(whyNoKubeadm)(whyNoKubeadm ?? 'on two real API servers', () => {
  let twins: Awaited<ReturnType<typeof startTwins>>;
  beforeAll(async () => void (twins = await startTwins()));
  afterAll(() => twins?.stop());

  describe.for(programs)('%s', (program) => {
    test.for(cases)(
      'makes the same objects as slipway, with $title',
      async ({ host = '127.0.0.1', firstRelease, spec, config }) => {
        const { theirs, ours } = twins;
        await Promise.all([wipe(theirs.kube), wipe(ours.kube)]);
        const kubeadm = program === 'kubeadm' ? await findProgram('kubeadm') : program;
        const own = await versionOf(kubeadm);
        const version = firstRelease ? patchRelease(own, 0) : own;
        const { port } = new URL(theirs.url);

        const given = config(version);
        const cluster = {
          clusterName: 'harbour',
          kubernetesVersion: version,
          controlPlaneEndpoint: `${host}:${port}`,
          ...given.cluster,
        };
        await (
          await twins.preparePhases(kubeadm, { ...given, cluster })
        )();

        const address = `${host === 'localhost' ? '127.0.0.1' : host}:${port}`;
        const description = {
          ...parametersOf(planeOf('harbour', { version, address, spec: spec(version) })),
          kubeconfig: { bytes: readFileSync(ours.kubeconfig), origin: 'of the test' },
        };
        await repairTenant(description, signal);

        const expected = normalised(await objectsIn(theirs.kube), theirs.url);
        const made = normalised(await objectsIn(ours.kube), ours.url);
        // kubeadm makes this binding only from 1.35.5.
        const newer = 'ClusterRoleBinding kubeadm:apiserver-kubelet-client';
        expect(made[newer].roleRef.name).toBe('system:kubelet-api-admin');
        expect(made).toEqual({ [newer]: made[newer], ...expected });
        expect(Object.keys(made)).toHaveLength(28);
        expect(await planTenant(description, signal)).toEqual([]);
      },
    );
  });
});
