import { z } from 'zod';
import { allPages, startOf } from './paging.js';
import type { Service } from './service.js';

/** The API version whose wire format this client reads. */
export const vpcQuery = { version: '2026-03-24', generation: '2' };

const named = z.object({ id: z.string(), name: z.string() });
const next = z.object({ href: z.string() }).nullish();
const vpc = named.extend({ crn: z.string(), default_security_group: named });
const loadBalancer = named.extend({
  hostname: z.string().optional(),
  provisioning_status: z.string(),
  pools: z.array(named).default([]),
});
const peer = z.object({ cidr_block: z.string().optional(), address: z.string().optional(), id: z.string().optional() });
const rule = z.object({
  id: z.string(),
  name: z.string().optional(),
  direction: z.string(),
  protocol: z.string(),
  port_min: z.number().optional(),
  port_max: z.number().optional(),
  type: z.number().optional(),
  code: z.number().optional(),
  remote: peer.optional(),
  local: peer.optional(),
});
const member = z.object({
  id: z.string(),
  port: z.number(),
  target: z.object({ address: z.string().optional() }),
  provisioning_status: z.string(),
});

export type Vpc = z.infer<typeof vpc>;
export type LoadBalancer = z.infer<typeof loadBalancer>;
export type Rule = z.infer<typeof rule>;
export type Member = z.infer<typeof member>;
export type Named = z.infer<typeof named>;

export class VpcClient {
  readonly #service: Service;

  constructor(service: Service) {
    this.#service = service;
  }

  vpc(id: string): Promise<Vpc> {
    return this.#service.get(vpc, { action: `read the VPC ${id}`, path: ['vpcs', id] });
  }

  vpcs(): Promise<Vpc[]> {
    return allPages(async (start) => {
      const call = { action: 'list the VPCs', path: ['vpcs'], query: { limit: '100', start } };
      const page = await this.#service.get(z.object({ vpcs: z.array(vpc), next }), call);
      return { items: page.vpcs, next: startOf(page.next?.href) };
    });
  }

  async rules(group: Named): Promise<Rule[]> {
    const call = {
      action: `list the rules of the security group ${group.name}`,
      path: ['security_groups', group.id, 'rules'],
    };
    return (await this.#service.get(z.object({ rules: z.array(rule) }), call)).rules;
  }

  createRule(group: Named, body: Omit<Rule, 'id'>): Promise<void> {
    const action = `add the rule ${body.name} to the security group ${group.name}`;
    return this.#service.post({ action, path: ['security_groups', group.id, 'rules'], body });
  }

  deleteRule(group: Named, { id, name }: Rule): Promise<void> {
    return this.#service.delete({
      action: `delete the rule ${name}`,
      path: ['security_groups', group.id, 'rules', id],
    });
  }

  loadBalancer(id: string): Promise<LoadBalancer> {
    return this.#service.get(loadBalancer, { action: `read the load balancer ${id}`, path: ['load_balancers', id] });
  }

  loadBalancers(): Promise<LoadBalancer[]> {
    return allPages(async (start) => {
      const call = { action: 'list the load balancers', path: ['load_balancers'], query: { limit: '100', start } };
      const page = await this.#service.get(z.object({ load_balancers: z.array(loadBalancer), next }), call);
      return { items: page.load_balancers, next: startOf(page.next?.href) };
    });
  }

  async members(balancer: Named, pool: Named): Promise<Member[]> {
    const call = { action: `list the members of the pool ${pool.name}`, path: membersPath(balancer, pool) };
    return (await this.#service.get(z.object({ members: z.array(member) }), call)).members;
  }

  createMember(balancer: Named, pool: Named, { address, port }: { address: string; port: number }): Promise<void> {
    const action = `add ${address} to the pool ${pool.name} of ${balancer.name}`;
    return this.#service.post({ action, path: membersPath(balancer, pool), body: { port, target: { address } } });
  }

  deleteMember(balancer: Named, pool: Named, { id, target }: Member): Promise<void> {
    const action = `remove ${target.address} from the pool ${pool.name} of ${balancer.name}`;
    return this.#service.delete({ action, path: [...membersPath(balancer, pool), id] });
  }
}

function membersPath(balancer: Named, pool: Named): string[] {
  return ['load_balancers', balancer.id, 'pools', pool.id, 'members'];
}
