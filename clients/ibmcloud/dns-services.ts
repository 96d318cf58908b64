import { z } from 'zod';
import { plainName, type Cname, type DnsClient, type DnsRecord, type Zone, type ZoneRef } from './dns.js';
import { allPages } from './paging.js';
import type { Call, Service } from './service.js';

const TTL_SECONDS = 120;

const zone = z.object({ id: z.string(), name: z.string(), state: z.string() });
const record = z.object({
  id: z.string(),
  name: z.string(),
  type: z.string(),
  rdata: z.object({ cname: z.string().optional(), ip: z.string().optional() }).default({}),
});
const network = z.object({
  id: z.string(),
  state: z.string(),
  permitted_network: z.object({ vpc_crn: z.string().optional() }),
});

export type PermittedNetwork = z.infer<typeof network>;

/** DNS Services: private DNS, seen only from the VPCs that a zone permits. */
export class DnsServicesClient implements DnsClient {
  readonly #service: Service;

  constructor(service: Service) {
    this.#service = service;
  }

  async zones(instanceCRN: string): Promise<Zone[]> {
    const zones = await this.#list('dnszones', zone, {
      action: `list the zones of ${instanceCRN}`,
      path: zonesPath(instanceCRN),
    });
    // A zone is pending until its first permitted network, which we add.
    return zones.map(({ id, name, state }) => ({
      id,
      name: plainName(name),
      state,
      usable: /^(active|pending_network_add)$/i.test(state),
    }));
  }

  async records(at: ZoneRef, name: string): Promise<DnsRecord[]> {
    const call = { action: `look up the record ${name}`, path: pathIn(at, 'resource_records'), query: { name } };
    return (await this.#list('resource_records', record, call))
      .filter((each) => plainName(each.name) === name)
      .map(({ id, type, rdata }) => ({ id, name, type, target: plainName(rdata.cname ?? rdata.ip ?? '') }));
  }

  createCname(at: ZoneRef, { name, target }: Cname): Promise<void> {
    const body = { type: 'CNAME', name, rdata: { cname: target }, ttl: TTL_SECONDS };
    return this.#service.post({ action: `create the record ${name}`, path: pathIn(at, 'resource_records'), body });
  }

  updateCname(at: ZoneRef, id: string, { name, target }: Cname): Promise<void> {
    const body = { name, rdata: { cname: target }, ttl: TTL_SECONDS };
    return this.#service.put({ action: `change the record ${name}`, path: pathIn(at, 'resource_records', id), body });
  }

  deleteRecord(at: ZoneRef, { id, name }: DnsRecord): Promise<void> {
    return this.#service.delete({ action: `delete the record ${name}`, path: pathIn(at, 'resource_records', id) });
  }

  async permittedNetworks(at: ZoneRef): Promise<PermittedNetwork[]> {
    const call = { action: `list the permitted networks of the zone ${at.id}`, path: pathIn(at, 'permitted_networks') };
    return (await this.#service.get(z.object({ permitted_networks: z.array(network) }), call)).permitted_networks;
  }

  permitNetwork(at: ZoneRef, vpcCRN: string): Promise<void> {
    const body = { type: 'vpc', permitted_network: { vpc_crn: vpcCRN } };
    return this.#service.post({
      action: `permit the VPC in the zone ${at.id}`,
      path: pathIn(at, 'permitted_networks'),
      body,
    });
  }

  removeNetwork(at: ZoneRef, { id }: PermittedNetwork): Promise<void> {
    return this.#service.delete({
      action: `remove the VPC from the zone ${at.id}`,
      path: pathIn(at, 'permitted_networks', id),
    });
  }

  #list<T>(collection: string, item: z.ZodType<T>, call: Call): Promise<T[]> {
    const schema = z
      .looseObject({ total_count: z.number() })
      .transform((page) => ({ items: page[collection], total: page.total_count }))
      .pipe(z.object({ items: z.array(item), total: z.number() }));
    return allPages(async (offset = '0', held) => {
      const { items, total } = await this.#service.get(schema, {
        ...call,
        query: { ...call.query, offset, limit: '200' },
      });
      const more = items.length > 0 && held + items.length < total;
      return { items, next: more ? String(held + items.length) : undefined };
    });
  }
}

function zonesPath(instanceCRN: string): string[] {
  const guid = instanceCRN.split(':')[7] ?? instanceCRN;
  return ['instances', guid, 'dnszones'];
}

function pathIn({ instanceCRN, id }: ZoneRef, ...rest: string[]): string[] {
  return [...zonesPath(instanceCRN), id, ...rest];
}
