// A pool member has no name to mark it as ours, the installer's API server ends, and Temporal forgets. So the
// bootstrap's address is kept in IBM Cloud, in a named rule. The rule is outbound, and lets nobody in.
import type { Changes } from '../../api/powervs/index.js';
import { unlessGone, type Named, type Rule } from '../../clients/ibmcloud/index.js';
import { converge, type Work } from './converge.js';
import { configPort } from './members.js';
import { namesOf } from './names.js';
import { deletion, groupsToSearch } from './rules.js';

export async function noteBootstrap(work: Work, vpcId: string, address: string): Promise<Changes> {
  const { vpc } = work.cloud;
  const group = (await vpc.vpc(vpcId)).default_security_group;
  const name = namesOf(work.input).bootstrapRule;
  const rule = {
    name,
    direction: 'outbound',
    protocol: 'tcp',
    port_min: configPort,
    port_max: configPort,
    remote: { address },
  };
  return converge(work, async () => {
    const existing = await noteIn(work, group);
    if (existing?.remote?.address === address) return { writes: [] };
    const says = `add the rule ${name} to ${address} to the security group ${group.name}`;
    const creation = { says, send: () => vpc.createRule(group, rule) };
    return { writes: existing ? [deletion(work, group, existing), creation] : [creation] };
  });
}

export async function notedBootstrap(work: Work): Promise<string | undefined> {
  const notes = await Promise.all((await groupsToSearch(work)).map((group) => noteIn(work, group)));
  return notes.find(Boolean)?.remote?.address;
}

export async function forgetBootstrap(work: Work): Promise<Changes> {
  const groups = await groupsToSearch(work);
  return converge(work, async () => {
    const writes = groups.map(async (group) => {
      const rule = await noteIn(work, group);
      return rule ? [deletion(work, group, rule)] : [];
    });
    return { writes: (await Promise.all(writes)).flat() };
  });
}

async function noteIn({ cloud, input }: Work, group: Named): Promise<Rule | undefined> {
  return (await unlessGone(cloud.vpc.rules(group)))?.find(({ name }) => name === namesOf(input).bootstrapRule);
}
