import { z } from 'zod';
import {
  found,
  PAGE_SIZE,
  Refusal,
  remove,
  valid,
  withId,
  within,
  type Call,
  type SimulatedService,
} from './routes.js';
import { newId, type DnsRecord, type Zone } from './state.js';

const name = z.string().min(1);

function zonesOf({ account, params }: Call, service: 'internet-svcs' | 'dns-svcs'): Zone[] {
  const key = service === 'dns-svcs' ? 'guid' : 'crn';
  const instance = found(
    account.instances.find((each) => each[key] === params.instance && each.crn.includes(`:${service}:`)),
  );
  return account.zones.filter((zone) => zone.instance === instance);
}

/** Stores a CNAME, in place of `old` if there is one. A name may be relative to the zone, and is kept in full. */
function store(
  zone: Zone,
  given: Pick<DnsRecord, 'name' | 'content' | 'ttl'>,
  taken: Refusal,
  old?: DnsRecord,
): DnsRecord {
  const full = (given.name.endsWith(`.${zone.name}`) ? given.name : `${given.name}.${zone.name}`).toLowerCase();
  if (zone.records.some((record) => record !== old && record.name === full)) throw taken;
  const record = {
    id: old?.id ?? `CNAME:${newId(full)}`,
    type: 'CNAME',
    name: full,
    content: given.content,
    ttl: given.ttl,
  };
  if (old) remove(zone.records, old);
  zone.records.push(record);
  return record;
}

function matching({ records }: Zone, query: Call['query']): DnsRecord[] {
  return records.filter(
    (record) => (query.name ?? record.name) === record.name && (query.type ?? record.type) === record.type,
  );
}

const publicZone = (call: Call): Zone => withId(zonesOf(call, 'internet-svcs'), call.params.zone);
const envelope = (result: unknown): object => ({ success: true, errors: [], messages: [], result });
const publicRecord = z.strictObject({ type: z.literal('CNAME'), name, content: name, ttl: z.number().default(1) });
const publicTaken = (): Refusal => new Refusal(400, 81_053, 'A record with that host already exists.');

function publicPage(things: object[], query: Call['query'], most: number): object {
  within(query.per_page, 5, most);
  const page = within(query.page, 1, Infinity);
  const items = things.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  return {
    ...envelope(items),
    result_info: { page, per_page: PAGE_SIZE, count: items.length, total_count: things.length },
  };
}

const publicRecords = '/v1/:instance/zones/:zone/dns_records';

export const cisService: SimulatedService = {
  prefix: '/cis',
  errorBody: ({ code, message }) => ({
    success: false,
    errors: [{ code: Number(code) || 1000, message }],
    messages: [],
    result: null,
  }),
  routes: [
    {
      on: 'GET /v1/:instance/zones',
      query: ['page', 'per_page'],
      answer: (call) =>
        publicPage(
          zonesOf(call, 'internet-svcs').map((zone) => ({ id: zone.id, name: zone.name, status: zone.state })),
          call.query,
          50,
        ),
    },
    {
      on: `GET ${publicRecords}`,
      query: ['page', 'per_page', 'name', 'type'],
      answer: (call) => publicPage(matching(publicZone(call), call.query), call.query, 1000),
    },
    {
      on: `POST ${publicRecords}`,
      answer: (call) => envelope(store(publicZone(call), valid(publicRecord, call.body), publicTaken())),
    },
    {
      on: `PUT ${publicRecords}/:id`,
      answer(call) {
        const zone = publicZone(call);
        return envelope(
          store(zone, valid(publicRecord, call.body), publicTaken(), withId(zone.records, call.params.id)),
        );
      },
    },
    {
      on: `DELETE ${publicRecords}/:id`,
      answer(call) {
        const { records } = publicZone(call);
        remove(records, withId(records, call.params.id));
        return envelope({ id: call.params.id });
      },
    },
  ],
};

const privateZone = (call: Call): Zone => withId(zonesOf(call, 'dns-svcs'), call.params.zone);
const changedRecord = z.strictObject({
  name,
  rdata: z.strictObject({ cname: name }),
  ttl: z.literal([60, 120, 300, 600, 900, 1800, 3600, 7200, 18_000, 43_200]).default(900),
});
const privateRecord = changedRecord.extend({ type: z.literal('CNAME') });
const newNetwork = z.strictObject({ type: z.literal('vpc'), permitted_network: z.strictObject({ vpc_crn: name }) });
const show = ({ content, ...record }: DnsRecord): object => ({
  ...record,
  rdata: record.type === 'CNAME' ? { cname: content } : { ip: content },
});

function storePrivate(zone: Zone, given: z.infer<typeof changedRecord>, old?: DnsRecord): object {
  return show(
    store(
      zone,
      { ...given, content: given.rdata.cname },
      new Refusal(409, 'resource_record_conflict', 'The name is taken.'),
      old,
    ),
  );
}

function privatePage(collection: string, things: object[], query: Call['query']): object {
  within(query.limit, 1, 1000);
  const offset = within(query.offset, 0, Infinity);
  const items = things.slice(offset, offset + PAGE_SIZE);
  const next =
    offset + PAGE_SIZE < things.length ? { href: `https://links.invalid/?offset=${offset + PAGE_SIZE}` } : undefined;
  return { [collection]: items, offset, limit: PAGE_SIZE, count: items.length, total_count: things.length, next };
}

const zones = '/v1/instances/:instance/dnszones';

export const dnsServicesService: SimulatedService = {
  prefix: '/dns',
  errorBody: ({ code, message }) => ({ code, message, trace: 'simulated' }),
  routes: [
    {
      on: `GET ${zones}`,
      query: ['offset', 'limit'],
      answer: (call) =>
        privatePage(
          'dnszones',
          zonesOf(call, 'dns-svcs').map((zone) => ({ id: zone.id, name: zone.name, state: zone.state })),
          call.query,
        ),
    },
    {
      on: `GET ${zones}/:zone/resource_records`,
      query: ['offset', 'limit', 'name', 'type'],
      answer: (call) => privatePage('resource_records', matching(privateZone(call), call.query).map(show), call.query),
    },
    {
      on: `POST ${zones}/:zone/resource_records`,
      answer: (call) => storePrivate(privateZone(call), valid(privateRecord, call.body)),
    },
    {
      on: `PUT ${zones}/:zone/resource_records/:id`,
      answer: (call) =>
        storePrivate(
          privateZone(call),
          valid(changedRecord, call.body),
          withId(privateZone(call).records, call.params.id),
        ),
    },
    {
      on: `DELETE ${zones}/:zone/resource_records/:id`,
      status: 204,
      answer: (call) => remove(privateZone(call).records, withId(privateZone(call).records, call.params.id)),
    },
    {
      on: `GET ${zones}/:zone/permitted_networks`,
      answer: (call) => ({ permitted_networks: privateZone(call).networks }),
    },
    {
      on: `POST ${zones}/:zone/permitted_networks`,
      answer(call) {
        const zone = privateZone(call);
        const given = valid(newNetwork, call.body);
        const vpc = found(call.account.vpcs.find(({ crn }) => crn === given.permitted_network.vpc_crn));
        if (zone.networks.some((each) => each.permitted_network.vpc_crn === vpc.crn))
          throw new Refusal(409, 'network_conflict', 'The VPC is permitted already.');
        if (zone.networks.length >= 10) throw new Refusal(400, 'quota_exceeded', 'A zone may permit 10 networks.');
        const network = { id: newId(vpc.name), state: 'ACTIVE', ...given };
        zone.networks.push(network);
        zone.state = 'ACTIVE';
        return network;
      },
    },
    {
      on: `DELETE ${zones}/:zone/permitted_networks/:id`,
      status: 202,
      answer(call) {
        const zone = privateZone(call);
        const network = withId(zone.networks, call.params.id);
        remove(zone.networks, network);
        if (zone.networks.length === 0) zone.state = 'PENDING_NETWORK_ADD';
        return { ...network, state: 'REMOVAL_IN_PROGRESS' };
      },
    },
  ],
};
