import type { Changes, DnsZone } from '../../api/powervs/index.js';
import { waiting } from '../../api/problem.js';
import { unlessGone } from '../../clients/ibmcloud/index.js';
import { converge, type Work } from './converge.js';
import { vpcAmong } from './lookup.js';
import { namesOf } from './names.js';

const isLeaving = ({ state }: { state: string }): boolean => state.toUpperCase() === 'REMOVAL_IN_PROGRESS';

/** A private zone's records resolve only in the VPCs that it permits. */
export async function permitNetwork(work: Work, zone: DnsZone, vpcId: string): Promise<Changes> {
  const { cloud, input } = work;
  const vpc = await cloud.vpc.vpc(vpcId);
  return converge(work, async () => {
    const networks = (await cloud.dnsServices.permittedNetworks(zone)).filter(
      (each) => each.permitted_network.vpc_crn === vpc.crn,
    );
    if (networks.some((network) => !isLeaving(network))) return { writes: [] };
    if (networks.length > 0 && !input.dryRun) {
      throw waiting(
        'NetworkBeingRemoved',
        `The VPC ${vpc.name} is still being removed from the zone ${input.baseDomain}; it is added again after that`,
      );
    }
    return {
      writes: [
        {
          says: `permit the VPC ${vpc.name} in the zone ${input.baseDomain}`,
          send: () => cloud.dnsServices.permitNetwork(zone, vpc.crn),
        },
      ],
    };
  });
}

export async function removeNetwork(work: Work, zone: DnsZone): Promise<Changes> {
  const { cloud, input } = work;
  const vpc = vpcAmong(await cloud.vpc.vpcs(), input);
  if (!vpc)
    return {
      writes: [],
      left: [`the permitted network, if any: there is no VPC ${namesOf(input).vpc} to match it with`],
    };
  return converge(work, async () => {
    const networks = (await unlessGone(cloud.dnsServices.permittedNetworks(zone))) ?? [];
    const writes = networks
      .filter((network) => network.permitted_network.vpc_crn === vpc.crn && !isLeaving(network))
      .map((network) => ({
        says: `remove the VPC ${vpc.name} from the zone ${input.baseDomain}`,
        send: () => cloud.dnsServices.removeNetwork(zone, network),
      }));
    return { writes };
  });
}
