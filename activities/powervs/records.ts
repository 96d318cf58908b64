import { vpcRegions } from '../../api/powervs/regions.js';
import type { Changes, DnsZone, Infrastructure, PowerVSCluster, ProvisionInput } from '../../api/powervs/index.js';
import { blocked } from '../../api/problem.js';
import { plainName, unlessGone, type Cname, type DnsRecord, type LoadBalancer } from '../../clients/ibmcloud/index.js';
import { converge, type Work, type Write } from './converge.js';
import { dnsOf, vpcRegionFor } from './lookup.js';
import { namesOf } from './names.js';

function recordNames({ clusterName, baseDomain }: PowerVSCluster): [api: string, internal: string] {
  return [`api.${clusterName}.${baseDomain}`, `api-int.${clusterName}.${baseDomain}`];
}

const describe = ({ type, target }: DnsRecord): string => `${type} ${target}`.trim();

/** Both names are checked before either is written. */
export function ensureRecords(
  work: Work<ProvisionInput>,
  zone: DnsZone,
  infrastructure: Infrastructure,
): Promise<Changes> {
  const dns = dnsOf(work.cloud, zone);
  const [api, internal] = recordNames(work.input);

  async function writesFor(wanted: Cname): Promise<Write[]> {
    const { name, target } = wanted;
    const existing = await dns.records(zone, name);
    const cname = existing.find(({ type }) => type === 'CNAME');
    if (cname?.target === target) return [];
    if (existing.length > 0 && !work.input.replaceRecords) {
      throw blocked(
        'RecordConflict',
        `The DNS record ${name} is ${existing.map(describe).join(', ')}, but this cluster needs CNAME ${target}`,
        {
          fix: 'If nothing uses it any more, delete it or run again with --replace-records. Otherwise give the cluster another name.',
        },
      );
    }
    if (cname)
      return [
        {
          says: `change the record ${name} from ${cname.target} to ${target}`,
          send: () => dns.updateCname(zone, cname.id, wanted),
        },
      ];
    return [
      ...existing.map((record) => ({
        says: `delete the record ${name} ${describe(record)}`,
        send: () => dns.deleteRecord(zone, record),
      })),
      { says: `create the record ${name} CNAME ${target}`, send: () => dns.createCname(zone, wanted) },
    ];
  }

  const wanted = [
    { name: api, target: plainName(infrastructure.apiHostname) },
    { name: internal, target: plainName(infrastructure.internal.hostname) },
  ];
  return converge(work, async () => ({ writes: (await Promise.all(wanted.map(writesFor))).flat() }));
}

export function removeRecords(work: Work, zone: DnsZone): Promise<Changes> {
  const dns = dnsOf(work.cloud, zone);
  return converge(work, async () => {
    const lists = await Promise.all(
      recordNames(work.input).map(async (name) => (await unlessGone(dns.records(zone, name))) ?? []),
    );
    const records = lists.flat();
    const balancers = records.length > 0 ? await work.cloud.vpc.loadBalancers() : [];
    const ours = records.filter((record) => mayBeOurs(record, work.input, balancers));
    return {
      writes: ours.map((record) => ({
        says: `delete the record ${record.name} ${describe(record)}`,
        send: () => dns.deleteRecord(zone, record),
      })),
      left: records
        .filter((record) => !ours.includes(record))
        .map((record) => `the record ${record.name} ${describe(record)}: it does not point at this cluster`),
    };
  });
}

/** The cluster's load balancers may be gone already. Then a record is ours if it points at one that could have been. */
export function mayBeOurs(
  { name, type, target }: DnsRecord,
  input: PowerVSCluster,
  balancers: LoadBalancer[],
): boolean {
  if (type !== 'CNAME') return false;
  const { publicBalancer, internalBalancer } = namesOf(input);
  const owner = balancers.find(({ hostname }) => hostname && plainName(hostname) === target);
  if (owner) return owner.name === publicBalancer || owner.name === internalBalancer;

  const expected = input.publish === 'External' && name === recordNames(input)[0] ? publicBalancer : internalBalancer;
  if (balancers.some((balancer) => balancer.name === expected && balancer.hostname)) return false;
  const region = vpcRegions.find((each) => target.endsWith(`${each}.lb.appdomain.cloud`));
  return region ? region === vpcRegionFor(input) : target.endsWith('.lb.appdomain.cloud');
}
