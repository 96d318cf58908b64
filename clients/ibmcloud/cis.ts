import { z } from 'zod';
import { plainName, type Cname, type DnsClient, type DnsRecord, type Zone, type ZoneRef } from './dns.js';
import { allPages } from './paging.js';
import type { Call, Service } from './service.js';

const zone = z.object({ id: z.string(), name: z.string(), status: z.string() });
const record = z.object({ id: z.string(), name: z.string(), type: z.string(), content: z.string().default('') });

/** Cloud Internet Services: public DNS. */
export class CisClient implements DnsClient {
  readonly #service: Service;

  constructor(service: Service) {
    this.#service = service;
  }

  async zones(instanceCRN: string): Promise<Zone[]> {
    const zones = await this.#list(zone, {
      action: `list the zones of ${instanceCRN}`,
      path: ['v1', instanceCRN, 'zones'],
    });
    return zones.map(({ id, name, status }) => ({
      id,
      name: plainName(name),
      state: status,
      usable: status === 'active',
    }));
  }

  async records(at: ZoneRef, name: string): Promise<DnsRecord[]> {
    const records = await this.#list(record, {
      action: `look up the record ${name}`,
      path: recordsPath(at),
      query: { name },
    });
    return records
      .filter((each) => plainName(each.name) === name)
      .map(({ id, type, content }) => ({ id, name, type, target: plainName(content) }));
  }

  createCname(at: ZoneRef, cname: Cname): Promise<void> {
    return this.#service.post({
      action: `create the record ${cname.name}`,
      path: recordsPath(at),
      body: bodyOf(cname),
    });
  }

  updateCname(at: ZoneRef, id: string, cname: Cname): Promise<void> {
    return this.#service.put({
      action: `change the record ${cname.name}`,
      path: [...recordsPath(at), id],
      body: bodyOf(cname),
    });
  }

  deleteRecord(at: ZoneRef, { id, name }: DnsRecord): Promise<void> {
    return this.#service.delete({ action: `delete the record ${name}`, path: [...recordsPath(at), id] });
  }

  #list<T>(item: z.ZodType<T>, call: Call): Promise<T[]> {
    const schema = z.object({ result: z.array(item), result_info: z.object({ total_count: z.number() }) });
    return allPages(async (page = '1', held) => {
      const { result, result_info } = await this.#service.get(schema, {
        ...call,
        query: { ...call.query, page, per_page: '50' },
      });
      const more = result.length > 0 && held + result.length < result_info.total_count;
      return { items: result, next: more ? String(Number(page) + 1) : undefined };
    });
  }
}

function recordsPath({ instanceCRN, id }: ZoneRef): string[] {
  return ['v1', instanceCRN, 'zones', id, 'dns_records'];
}

function bodyOf({ name, target }: Cname): object {
  return { type: 'CNAME', name, content: target };
}
