import { z } from 'zod';
import {
  found,
  pageFrom,
  Refusal,
  remove,
  valid,
  withId,
  type Call,
  type Route,
  type SimulatedService,
} from './routes.js';
import { keepBusy, newId, type LoadBalancer, type Vpc } from './state.js';

const port = z.number().int().min(1).max(65_535);
const common = {
  direction: z.enum(['inbound', 'outbound']),
  name: z
    .string()
    .regex(/^[a-z][-a-z0-9]{0,62}$/)
    .optional(),
  remote: z.union([z.strictObject({ cidr_block: z.cidrv4() }), z.strictObject({ address: z.ipv4() })]).optional(),
};
const newRule = z.union([
  z.strictObject({ ...common, protocol: z.enum(['tcp', 'udp']), port_min: port, port_max: port }),
  z.strictObject({ ...common, protocol: z.enum(['tcp', 'udp', 'icmp']) }),
]);
const newMember = z.strictObject({ port, target: z.strictObject({ address: z.ipv4() }) });

const showVpc = (vpc: Vpc): object => ({ ...vpc, rules: undefined, status: 'available' });
const showBalancer = (balancer: LoadBalancer): object => ({
  ...balancer,
  busyUntil: undefined,
  pools: balancer.pools.map(({ id, name }) => ({ id, name })),
});

const rulesOf = ({ account, params }: Call): Vpc['rules'] =>
  found(account.vpcs.find((vpc) => vpc.default_security_group.id === params.group)).rules;
const balancerOf = ({ account, params }: Call): LoadBalancer =>
  withId(account.loadBalancers, params.balancer, 'load_balancer_not_found');
const poolOf = (call: Call): LoadBalancer['pools'][number] =>
  withId(balancerOf(call).pools, call.params.pool, 'pool_not_found');

function idleBalancerOf(call: Call): LoadBalancer {
  const balancer = balancerOf(call);
  if (balancer.provisioning_status === 'active') return balancer;
  throw new Refusal(409, 'load_balancer_update_conflict', `The load balancer is ${balancer.provisioning_status}.`);
}

function list(collection: string, all: (call: Call) => object[]): Route {
  return {
    on: `GET /v1/${collection}`,
    query: ['limit', 'start'],
    answer(call) {
      const things = all(call);
      const { items, next } = pageFrom(things, call.query);
      // No client may follow a link to its host.
      const href = `https://links.invalid/v1/${collection}?limit=2`;
      return {
        [collection]: items,
        limit: 2,
        total_count: things.length,
        first: { href },
        next: next && { href: `${href}&start=${next}` },
      };
    },
  };
}

const members = '/v1/load_balancers/:balancer/pools/:pool/members';

export const vpcService: SimulatedService = {
  prefix: '/vpc',
  query: ['version', 'generation'],
  errorBody: ({ code, message }) => ({ errors: [{ code, message }], trace: 'simulated' }),
  check({ query: { version, generation } }) {
    if (!version) throw new Refusal(400, 'missing_version', 'The version parameter is required.');
    if (generation !== '2')
      throw new Refusal(400, 'missing_generation_parameter', 'The generation parameter must be 2.');
    if (version !== '2026-03-24')
      throw new Refusal(400, 'invalid_version_range', 'Only version 2026-03-24 is simulated.');
  },
  routes: [
    list('vpcs', ({ account }) => account.vpcs.map(showVpc)),
    { on: 'GET /v1/vpcs/:id', answer: ({ account, params }) => showVpc(withId(account.vpcs, params.id)) },
    { on: 'GET /v1/security_groups/:group/rules', answer: (call) => ({ rules: rulesOf(call) }) },
    {
      on: 'POST /v1/security_groups/:group/rules',
      status: 201,
      answer(call) {
        const rules = rulesOf(call);
        // An equal rule is accepted again and again. Only a name is unique.
        const { name = newId('rule'), ...given } = valid(newRule, call.body);
        if (rules.some((rule) => rule.name === name))
          throw new Refusal(409, 'validation_unique_failed', 'The name is taken.');
        if (rules.length >= 250)
          throw new Refusal(400, 'security_group_rules_per_sg_exceeded', 'A group may have 250 rules.');
        const rule = {
          id: newId(name),
          name,
          remote: { cidr_block: '0.0.0.0/0' },
          local: { cidr_block: '0.0.0.0/0' },
          ...given,
        };
        rules.push(rule);
        return rule;
      },
    },
    {
      on: 'DELETE /v1/security_groups/:group/rules/:id',
      status: 204,
      answer: (call) => remove(rulesOf(call), withId(rulesOf(call), call.params.id)),
    },
    list('load_balancers', ({ account }) => account.loadBalancers.map(showBalancer)),
    { on: 'GET /v1/load_balancers/:balancer', answer: (call) => showBalancer(balancerOf(call)) },
    { on: `GET ${members}`, answer: (call) => ({ members: poolOf(call).members }) },
    {
      on: `POST ${members}`,
      status: 201,
      answer(call) {
        const given = valid(newMember, call.body);
        const balancer = idleBalancerOf(call);
        const pool = poolOf(call);
        if (
          pool.members.some((member) => member.port === given.port && member.target.address === given.target.address)
        ) {
          throw new Refusal(400, 'member_duplicate_address_and_port', 'The pool has that member.');
        }
        if (pool.members.length >= 50) throw new Refusal(400, 'member_over_quota', 'A pool may have 50 members.');
        const member = { id: newId('member'), ...given, health: 'unknown', provisioning_status: 'create_pending' };
        pool.members.push(member);
        keepBusy(balancer, call.busyMs);
        return member;
      },
    },
    {
      on: `DELETE ${members}/:id`,
      status: 204,
      answer(call) {
        const member = withId(poolOf(call).members, call.params.id, 'member_not_found');
        keepBusy(idleBalancerOf(call), call.busyMs);
        member.provisioning_status = 'delete_pending';
      },
    },
  ],
};
