import type { Changes } from '../../api/powervs/index.js';
import { blocked } from '../../api/problem.js';
import { unlessGone, type LoadBalancer } from '../../clients/ibmcloud/index.js';
import { convergeSlowly, together, type Plan, type Work } from './converge.js';
import { namesOf } from './names.js';

/** The masters fetch their configuration from the bootstrap machine on this port. */
export const configPort = 22623;
const POOL = `additional-pool-${configPort}`;

const isLost = ({ provisioning_status }: LoadBalancer): boolean =>
  ['failed', 'delete_pending'].includes(provisioning_status);
const stateOf = ({ name, provisioning_status }: LoadBalancer): string =>
  `The load balancer ${name} is ${provisioning_status}`;
const busyWith = (balancer: LoadBalancer): string | undefined =>
  balancer.provisioning_status === 'active' ? undefined : stateOf(balancer);

/** Done when the member is active. Its health depends on the machine's own boot, and is not waited for. */
export function addBootstrap(work: Work, balancerId: string, address: string): Promise<Changes> {
  const { vpc } = work.cloud;
  return convergeSlowly(work, async () => {
    const balancer = await vpc.loadBalancer(balancerId);
    const fix = 'Have the Cluster API provider make the load balancer anew, then run the command again.';
    if (isLost(balancer)) throw blocked('LoadBalancerFailed', stateOf(balancer), { fix });
    const pool = balancer.pools.find(({ name }) => name === POOL);
    if (!pool && busyWith(balancer)) return { writes: [], busy: busyWith(balancer) };
    if (!pool) {
      throw blocked('PoolNotFound', `The load balancer ${balancer.name} has no pool ${POOL}`, {
        fix: `Give it an additional listener on port ${configPort} in the IBMPowerVSCluster, then run the command again.`,
      });
    }
    const member = (await vpc.members(balancer, pool)).find(
      ({ port, target }) => port === configPort && target.address === address,
    );
    if (member) {
      const state = `The member ${address} of the pool ${POOL} is ${member.provisioning_status}`;
      if (member.provisioning_status === 'failed')
        throw blocked('MemberFailed', state, { fix: 'Delete it in IBM Cloud, then run the command again.' });
      return { writes: [], busy: member.provisioning_status === 'active' ? undefined : state };
    }
    const says = `add ${address}:${configPort} to the pool ${POOL} of ${balancer.name}`;
    return {
      writes: [{ says, send: () => vpc.createMember(balancer, pool, { address, port: configPort }) }],
      busy: busyWith(balancer),
    };
  });
}

/** Takes the address out of every pool of the cluster's load balancers. Without one, no member is guessed at. */
export async function removeBootstrap(work: Work, address: string | undefined): Promise<Changes> {
  const { publicBalancer, internalBalancer } = namesOf(work.input);
  const balancers = (await work.cloud.vpc.loadBalancers()).filter(
    ({ name }) => name === publicBalancer || name === internalBalancer,
  );
  if (address === undefined) {
    const left =
      balancers.length > 0
        ? ["the bootstrap's pool members, if any: its address is not known; give it with --bootstrap-address"]
        : [];
    return { writes: [], left };
  }
  const changes: Changes[] = [];
  for (const { id } of balancers) changes.push(await convergeSlowly(work, () => planRemoval(work, id, address)));
  return together(...changes);
}

async function planRemoval({ cloud: { vpc } }: Work, balancerId: string, address: string): Promise<Plan> {
  const balancer = await unlessGone(vpc.loadBalancer(balancerId));
  if (!balancer || balancer.provisioning_status === 'delete_pending') return { writes: [] };
  if (isLost(balancer))
    return { writes: [], left: [`the members of ${balancer.name}: it has failed, and takes no changes`] };
  const lists = balancer.pools.map(async (pool) => {
    const members = (await unlessGone(vpc.members(balancer, pool))) ?? [];
    return members.filter(({ target }) => target.address === address).map((member) => ({ pool, member }));
  });
  const found = (await Promise.all(lists)).flat();
  const writes = found
    .filter(({ member }) => member.provisioning_status !== 'delete_pending')
    .map(({ pool, member }) => ({
      says: `remove ${address}:${member.port} from the pool ${pool.name} of ${balancer.name}`,
      send: () => vpc.deleteMember(balancer, pool, member),
    }));
  const leaving = writes.length < found.length ? `${address} is leaving a pool of ${balancer.name}` : undefined;
  return { writes, busy: found.length > 0 ? (busyWith(balancer) ?? leaving) : undefined };
}
