import { readFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { accessOf } from '../../activities/tenant/access.js';
import { changeFor, goalsOf, linesOf, refuseNewDnsAddress } from '../../activities/tenant/changes.js';
import { applyPatches } from '../../activities/tenant/json-patch.js';
import { parametersOf } from '../../activities/tenant/kamaji/describe.js';
import { networkOf, parseEndpoint } from '../../activities/tenant/network.js';
import { nameOf } from '../../activities/tenant/objects/wanted.js';
import { kamajiChecksum } from '../../activities/tenant/repair.js';
import { settingsOf } from '../../activities/tenant/settings.js';
import { inTurn } from '../../activities/tenant/turns.js';
import { releaseOf } from '../../activities/tenant/versions.js';
import { isProblem } from '../../api/problem.js';
import type { JsonPatch, TenantParameters } from '../../api/tenant/index.js';
import { parseYaml, toYaml } from '../../clients/yaml.js';
import { hasUpstream, NO_UPSTREAM, upstream } from '../support/upstream.js';
import { BOTH_ADDONS, OWNED, planeOf } from './support.js';

const SEEDED = { seed: 6, numRuns: 500 };
const access = { server: 'https://192.0.2.10:6443', authorityData: 'Q0E=' };
const settingsFor = (parameters: TenantParameters) =>
  settingsOf({ name: 'harbour', addons: BOTH_ADDONS, ...parameters, version: parameters.version ?? 'v1.34.3' }, access);

function objectsFor(parameters: TenantParameters): Record<string, any> {
  const settings = settingsFor(parameters);
  return Object.fromEntries(goalsOf(settings, undefined).map((goal) => [nameOf(goal), goal.manifest]));
}

const imagesFor = (parameters: TenantParameters) =>
  Object.values(objectsFor(parameters)).flatMap(({ spec }) => spec?.template?.spec.containers[0].image ?? []);

describe('versions and images', () => {
  test.for([
    ['1.30.3', 'v1beta3', 'v1.11.1', false, 8080],
    ['v1.31.4', 'v1beta4', 'v1.11.3', false, 8080],
    ['v1.32.3', 'v1beta4', 'v1.11.3', true, 8080],
    ['v1.33.4', 'v1beta4', 'v1.12.0', true, 8080],
    ['v1.34.3', 'v1beta4', 'v1.12.1', true, 'liveness-probe'],
    ['v1.35.7', 'v1beta4', 'v1.13.1', true, 'liveness-probe'],
    ['v1.36.1', 'v1beta4', 'v1.14.2', true, 'liveness-probe'],
  ] as const)('%s gets %s and CoreDNS %s', ([version, api, tag, disablesCache, probePort]) => {
    const objects = objectsFor({ version });
    const [container] = objects['Deployment kube-system/coredns'].spec.template.spec.containers;

    expect(objects['ConfigMap kube-system/kubeadm-config'].data.ClusterConfiguration).toContain(
      `kubeadm.k8s.io/${api}`,
    );
    expect(objects['ConfigMap kube-system/coredns'].data.Corefile.includes('disable denial')).toBe(disablesCache);
    expect(container).toMatchObject({
      image: `registry.k8s.io/coredns/coredns:${tag}`,
      livenessProbe: { httpGet: { port: probePort } },
    });
    expect(releaseOf(version).warnings).toEqual([]);
  });

  test('a newer minor is set up as the newest known one, with a warning', () => {
    expect(releaseOf('v1.40.0')).toMatchObject({
      coreDnsTag: 'v1.14.2',
      warnings: [expect.stringContaining('as 1.36')],
    });
  });

  test.for<[TenantParameters, string, string]>([
    [{ version: '1.34.3+k3s1' }, 'registry.k8s.io/coredns/coredns:v1.12.1', 'registry.k8s.io/kube-proxy:v1.34.3_k3s1'],
    [
      { addons: { coreDNS: { imageTag: 'a' }, kubeProxy: { imageTag: 'b' } } },
      'registry.k8s.io/coredns/coredns:a',
      'registry.k8s.io/kube-proxy:b',
    ],
    [
      { addons: { coreDNS: { imageRepository: 'r.example/a/' }, kubeProxy: { imageRepository: 'r.example' } } },
      'r.example/a/coredns:v1.12.1',
      'r.example/kube-proxy:v1.34.3',
    ],
    [
      { addons: { coreDNS: { imageRepository: 'registry.k8s.io' }, kubeProxy: { imageTag: '' } } },
      'registry.k8s.io/coredns/coredns:v1.12.1',
      'registry.k8s.io/kube-proxy:v1.34.3',
    ],
  ])('%j gives its images', ([parameters, ...images]) => {
    expect(imagesFor(parameters)).toEqual(images);
  });
});

describe('addresses', () => {
  test('one list of DNS addresses feeds the kubelets and the Service', () => {
    const parameters = {
      serviceCidrs: ['fd00::/120', '10.96.0.0/16'],
      dnsServiceIPs: ['10.96.0.53', 'FD00:0::10', 'fd00::11'],
    };

    expect(settingsFor(parameters).kubelet.clusterDNS).toEqual(['10.96.0.53', 'fd00::10', 'fd00::11']);
    expect(objectsFor(parameters)['Service kube-system/kube-dns'].spec).toMatchObject({
      clusterIPs: ['fd00::10', '10.96.0.53'],
      ipFamilies: ['IPv6', 'IPv4'],
    });
  });

  test("the default DNS address is the range's network address plus ten", () => {
    const dotted = (number: number) => [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join('.');
    fc.assert(
      fc.property(fc.nat({ max: 2 ** 32 - 1 }), fc.integer({ min: 1, max: 28 }), (address, bits) => {
        const { dnsAddresses } = networkOf({ serviceCidrs: [`${dotted(address)}/${bits}`] });
        expect(dnsAddresses).toEqual([dotted(address - (address % 2 ** (32 - bits)) + 10)]);
      }),
      SEEDED,
    );
  });

  test.for([
    ['api.example', 'api.example:6443'],
    ['api.example:443', 'api.example:443'],
    ['2001:db8::1', '[2001:db8::1]:6443'],
    ['[2001:db8::1]:8443', '[2001:db8::1]:8443'],
  ])('the endpoint %s is %s', ([given, endpoint]) => {
    expect(parseEndpoint(given!, '6443', 'It')).toBe(endpoint);
  });

  test.for<[TenantParameters, string]>([
    [{ serviceCidrs: ['10.96.0.0'] }, 'Service range "10.96.0.0" is not a CIDR'],
    [{ podCidrs: ['10.1/16'] }, 'pod range "10.1/16" is not a CIDR'],
    [{ podCidrs: ['10.1.0.0/16', '10.2.0.0/16'] }, 'repeat an address family'],
    [{ serviceCidrs: ['10.96.0.0/29'] }, 'too small'],
    [{ dnsServiceIPs: ['fd00::a'] }, 'fd00::a is outside the Service range'],
    [{ dnsServiceIPs: ['ten'] }, 'is not an IP address'],
    [{ clusterDomain: 'a {\n}' }, 'is not a DNS name'],
    [{ endpoint: 'https://api.example' }, 'is not a host with an optional port'],
    [{ endpoint: 'api.example:70000' }, 'is not a host with an optional port'],
    [{ cgroupDriver: 'other' }, 'cgroup driver "other" is unknown'],
    [{ version: '1.30' }, 'is not a full version'],
    [{ addons: { coreDNS: { imageTag: 'a b' } } }, 'coreDNS.imageTag: must be an image tag'],
    [{ kubeletPatches: [{ op: 'replace', path: '/kind', value: 'Pod' }] }, 'changes apiVersion or kind'],
  ])('%j is refused', ([parameters, message]) => {
    expect(() => settingsFor(parameters)).toThrow(message);
  });
});

describe('a plan', () => {
  const goalFor = (name: string, parameters: TenantParameters) =>
    goalsOf(settingsFor(parameters), undefined).find((goal) => nameOf(goal) === name)!;
  const changeOf = (name: string, from: TenantParameters, to: TenantParameters) =>
    changeFor(goalFor(name, to), goalFor(name, from).manifest as any)!;

  test("refuses a new address in the DNS Service's second family", () => {
    const [from, to] = ['fd00:96::/108', 'fd00:97::/108'].map((range) => ({ serviceCidrs: ['10.96.0.0/16', range] }));

    expect(() => refuseNewDnsAddress(changeOf('Service kube-system/kube-dns', from!, to!))).toThrow(
      'has the address fd00:96::a, but kubelets would be told fd00:97::a',
    );
  });

  test('shows every line of the old and the new Corefile, repeated ones too', () => {
    const lines = fc.array(fc.constantFrom('a {', '  b {', '  }', '}', 'errors'), { minLength: 1 });
    const withCorefile = (text: string[]) => ({ addons: { coreDNS: { corefile: `${text.join('\n')}\n` } } });
    fc.assert(
      fc.property(lines, lines, (before, after) => {
        fc.pre(before.join() !== after.join());
        const shown = linesOf(changeOf('ConfigMap kube-system/coredns', withCorefile(before), withCorefile(after)));
        const without = (sign: string) => shown.slice(2).flatMap((line) => (line[4] === sign ? [] : line.slice(6)));
        expect([without('+'), without('-')]).toEqual([before, after]);
      }),
      SEEDED,
    );
  });
});

describe('kubelet patches', () => {
  const document = { a: { b: 1 }, list: [1, 2] };

  test.for<[JsonPatch, object]>([
    [
      { op: 'replace', path: '/x/y', value: false },
      { ...document, x: { y: false } },
    ],
    [{ op: 'remove', path: '/x/y' }, document],
    [
      { op: 'remove', path: '/list/0' },
      { ...document, list: [2] },
    ],
    [
      { op: 'add', path: '/list/1', value: 9 },
      { ...document, list: [1, 9, 2] },
    ],
    [
      { op: 'replace', path: '/list/1', value: 9 },
      { ...document, list: [1, 9] },
    ],
    [
      { op: 'add', path: '/x/-', value: 9 },
      { ...document, x: [9] },
    ],
    [
      { op: 'add', path: '/a/c~1d~01', value: 9 },
      { ...document, a: { b: 1, 'c/d~1': 9 } },
    ],
    [
      { op: 'move', from: '/a/b', path: '/list/0' },
      { a: {}, list: [1, 1, 2] },
    ],
    [
      { op: 'copy', from: '/a', path: '/x' },
      { ...document, x: { b: 1 } },
    ],
    [{ op: 'test', path: '/a', value: { b: 1 } }, document],
  ])('%j is applied', ([patch, expected]) => {
    expect(applyPatches(document, [patch])).toEqual(expected);
  });

  test.for<[JsonPatch, string]>([
    [{ op: 'merge', path: '/a', value: 1 }, 'op must be'],
    [{ op: 'add', path: 'a', value: 1 }, 'path must be a JSON pointer'],
    [{ op: 'add', path: '/a' }, 'it has no value'],
    [{ op: 'add', path: '/a/b/c', value: 1 }, 'neither an object nor a list'],
    [{ op: 'add', path: '/list/01', value: 1 }, 'no place in a list of 2'],
    [{ op: 'copy', from: '/constructor', path: '/x' }, 'there is nothing at'],
    [{ op: 'move', from: '/a', path: '/a/c' }, 'into itself'],
    [{ op: 'test', path: '/a/b', value: 2 }, 'the test fails'],
    [{ op: 'remove', path: '' }, 'must stay an object'],
  ])('%j is refused', ([patch, message]) => {
    expect(() => applyPatches(document, [patch])).toThrow(message);
  });

  test('any list of patches gives a KubeletConfiguration or a plain refusal, and changes nothing else', () => {
    const keys = fc.constantFrom('kind', 'clusterDNS', 'authentication', 'x', '0', '-', '__proto__');
    const pointer = fc.array(keys, { maxLength: 3 }).map((parts) => parts.map((part) => `/${part}`).join(''));
    const op = fc.constantFrom('add', 'remove', 'replace', 'move', 'copy');
    const patches = fc.array(fc.record({ op, path: pointer, from: pointer, value: fc.jsonValue({ maxDepth: 1 }) }), {
      maxLength: 3,
    });
    fc.assert(
      fc.property(patches, (kubeletPatches) => {
        try {
          const { kubelet, network } = settingsFor({ kubeletPatches });
          return kubelet.kind === 'KubeletConfiguration' && network.dnsAddresses.join() === '10.96.0.10';
        } catch (error) {
          return isProblem(error, 'InvalidPatch') && !/Cannot read|is not a function/.test(error.message);
        }
      }),
      SEEDED,
    );
    expect(Object.keys(Object.prototype)).toEqual([]);
  });
});

describe('a TenantControlPlane', () => {
  test.for([
    [{}, '192.0.2.10:7443'],
    [{ networkProfile: { advertiseAddress: '2001:db8::1' } }, '[2001:db8::1]:7443'],
    [
      { networkProfile: { advertiseAddress: '192.0.2.1' }, controlPlane: { gateway: { hostname: 'gate.example' } } },
      'gate.example:7443',
    ],
    [
      { controlPlane: { gateway: { hostname: 'gate.example' }, ingress: { hostname: 'in.example:443' } } },
      'in.example:443',
    ],
  ] as const)('with %j has the endpoint %s, and is discovered at its kubeconfig', ([spec, endpoint]) => {
    const parameters = parametersOf(planeOf('harbour', { spec, address: '192.0.2.10:7443' }));

    expect(settingsFor(parameters)).toMatchObject({ endpoint, discovery: access, onIPv6: false });
  });

  test('in the middle of an upgrade keeps kube-proxy at the version that runs', () => {
    const plane = planeOf('harbour', {
      version: '1.33.4',
      spec: { kubernetes: { version: 'v1.34.3' }, addons: BOTH_ADDONS },
    });

    expect(imagesFor(parametersOf(plane))).toContain('registry.k8s.io/kube-proxy:v1.33.4');
  });

  test('with a misspelt own-phases is refused', () => {
    const annotations = { 'slipway.dev/own-phases': 'yes' };

    expect(() => parametersOf(planeOf('harbour', { annotations }))).toThrow('Write "true" or "false"');
  });

  test("has Kamaji's checksum", () => {
    expect([{}, { b: 'y', a: 'x' }].map((data) => kamajiChecksum(data as Record<string, string>))).toEqual([
      'd41d8cd98f00b204e9800998ecf8427e',
      '3e44107170a520582ade522fa73c1d15',
    ]);
  });

  test("from Kamaji's dual-stack sample is understood", ({ skip }) => {
    skip(!hasUpstream, NO_UPSTREAM);
    const { spec }: any = parseYaml(
      readFileSync(upstream('tenant/kamaji_v1alpa_tenantcontrolplane_dualstack.yaml'), 'utf8'),
      'sample',
    );

    expect(settingsFor(parametersOf(planeOf('sample', { spec, annotations: OWNED }))).kubelet).toMatchObject({
      clusterDNS: ['10.96.0.10', 'fd00::10'],
      featureGates: { KubeletCrashLoopBackOffMax: false },
    });
  });
});

describe('a kubeconfig', () => {
  const authority = `${rootCertificates[0]!.trim()}\n`;
  const base64 = (text: string) => Buffer.from(text).toString('base64');
  const textOf = (cluster: object = {}) =>
    toYaml({
      clusters: [
        { name: 'first', cluster: { server: 'https://192.0.2.1' } },
        {
          name: 'chosen',
          cluster: { server: access.server, 'certificate-authority-data': base64(authority), ...cluster },
        },
      ],
      contexts: [{ name: 'chosen', context: { cluster: 'chosen' } }],
      'current-context': 'chosen',
    });
  const read = (content: string | Buffer) =>
    accessOf({ name: 'harbour', kubeconfig: { bytes: Buffer.from(content), origin: 'x' } });
  const published = ({ server, authorityData }: ReturnType<typeof read>) => [
    server,
    Buffer.from(authorityData, 'base64').toString().replace(/\s/g, ''),
  ];

  test.for<[string, string | Buffer]>([
    ['as it is', textOf()],
    ['with a BOM and CRLF', `\uFEFF${textOf().replaceAll('\n', '\r\n')}`],
    ['in UTF-16', Buffer.from(`\uFEFF${textOf()}`, 'utf16le')],
    [
      'with a key beside the certificate',
      textOf({
        'certificate-authority-data': base64(
          `${authority}-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n`,
        ),
      }),
    ],
  ])("%s publishes its current context's server and certificate alone", ([, content]) => {
    expect(published(read(content))).toEqual([access.server, authority.replace(/\s/g, '')]);
  });

  test.for(['http://192.0.2.10', 'https://me:word@192.0.2.10'])('with the server %s is refused', (server) => {
    expect(() => read(textOf({ server }))).toThrow('is not a plain HTTPS URL');
  });
});

test('tenants that hang in the middle of a pass give their turns to the others', async () => {
  let release!: () => void;
  const hung = new Promise<void>((resolve) => (release = resolve));
  let started = 0;
  const hanging = Array.from({ length: 6 }, () => inTurn(() => (started++, hung)));
  await new Promise(setImmediate);
  expect(started).toBe(4);

  expect(await inTurn(async () => 'done')).toBe('done');
  release();
  await Promise.all(hanging);
});
