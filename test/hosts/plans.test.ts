import fc from 'fast-check';
import { parse } from 'smol-toml';
import { describe, expect, test } from 'vitest';
import { parseHostSpec } from '../../activities/host/description.js';
import { containerdConfig } from '../../activities/host/plan/containerd.js';
import { componentDownload, versionOf } from '../../activities/host/plan/downloads.js';
import { flawsOf, unfitness } from '../../activities/host/plan/fitness.js';
import { proxyEnvironment } from '../../activities/host/plan/proxy.js';
import { fileChanges, readersOf, settingsFor, stateOf } from '../../activities/host/plan/settings.js';
import { leads, refuseOutOfTurn } from '../../activities/node/turn.js';
import { revisionOfHosts, withLogins, withoutLogins } from '../../activities/site/hosts.js';
import { labelPatch } from '../../activities/site/machine/labels.js';
import { statusAfter } from '../../activities/site/machine/source.js';
import { upgradeOf } from '../../activities/site/machine/state.js';
import { loginIn } from '../../activities/site/machine/supplies.js';
import { planSite } from '../../activities/site/plan/planner.js';
import { instanceAnnotations, instanceLabels } from '../../api/node/objects.js';
import { hostsOf, machinesOf } from '../../api/site/pools.js';
import { fleet } from '../site/model.js';

const seeded = { seed: 14, numRuns: 200 };
const specWith = (more: object = {}) =>
  parseHostSpec(
    { name: 'n1', address: '192.0.2.1', kubernetesVersion: 'v1.34.3', clusterName: 'c', defaults: 'current', ...more },
    'The host',
  );
const network = {
  endpoint: { host: 'api.example.com', port: 6443 },
  ranges: ['10.244.0.0/16'],
  domain: 'cluster.local',
};

test('a machine wins over its pool, and a pool over the Site', () => {
  const [file, other] = ['/a', '/b'].map((path) => ({ path, content: 'site' }));
  const spec: any = {
    ssh: { user: 'admin', secret: 'all' },
    hosts: { files: [file, other], kubeletArgs: { v: '1', 'max-pods': '9' }, hooks: { afterJoin: ['site'] } },
    pools: {
      gpu: {
        labels: { rack: 'r1', gpu: 'yes' },
        hosts: { files: [{ ...file, content: 'pool' }], kubeletArgs: { v: '2' }, hooks: { afterJoin: ['pool'] } },
      },
    },
    machines: [{ name: 'm', pool: 'gpu', labels: { rack: 'r2' }, ssh: { address: 'm', secret: 'own' } }],
  };

  expect(machinesOf(spec)[0]).toMatchObject({
    ssh: { user: 'admin', secret: 'own' },
    labels: { rack: 'r2', gpu: 'yes' },
  });
  expect(hostsOf(spec, { pool: 'gpu' })).toEqual({
    files: [{ ...file, content: 'pool' }, other],
    kubeletArgs: { v: '2', 'max-pods': '9' },
    hooks: { afterJoin: ['site', 'pool'] },
  });
});

test('a taint that an agent has taken off does not come back', () => {
  const entry: any = { taints: [{ key: 'starting', effect: 'NoExecute' }] };
  const { metadata } = labelPatch({ metadata: {} } as any, entry)!;
  expect(labelPatch({ metadata, spec: { taints: [] } } as any, entry)).toBeUndefined();
});

test.for([
  [{ files: [{ path: '/etc/../x', content: '' }] }, 'files.0.path'],
  [{ files: [{ path: '/etc/containerd/config.toml', content: '' }] }, 'files.0.path'],
  ...[
    '/etc/kubernetes/manifests/kube-apiserver.yaml',
    '/etc/kubernetes/pki/ca.key',
    '/etc/kubernetes/kubelet.conf',
    '/var/lib/etcd/member/snap/db',
    '/usr/local/bin/kubelet',
  ].map((path) => [{ files: [{ path, content: '' }] }, 'files.0.path'] as const),
  [{ files: [{ path: '/x', content: '', secret: { name: 'a', key: 'b' } }] }, 'files.0'],
  [{ files: [{ path: '/x', content: '', mode: 'rw' }] }, 'files.0.mode'],
  [{ kubeletArgs: { '--v': '2' } }, 'kubeletArgs.--v'],
  [{ kubeletArgs: { v: '2\nExecStartPre=x' } }, 'kubeletArgs.v'],
  [{ proxy: { http: 'proxy:3128' } }, 'proxy.http'],
  [{ proxy: { noProxy: ["a'b"] } }, 'proxy.noProxy.0'],
  [{ registries: [{ host: '../x' }] }, 'registries.0.host'],
] as const)('%j is refused by its field', ([given, field]) => {
  expect(() => specWith(given)).toThrow(`not valid: ${field}:`);
});

describe('logins', () => {
  test("one in a URL is in no machine's record, and comes back from the Site", () => {
    fc.assert(
      fc.property(fc.string(), (text) => {
        const url = `http://me:hunter2${text}@mirror.example.com`;
        const hosts = {
          component: { host: url, overrides: [{ url: 'https://example.com/runc?signature=hunter2' }] },
          registry: { registryMirrors: [url] },
          registries: [{ host: 'docker.io', mirrors: [url] }],
          proxy: { https: url },
        };
        expect(JSON.stringify(withoutLogins(hosts))).not.toContain('hunter2');
        expect(withLogins(withoutLogins(hosts)!, hosts)).toEqual(hosts);
      }),
      seeded,
    );
  });

  test("any password reaches containerd and the proxy as it is, and a mirror's goes to the mirror alone", () => {
    const spec = specWith({
      registries: [{ host: 'docker.io', mirrors: ['https://mirror:5000'], secret: 's' }],
      proxy: { https: 'http://proxy:3128', noProxy: ['.example.com'] },
    });
    fc.assert(
      fc.property(fc.string({ unit: 'grapheme' }), fc.constantFrom(1, 2), (password, major) => {
        const login = { username: 'me', password };
        const text = containerdConfig(
          spec,
          { major, sandboxImage: 'pause', inUserNamespace: false },
          new Map([['s', { login }]]),
        );
        const { registry } = Object.values(parse(text).plugins!)[0] as any;
        expect(registry.configs).toEqual({ 'mirror:5000': { auth: login } });
        const [, url] = /^https_proxy='([^']*)'$/m.exec(proxyEnvironment(spec, network, login))!;
        expect(decodeURIComponent(new URL(url!).password)).toBe(password);
      }),
      seeded,
    );
    expect(proxyEnvironment(spec, network)).toContain(
      "NO_PROXY='localhost,127.0.0.1,::1,n1,192.0.2.1,api.example.com,.svc,.cluster.local,10.244.0.0/16,.example.com'",
    );
  });

  test.for([
    [{ username: 'me' }, 'has no password'],
    [{ '.dockerconfigjson': '{}' }, 'has neither a login nor a CA'],
    [{ 'ca.crt': 'hunter2' }, 'is not a certificate'],
  ] as const)('a Secret with %j %s', ([given, cause]) => {
    const data = Object.fromEntries(Object.entries(given).map(([key, text]) => [key, btoa(text)]));
    expect(() => loginIn({ metadata: { name: 's' }, data } as any)).toThrow(cause);
  });
});

test("a Site's defaults are current, and KubeKey's stay", () => {
  const versions = (more: object) =>
    (['containerd', 'runc', 'crictl', 'kubecni'] as const)
      .map((id) => versionOf(id, specWith(more), 'amd64'))
      .join(' ');
  expect(versions({})).toBe('2.3.4 v1.4.3 v1.34.0 v1.9.1');
  for (const more of [{ defaults: 'kubekey' }, { component: { zone: 'cn' } }, { kubernetesVersion: 'v1.29.0' }])
    expect(versions(more)).toBe('1.7.13 v1.1.12 v1.29.0 v1.3.0');
  expect(componentDownload('kubelet', specWith({ component: { zone: 'cn' } }), 'amd64').checksum).toEqual({
    url: 'https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet.sha256',
  });
});

describe('drift', () => {
  /** The model's fleet, settled, with a Site that the test edits. */
  function settled(pools?: object) {
    const model = fleet({ maxParallel: 10, maxFailed: 1, upgrade: 'Automatic', prune: true });
    model.settle();
    const machine = model.machines.get('a')!;
    machine.status!.hostsRevision = machine.spec.hostsRevision;
    const planWith = (edit: object) => {
      const view = model.view();
      Object.assign(view.site.spec, { pools, ...edit });
      return planSite(view).machines.find(({ name }) => name === 'a')!;
    };
    return { machine, planWith };
  }

  test("an edit of hosts is an upgrade that keeps the kubelet's version, also when it is undone halfway", () => {
    const { machine, planWith } = settled();
    expect(planWith({ hosts: { hooks: { afterJoin: ['true'] } } }).operation).toBeUndefined();

    machine.spec = planWith({ hosts: { kubeletArgs: { v: '2' } } }).spec!;
    expect(upgradeOf(machine)).toMatchObject({ kubernetes: false, settings: true, inService: true });

    Object.assign(machine.status!, statusAfter({ type: 'upgrading' }, machine));
    machine.spec = planWith({}).spec!;
    expect([machine.spec.hosts, machine.spec.operation!.cancelled]).toEqual([undefined, undefined]);
    expect(upgradeOf(machine)).toMatchObject({ kubernetes: false, settings: true });
  });

  test("a machine that leaves together with its pool keeps that pool's hooks", () => {
    const hosts = { hooks: { beforeClean: ['true'] } };
    const { machine, planWith } = settled({ gpu: { hosts } });
    machine.spec = planWith({ machines: [{ ...machine.spec.machine, pool: 'gpu' }] }).spec!;

    expect(planWith({ machines: [], pools: {} }).spec).toMatchObject({ hosts, operation: { type: 'Remove' } });
  });

  test('only what shows on a host puts a machine behind', () => {
    const files = [{ path: '/a', secret: { name: 's', key: 'k' } }];
    const revision = (more: object, version = '1') =>
      revisionOfHosts({ files, ...more }, { secrets: new Map([['s', version]]) });
    expect(revision({ hooks: { afterJoin: ['x'] }, component: { host: 'http://m' } })).toBe(revision({}));
    const others = [{ kubeletArgs: { v: '2' } }, { component: { overrides: [{ id: 'runc', version: 'v1.5.1' }] } }];
    expect(new Set([revision({}), revision({}, '2'), ...others.map((more) => revision(more))]).size).toBe(4);
  });

  test.for([
    [{ files: [{ path: '/etc/motd', content: '' }] }, []],
    [{ files: [{ path: '/etc/containerd/conf.d/gpu.toml', content: '' }] }, ['containerd']],
    [{ registries: [{ host: 'quay.io', mirrors: ['https://m'] }] }, []],
    [{ registries: [{ host: 'quay.io', mirrors: ['https://me:pw@m'] }] }, ['containerd']],
    [{ kubeletArgs: { v: '2' } }, ['kubelet']],
    [{ proxy: { http: 'http://p' } }, ['containerd', 'kubelet']],
    [{ selinux: 'Permissive', firewalld: 'Open' }, []],
  ] as const)('%j restarts %j', ([more, services]) => {
    const containerd = { major: 2, sandboxImage: 'pause', inUserNamespace: false };
    const filesOf = (given: object) => {
      const spec = specWith(given);
      const files = spec.files.map(({ path }) => ({ path, content: '', mode: '0644' }));
      const host = { containerd, hasFirewalld: true, selinuxConfig: '# SELINUX=enforcing\nSELINUX=enforcing\n' };
      return settingsFor(spec, { files, secrets: new Map(), network }, host);
    };
    const states = new Map(filesOf({}).map((file) => [file.path, { written: stateOf(file), present: stateOf(file) }]));
    const { write } = fileChanges(filesOf(more), [], states);

    expect(write).not.toEqual([]);
    expect([...new Set(write.flatMap(({ path }) => readersOf(path)))]).toEqual(services);
    if ('selinux' in more) expect(write[0]!.content).toBe('# SELINUX=enforcing\nSELINUX=permissive\n');
  });
});

describe('the check', () => {
  const problemOf = (found: object, more: object = {}, surroundings: object = {}) => {
    const facts: any = { arch: 'amd64', hasSystemd: true };
    const examination = {
      facts,
      found: { now: '1000', ...found },
      between: [1e6, 1e6] as [number, number],
      surroundings,
    };
    return unfitness('n1:22', flawsOf(specWith(more), examination))?.facts;
  };
  const cgroupfs = { containerd: 'containerd github.com/containerd/containerd v1.7.24', cri: '1', systemdCgroup: '0' };

  test.for([
    [{ now: '1300' }, {}, "has a clock that is 300 s ahead of the worker's", 'waiting'],
    [{ libc: 'glibc 2.28' }, {}, 'too old for the builds of containerd 2.3.4', 'blocked'],
    [{ missing: 'tar gzip' }, {}, 'lacks the programs tar, gzip', 'waiting'],
    [cgroupfs, { cgroupDriver: 'systemd' }, 'with the cgroup driver cgroupfs', 'waiting'],
    [{}, { twin: 'n2' }, 'has the machine ID of n2', 'waiting'],
  ] as const)('%j in %j %s', ([found, surroundings, text, kind]) => {
    expect(problemOf(found, {}, surroundings)).toMatchObject({ kind, message: expect.stringContaining(text) });
    expect(
      problemOf(found, { ignoreChecks: ['clock', 'programs', 'runtime', 'machineId'] }, surroundings),
    ).toBeUndefined();
  });

  test('containerd 2 tells the kubelet its cgroup driver, so either will do', () => {
    const containerd = 'containerd github.com/containerd/containerd/v2 v2.1.9';
    expect(problemOf({ ...cgroupfs, containerd }, {}, { cgroupDriver: 'systemd' })).toBeUndefined();
  });
});

test('an in-place upgrade takes one instance at a time, the control plane first, and one of those leads', () => {
  fc.assert(
    fc.property(
      fc.uniqueArray(fc.tuple(fc.nat(99), fc.boolean()), { selector: ([id]) => id, minLength: 1, maxLength: 5 }),
      (given) => {
        const all: any[] = given.map(([id, isMember]) => ({
          machine: { metadata: { labels: isMember ? { [instanceLabels.controlPlane]: '' } : {} } },
          instance: {
            metadata: { name: `i${id}`, annotations: { [instanceAnnotations.inPlaceUpgrade]: 'v1.34.3' } },
            status: {
              conditions: [{ type: 'InstanceProvisioned', status: 'True' }],
              nodeInfo: { kubeletVersion: 'v1.33.4' },
            },
          },
        }));
        const peersOf = (one: object) => all.filter((each) => each !== one);
        const mayGo = (one: any) => {
          try {
            return (refuseOutOfTurn(one, peersOf(one), 'v1.34.3'), true);
          } catch {
            return false;
          }
        };
        const members = given.filter(([, isMember]) => isMember).length;
        for (const index of all.keys()) {
          const left = all.filter(({ instance }) => instance.status.nodeInfo.kubeletVersion === 'v1.33.4');
          const [next, ...others] = left.filter(mayGo);
          expect([others, Object.keys(next.machine.metadata.labels).length > 0]).toEqual([[], index < members]);
          expect(leads(next, peersOf(next), 'v1.34.3')).toBe(index === 0 && members > 0);
          Object.assign(next.instance.status, {
            instanceState: 'InPlaceUpgrading',
            nodeInfo: { kubeletVersion: 'v1.34.3' },
          });
          expect(peersOf(next).filter(mayGo)).toEqual([]);
          next.instance.status.instanceState = 'running';
        }
      },
    ),
    seeded,
  );
});
