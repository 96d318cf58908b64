// Finds a cluster's things in IBM Cloud. `find…` gives undefined for what is not there; `require…` fails.
import { vpcRegionOf } from '../../api/powervs/regions.js';
import type { DnsZone, Infrastructure, PowerVSCluster, WorkspaceRef } from '../../api/powervs/index.js';
import { blocked, isProblem, waiting } from '../../api/problem.js';
import {
  resourceIds,
  unlessGone,
  type DnsClient,
  type IbmCloud,
  type Instance,
  type Vpc,
} from '../../clients/ibmcloud/index.js';
import type { Work } from './converge.js';
import { namesOf } from './names.js';

export function vpcRegionFor({ region, vpcRegion }: PowerVSCluster): string {
  return vpcRegion ?? vpcRegionOf(region) ?? region;
}

export function dnsOf(cloud: IbmCloud, { service }: Pick<DnsZone, 'service'>): DnsClient {
  return service === 'CIS' ? cloud.cis : cloud.dnsServices;
}

export async function requireZone(work: Work): Promise<DnsZone> {
  const zones = await zonesOfDomain(work);
  const usable = zones.find((zone) => zone.usable);
  if (usable) return usable.ref;
  const { baseDomain, publish, dnsInstanceCRN } = work.input;
  const where = dnsInstanceCRN ?? `any ${publish === 'External' ? 'CIS' : 'DNS Services'} instance of the account`;
  const states = zones.map(({ state }) => state).join(', ');
  throw blocked(
    'ZoneNotFound',
    states ? `The DNS zone ${baseDomain} is ${states}, not active` : `There is no DNS zone ${baseDomain} in ${where}`,
    {
      fix: `Create or activate the zone, or correct baseDomain or publish (now ${publish}).`,
    },
  );
}

/** A zone that is no longer usable may still hold the records. */
export async function findZone(work: Work): Promise<DnsZone | undefined> {
  const zones = await zonesOfDomain(work);
  return (zones.find((zone) => zone.usable) ?? zones[0])?.ref;
}

async function zonesOfDomain({ cloud, input }: Work): Promise<{ ref: DnsZone; usable: boolean; state: string }[]> {
  const service = input.publish === 'External' ? 'CIS' : 'DNSServices';
  const instances = input.dnsInstanceCRN
    ? [{ crn: input.dnsInstanceCRN }]
    : await cloud.resources.instances({ resource_id: resourceIds[service] });
  const lists = instances.map(async ({ crn }) => {
    const zones = (await unlessGone(dnsOf(cloud, { service }).zones(crn))) ?? [];
    return zones
      .filter(({ name }) => name === input.baseDomain)
      .map(({ id, usable, state }) => ({ ref: { service, instanceCRN: crn, id } as const, usable, state }));
  });
  return (await Promise.all(lists)).flat();
}

export function vpcAmong(vpcs: Vpc[], input: PowerVSCluster): Vpc | undefined {
  const wanted = namesOf(input).vpc;
  return vpcs.find(({ id, name }) => id === wanted || name === wanted);
}

/** The VPC and the load balancers by name, for when Kubernetes is gone. */
export async function requireInfrastructure({ cloud, input }: Work): Promise<Infrastructure> {
  const names = namesOf(input);
  const [vpcs, balancers] = await Promise.all([cloud.vpc.vpcs(), cloud.vpc.loadBalancers()]);
  const absent = (what: string): never => {
    throw blocked('InfrastructureNotFound', `There is no ${what} in the VPC region ${vpcRegionFor(input)}`, {
      fix: 'Check region, vpcRegion and vpcName. If the install never made it, there is nothing to repair: install again.',
    });
  };
  const balancer = (name: string): Infrastructure['internal'] => {
    const [found = absent(`load balancer ${name}`), twin] = balancers.filter(
      (each) => each.name === name && each.provisioning_status !== 'delete_pending',
    );
    if (twin)
      throw blocked('AmbiguousName', `The load balancers ${found.id} and ${twin.id} are both named ${name}`, {
        fix: 'Delete or rename the one that the cluster does not use.',
      });
    if (!found.hostname)
      throw waiting('InfrastructureNotReady', `The load balancer ${name} has no hostname yet`, {
        fix: 'Look at it in the IBM Cloud console.',
      });
    return { id: found.id, hostname: found.hostname };
  };
  const vpcId = vpcAmong(vpcs, input)?.id ?? absent(`VPC ${names.vpc}`);
  const internal = balancer(names.internalBalancer);
  return {
    vpcId,
    internal,
    apiHostname: (input.publish === 'External' ? balancer(names.publicBalancer) : internal).hostname,
  };
}

/** By ID if there is one, else by name in the resource group. `named` is what the bootstrap machine says. */
export async function requireWorkspace(work: Work, named: WorkspaceRef = {}): Promise<Instance> {
  const { cloud, input } = work;
  const id = named.id ?? (named.name ? undefined : input.serviceInstanceGUID);
  const workspace = id
    ? await unlessGone(cloud.resources.instance(id))
    : await workspaceByName(work, named.name ?? namesOf(input).workspace);
  if (workspace?.resource_id !== resourceIds.Power || ['removed', 'pending_reclamation'].includes(workspace.state)) {
    throw blocked('WorkspaceNotFound', `There is no PowerVS workspace with the ID ${id}, or it was deleted`, {
      fix: "Correct serviceInstanceGUID, or the bootstrap machine's spec.serviceInstance.",
    });
  }
  if (workspace.region_id !== input.zone) {
    throw blocked(
      'WrongZone',
      `The workspace ${workspace.name} is in the zone ${workspace.region_id}, not in ${input.zone}`,
      {
        fix: 'Correct the zone, or name another workspace with serviceInstanceGUID.',
      },
    );
  }
  return workspace;
}

export async function findWorkspace(work: Work): Promise<Instance | undefined> {
  try {
    return await requireWorkspace(work);
  } catch (error) {
    if (isProblem(error, 'WorkspaceNotFound')) return undefined;
    throw error;
  }
}

async function workspaceByName({ cloud, input }: Work, name: string): Promise<Instance> {
  const [groups, instances] = await Promise.all([
    cloud.resources.groups(),
    cloud.resources.instances({ resource_id: resourceIds.Power, name }),
  ]);
  const { resourceGroup, zone } = input;
  // The installer reads "Default" as the account's default group, whatever that is called.
  const group =
    groups.find((each) => resourceGroup === 'Default' && each.default) ??
    groups.find((each) => each.name === resourceGroup || each.id === resourceGroup);
  if (!group) {
    throw blocked(
      'WorkspaceNotFound',
      `The account has no resource group ${resourceGroup}, where the workspace ${name} should be`,
      {
        fix: `Set powervsResourceGroup to one of ${groups.map((each) => each.name).join(', ')}.`,
      },
    );
  }
  const inGroup = instances.filter((each) => each.name === name && each.resource_group_id === group.id);
  const inZone = inGroup.filter((each) => each.region_id === zone);
  const [only, another] = inZone.length > 0 ? inZone : inGroup;
  if (only && !another) return only;
  const fix = 'Correct powervsResourceGroup, or name the workspace by its ID with serviceInstanceGUID.';
  if (!only)
    throw blocked('WorkspaceNotFound', `There is no PowerVS workspace ${name} in the resource group ${resourceGroup}`, {
      fix,
    });
  const found = inGroup.map(({ guid, region_id }) => `${guid} in ${region_id}`).join(', ');
  throw blocked('AmbiguousName', `Several PowerVS workspaces are named ${name}: ${found}`, { fix });
}
