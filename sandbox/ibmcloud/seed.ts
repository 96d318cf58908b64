// Puts into the simulated account what a user and the Cluster API provider would have made before slipway runs.
import { randomUUID } from 'node:crypto';
import { ACCOUNT_ID, newId, type Account, type Instance, type LoadBalancer, type Vpc, type Zone } from './state.js';

const catalog = {
  'internet-svcs': '75874a60-cb12-11e7-948e-37ac098eb1b9',
  'dns-svcs': 'b4ed8a30-936f-11e9-b289-1d079699cbe5',
  'power-iaas': 'abd259f0-9990-11e8-acc8-b9f54a8f1661',
};

function added<T>(things: T[], thing: T): T {
  things.push(thing);
  return thing;
}

export function addInstance(
  account: Account,
  service: keyof typeof catalog,
  name: string,
  location = 'global',
): Instance {
  const guid = randomUUID();
  const crn = `crn:v1:bluemix:public:${service}:${location}:a/${ACCOUNT_ID}:${guid}::`;
  return added(account.instances, {
    guid,
    crn,
    name,
    region_id: location,
    resource_id: catalog[service],
    resource_group_id: 'group-default',
    state: 'active',
  });
}

export function addZone(account: Account, instance: Instance, name: string): Zone {
  const state = instance.resource_id === catalog['dns-svcs'] ? 'PENDING_NETWORK_ADD' : 'active';
  return added(account.zones, { id: `${name}:${randomUUID()}`, name, instance, state, records: [], networks: [] });
}

function addVpc(account: Account, name: string): Vpc {
  const id = newId(name);
  const group = { id: newId(`${name}-default`), name: `${name}-default` };
  const anywhere = { cidr_block: '0.0.0.0/0' };
  const rules = [
    {
      id: newId('rule'),
      name: 'out',
      direction: 'outbound',
      protocol: 'icmp_tcp_udp',
      remote: anywhere,
      local: anywhere,
    },
    {
      id: newId('rule'),
      name: 'in',
      direction: 'inbound',
      protocol: 'icmp_tcp_udp',
      remote: { id: group.id },
      local: anywhere,
    },
  ];
  return added(account.vpcs, {
    id,
    name,
    crn: `crn:v1:bluemix:public:is:us-south:a/${ACCOUNT_ID}::vpc:${id}`,
    default_security_group: group,
    rules,
  });
}

function addBalancer(account: Account, name: string, extraPort: number, masters: string[]): LoadBalancer {
  const pool = (poolName: string, port: number): LoadBalancer['pools'][number] => ({
    id: newId(poolName),
    name: poolName,
    members: masters.map((address) => ({
      id: newId('member'),
      port,
      target: { address },
      health: 'ok',
      provisioning_status: 'active',
    })),
  });
  return added(account.loadBalancers, {
    id: newId(name),
    name,
    hostname: `${randomUUID().slice(0, 8)}-us-south.lb.appdomain.cloud`,
    is_public: !name.endsWith('-int'),
    provisioning_status: 'active',
    pools: [pool(`${name}-pool-6443`, 6443), pool(`additional-pool-${extraPort}`, extraPort)],
  });
}

export interface ClusterSeed {
  infraID: string;
  baseDomain: string;
  publish?: 'External' | 'Internal';
  vpcName?: string;
}

export interface SeededCluster {
  infraID: string;
  zone: Zone;
  vpc: Vpc;
  publicBalancer: LoadBalancer;
  internalBalancer: LoadBalancer;
  workspace: Instance;
  masterAddresses: string[];
  bootstrapAddress: string;
}

/** A cluster in dal10 with three masters. A zone or VPC of the same name is shared with the cluster that has it. */
export function seedCluster(
  account: Account,
  { infraID, baseDomain, publish = 'External', vpcName = `vpc-${infraID}` }: ClusterSeed,
): SeededCluster {
  const service = publish === 'External' ? 'internet-svcs' : 'dns-svcs';
  const instance = account.instances.find(({ name }) => name === service) ?? addInstance(account, service, service);
  const masterAddresses = ['192.168.0.11', '192.168.0.12', '192.168.0.13'];
  return {
    infraID,
    zone:
      account.zones.find((zone) => zone.instance === instance && zone.name === baseDomain) ??
      addZone(account, instance, baseDomain),
    vpc: account.vpcs.find(({ name }) => name === vpcName) ?? addVpc(account, vpcName),
    publicBalancer: addBalancer(account, `${infraID}-loadbalancer`, 22, masterAddresses),
    internalBalancer: addBalancer(account, `${infraID}-loadbalancer-int`, 22_623, masterAddresses),
    workspace: addInstance(account, 'power-iaas', `${infraID}-power-iaas`, 'dal10'),
    masterAddresses,
    bootstrapAddress: '192.168.0.10',
  };
}
