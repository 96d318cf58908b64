import { z } from 'zod';
import type { Iam } from './iam.js';
import { allPages, startOf } from './paging.js';
import type { Service } from './service.js';

/** The services' IDs in IBM's catalog. */
export const resourceIds = {
  CIS: '75874a60-cb12-11e7-948e-37ac098eb1b9',
  DNSServices: 'b4ed8a30-936f-11e9-b289-1d079699cbe5',
  Power: 'abd259f0-9990-11e8-acc8-b9f54a8f1661',
};

const instance = z.object({
  guid: z.string(),
  crn: z.string(),
  name: z.string(),
  region_id: z.string(),
  resource_id: z.string(),
  resource_group_id: z.string(),
  state: z.string(),
});
const group = z.object({ id: z.string(), name: z.string(), default: z.boolean().optional() });

export type Instance = z.infer<typeof instance>;
export type ResourceGroup = z.infer<typeof group>;

/** The Resource Controller: an account's service instances and resource groups. */
export class ResourceClient {
  readonly #service: Service;
  readonly #iam: Iam;

  constructor(service: Service, iam: Iam) {
    this.#service = service;
    this.#iam = iam;
  }

  instance(guid: string): Promise<Instance> {
    return this.#service.get(instance, {
      action: `read the service instance ${guid}`,
      path: ['v2', 'resource_instances', guid],
    });
  }

  instances(filter: { resource_id: string; name?: string }): Promise<Instance[]> {
    return allPages(async (start) => {
      const call = {
        action: 'list the service instances',
        path: ['v2', 'resource_instances'],
        query: { ...filter, limit: '100', start },
      };
      const page = await this.#service.get(
        z.object({ resources: z.array(instance), next_url: z.string().nullish() }),
        call,
      );
      return { items: page.resources, next: startOf(page.next_url) };
    });
  }

  async groups(): Promise<ResourceGroup[]> {
    const call = {
      action: 'list the resource groups',
      path: ['v2', 'resource_groups'],
      query: { account_id: await this.#iam.accountId() },
    };
    return (await this.#service.get(z.object({ resources: z.array(group) }), call)).resources;
  }
}
