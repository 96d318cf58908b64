// The simulated account, in the services' own wire formats. Tests read and change it directly.

export const ACCOUNT_ID = '0123456789abcdef0123456789abcdef';

export interface Rule {
  id: string;
  name: string;
  direction: string;
  protocol: string;
  port_min?: number;
  port_max?: number;
  type?: number;
  code?: number;
  remote: { cidr_block?: string; address?: string; id?: string };
  local: { cidr_block?: string; address?: string };
}

export interface Vpc {
  id: string;
  name: string;
  crn: string;
  default_security_group: { id: string; name: string };
  /** Of the default security group. */
  rules: Rule[];
}

export interface Member {
  id: string;
  port: number;
  target: { address?: string; id?: string };
  health: string;
  provisioning_status: string;
}

export interface LoadBalancer {
  id: string;
  name: string;
  hostname: string;
  is_public: boolean;
  provisioning_status: string;
  pools: { id: string; name: string; members: Member[] }[];
  /** When the change under way ends, in milliseconds since 1970. */
  busyUntil?: number;
}

export interface Instance {
  guid: string;
  crn: string;
  name: string;
  region_id: string;
  resource_id: string;
  resource_group_id: string;
  state: string;
}

export interface DnsRecord {
  id: string;
  name: string;
  type: string;
  content: string;
  ttl: number;
}

/** A zone of CIS or of DNS Services, by its instance. */
export interface Zone {
  id: string;
  name: string;
  instance: Instance;
  state: string;
  records: DnsRecord[];
  networks: { id: string; type: 'vpc'; state: string; permitted_network: { vpc_crn: string } }[];
}

export interface Account {
  groups: { id: string; name: string; default: boolean }[];
  instances: Instance[];
  zones: Zone[];
  vpcs: Vpc[];
  loadBalancers: LoadBalancer[];
  keys: { name: string; sshKey: string; creationDate: string }[];
}

export function emptyAccount(): Account {
  const groups = [
    { id: 'group-default', name: 'default', default: true },
    { id: 'group-openshift', name: 'openshift', default: false },
  ];
  return { groups, instances: [], zones: [], vpcs: [], loadBalancers: [], keys: [] };
}

let made = 0;

/** Real IDs are random. These hold the thing's name, so that the request log can be read and a fault aimed. */
export function newId(name: string): string {
  return `r${++made}-${name}`;
}

export function keepBusy(balancer: LoadBalancer, forMs: number): void {
  balancer.provisioning_status = 'update_pending';
  balancer.busyUntil = Date.now() + forMs;
}

/** Ends the load balancers' changes whose time is up. */
export function settle({ loadBalancers }: Account): void {
  for (const balancer of loadBalancers) {
    if (balancer.busyUntil === undefined || balancer.busyUntil > Date.now()) continue;
    delete balancer.busyUntil;
    balancer.provisioning_status = 'active';
    for (const pool of balancer.pools) {
      pool.members = pool.members.filter((member) => member.provisioning_status !== 'delete_pending');
      for (const member of pool.members) member.provisioning_status = 'active';
    }
  }
}
