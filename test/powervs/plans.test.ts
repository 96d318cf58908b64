import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { converge, type Work } from '../../activities/powervs/converge.js';
import { bootstrapOf, infrastructureOf } from '../../activities/powervs/provider.js';
import { mayBeOurs } from '../../activities/powervs/records.js';
import { planRules } from '../../activities/powervs/rules.js';
import { provisionInput } from '../../api/powervs/input.js';
import type { IBMPowerVSCluster, IBMPowerVSImage, IBMPowerVSMachine } from '../../api/powervs/index.js';
import { IbmError } from '../../clients/ibmcloud/errors.js';
import type { Rule } from '../../clients/ibmcloud/index.js';
import { PORTS, SSH_KEY } from './setup.js';

const input = provisionInput.parse({
  infraID: 'demo-x',
  clusterName: 'demo',
  baseDomain: 'example.com',
  region: 'dal',
  zone: 'dal10',
  resourceGroup: 'Default',
  sshKey: SSH_KEY,
});

test("the limits and the backoff default to the installer's", () => {
  expect(input).toMatchObject({
    controlPlaneReplicas: 3,
    timing: { infraTimeoutMs: 1_800_000, machinesTimeoutMs: 900_000, backoff: { initialMs: 15_000, factor: 1.1 } },
  });
});

test.for([
  { region: 'che', zone: 'che01' },
  { region: 'in-che', zone: 'che02' },
  { region: 'che', zone: 'che01', vpcRegion: 'in-mum' },
])('%j is a known place', (place) => {
  expect(provisionInput.safeParse({ ...input, ...place }).error).toBeUndefined();
});

describe('rules', () => {
  const all = [...PORTS.map((port) => `tcp-${port}`), 'icmp'];
  const anywhere = { cidr_block: '0.0.0.0/0' };
  const rule = (fields: Partial<Rule>): Rule => ({
    id: 'r',
    name: 'theirs',
    direction: 'inbound',
    protocol: 'tcp',
    remote: anywhere,
    local: anywhere,
    ...fields,
  });
  function openedBy(fields: Partial<Rule>, sourceCIDR?: string) {
    const { missing } = planRules({ infraID: 'demo-x', sourceCIDR }, [rule(fields)]);
    return all.filter((what) => !missing.some(({ name }) => name === `slipway-demo-x-${what}`));
  }

  test.for<[Partial<Rule>, string[]]>([
    [{ port_min: 80, port_max: 5000 }, ['tcp-80', 'tcp-443', 'tcp-5000']],
    [{}, all.slice(0, -1)],
    [{ protocol: 'icmp_tcp_udp' }, all],
    [{ protocol: 'any' }, all],
    [{ protocol: 'udp' }, []],
    [{ protocol: 'gre' }, []],
    [{ direction: 'outbound' }, []],
    [{ protocol: 'any', remote: { id: 'group' } }, []],
    [{ remote: { cidr_block: '10.0.0.0/8' } }, []],
    [{ local: { address: '10.0.0.4' } }, []],
    [{ protocol: 'icmp', type: 8 }, ['icmp']],
    [{ protocol: 'icmp', type: 3 }, []],
    [{ name: 'slipway-other-tcp-22', port_min: 22, port_max: 22 }, []],
  ])('%j opens %j', ([fields, opened]) => {
    expect(openedBy(fields)).toEqual(opened);
  });

  test('a rule that opens a port beyond the source is reported, and not relied on', () => {
    const ping = { protocol: 'icmp', remote: { cidr_block: '10.0.0.0/8' } };
    const sources = ['10.0.0.0/8', '10.1.0.0/16', '11.0.0.0/16', '0.0.0.0/0'];
    const plans = sources.map((sourceCIDR) => planRules({ infraID: 'demo-x', sourceCIDR }, [rule(ping)]));
    const reported = [expect.stringMatching(/the rule theirs: .*opens ICMP to 10.0.0.0\/8/)];
    expect(sources.map((source) => openedBy(ping, source))).toEqual([['icmp'], [], [], []]);
    expect(plans.map(({ wider }) => wider)).toEqual([[], reported, reported, []]);
  });

  test("a plan touches nobody else's rule, repeats no name, and leaves nothing to do", () => {
    const source = fc.constantFrom('0.0.0.0/0', '10.0.0.0/8', '10.1.0.0/16');
    const anyRule = fc.record({
      name: fc.constantFrom('a', 'b', 'slipway-demo-x-y-tcp-22', ...all.map((what) => `slipway-demo-x-${what}`)),
      protocol: fc.constantFrom('tcp', 'icmp', 'udp', 'any'),
      port_min: fc.constantFrom(1, 22, 443),
      port_max: fc.constantFrom(443, 6443, 65_535),
      remote: fc.record({ cidr_block: source }),
    });
    const property = fc.property(
      fc.uniqueArray(anyRule, { selector: ({ name }) => name }),
      fc.option(source, { nil: undefined }),
      (given, sourceCIDR) => {
        const rules = given.map(rule);
        const { stale, missing } = planRules({ infraID: 'demo-x', sourceCIDR }, rules);
        const after = [...rules.filter((each) => !stale.includes(each)), ...missing.map(rule)];
        expect(stale.filter(({ name }) => !/^slipway-demo-x-(tcp|icmp)/.test(name!))).toEqual([]);
        expect(new Set(after.map(({ name }) => name)).size).toBe(after.length);
        expect(planRules({ infraID: 'demo-x', sourceCIDR }, after)).toMatchObject({ stale: [], missing: [] });
      },
    );
    fc.assert(property, { seed: 5, numRuns: 500 });
  });
});

describe("the provider's objects", () => {
  const internalOnly = {
    status: {
      ready: true,
      vpc: { id: 'v' },
      loadBalancers: { 'demo-x-loadbalancer': { id: 'p' }, 'demo-x-loadbalancer-int': { id: 'i', hostname: 'h' } },
    },
  } as unknown as IBMPowerVSCluster;
  const image = {} as IBMPowerVSImage;
  const machine = (
    role: string,
    status: object = {
      addresses: [
        { type: 'InternalDNS', address: 'name' },
        { type: 'InternalIP', address: '10.0.0.1' },
      ],
    },
  ) => ({ metadata: { name: `demo-x-${role}` }, status }) as IBMPowerVSMachine;

  test('a ready cluster is waited on for each load balancer that the strategy needs', () => {
    expect(() => infrastructureOf(input, internalOnly, image)).toThrow(
      /no ID and hostname for the load balancer demo-x-loadbalancer\./,
    );
    expect(infrastructureOf({ ...input, publish: 'Internal' }, internalOnly, image).apiHostname).toBe('h');
    expect(() => infrastructureOf({ ...input, publish: 'Internal' }, internalOnly)).toThrow(
      /rhcos-demo-x does not exist/,
    );
  });

  test('a wait names the conditions that are not True', () => {
    const conditions = [
      { type: 'VPCReady', status: 'True' },
      { type: 'TransitGatewayReady', status: 'False', message: 'quota' },
    ];
    expect(() => infrastructureOf(input, { status: { conditions } } as IBMPowerVSCluster)).toThrow(
      /not ready: TransitGatewayReady \(quota\)/,
    );
  });

  test('a failed image or a machine in ERROR is not waited on', () => {
    const blocked = expect.objectContaining({ facts: expect.objectContaining({ kind: 'blocked' }) });
    expect(() => infrastructureOf(input, undefined, { status: { imageState: 'failed' } } as IBMPowerVSImage)).toThrow(
      blocked,
    );
    expect(() => bootstrapOf(input, [machine('master-2', { instanceState: 'ERROR' })])).toThrow(blocked);
  });

  test('a bootstrap needs no workspace, and one that is being deleted is not added back', () => {
    const bootstrap = machine('bootstrap');
    const read = () => bootstrapOf({ ...input, controlPlaneReplicas: 1 }, [machine('master-0'), bootstrap]).address;
    expect(read()).toBe('10.0.0.1');
    bootstrap.metadata.deletionTimestamp = '2026-01-01T00:00:00Z';
    expect(read()).toBeUndefined();
  });
});

test.for([
  ['gone-us-south.lb.appdomain.cloud', true],
  ['next-us-south.lb.appdomain.cloud', false],
  ['far-eu-de.lb.appdomain.cloud', false],
  ['shop.example.org', false],
] as const)('once the load balancers are gone, a record to %s is ours: %s', ([target, ours]) => {
  const neighbour = {
    id: 'n',
    name: 'demo-y-loadbalancer',
    hostname: 'next-us-south.lb.appdomain.cloud',
    provisioning_status: 'active',
    pools: [],
  };
  expect(mayBeOurs({ id: 'r', name: 'api.demo.example.com', type: 'CNAME', target }, input, [neighbour])).toBe(ours);
});

test('a refused create is success only if a twin has just made the same thing', async () => {
  const race = (twinWins: boolean) => {
    let exists = false;
    const send = async () => {
      exists = twinWins;
      throw new IbmError(400, { kind: 'blocked', reason: 'RefusedByIBMCloud', message: 'taken' });
    };
    return converge({ input } as Work, async () => ({ writes: exists ? [] : [{ says: 'create it', send }] }));
  };
  expect(await race(true)).toEqual({ writes: [], left: [] });
  await expect(race(false)).rejects.toThrow('taken');
});
