/** A Site's etcd, asked through SSH on the hosts of its members. */
import { z } from 'zod';
import { fault, isProblem, waiting, type Problem } from '../../api/problem.js';
import type { SiteMachine } from '../../api/site/machine.js';
import { idOf, type NamespacedRef } from '../../api/targets.js';
import { askLoopback } from '../../clients/ssh/https.js';
import { hostOf } from '../site/machine/state.js';
import { listMembers, visit, type Reach } from './hosts.js';
import { loginTo } from './keys.js';
import type { EtcdMember } from './quorum.js';
import { ETCD_PORT, peerUrlOf } from './settings.js';

const memberList = z.object({
  members: z.array(
    z.object({
      ID: z.string(),
      name: z.string().default(''),
      peerURLs: z.array(z.string()),
      isLearner: z.boolean().default(false),
    }),
  ),
});
const memberStatus = z.object({ leader: z.string().optional() });

type Ask = (path: string, body?: object) => Promise<{ status: number; text: string }>;

export interface Etcd {
  members: EtcdMember[];
  /** The peer URLs of the Site's machines. */
  known: string[];
  /** If this member is the leader, makes another one that. */
  relieve(member: EtcdMember): Promise<void>;
  /** Through another member. */
  remove(member: EtcdMember): Promise<void>;
}

export function noQuorum(site: NamespacedRef, message: string): Problem {
  const id = idOf('site', site);
  return waiting('NoQuorum', message, {
    fix: `Bring a majority of the control-plane hosts back. If they are lost, \`slipway backup ${id} FILE\` saves what a survivor has, and \`slipway restore\` starts from that or an earlier backup.`,
  });
}

/** A member whose host cannot be reached counts as not healthy. */
export async function readEtcd(reach: Reach, site: NamespacedRef): Promise<Etcd> {
  const tls = await loginTo(reach.kube, site, 'etcd');
  const byUrl = new Map((await listMembers(reach.kube, site)).map((machine) => [peerUrlOf(hostOf(machine)), machine]));
  const at = <T>(machine: SiteMachine, work: (ask: Ask) => Promise<T>): Promise<T> =>
    visit(reach, machine, (session) =>
      work((path, body) => askLoopback(session, { port: ETCD_PORT, path, tls, body })),
    );

  const silences: string[] = [];
  const looks = await Promise.all(
    [...byUrl].map(([url, machine]) =>
      at(machine, async (ask) => {
        const [list, health] = [await ask('/v3/cluster/member/list', {}), await ask('/health')];
        // A learner refuses the list, and yet calls itself healthy.
        return list.status === 200
          ? [{ url, isHealthy: health.status === 200, ...memberList.parse(JSON.parse(list.text)) }]
          : [];
      }).catch((error: unknown) => {
        if (!isProblem(error) || error.facts.reason === 'ForwardingRefused') throw error;
        silences.push(error.facts.message);
        return [];
      }),
    ),
  );
  const answers = looks.flat();
  const best = answers.find(({ isHealthy }) => isHealthy) ?? answers[0];
  if (!best) throw noQuorum(site, `etcd has no quorum: no member answers. ${silences.toSorted()[0] ?? ''}`.trim());
  const members = best.members.map(({ ID: id, name, peerURLs: [peerUrl = ''], isLearner }) => {
    const isHealthy = answers.some((answer) => answer.url === peerUrl && answer.isHealthy);
    return { id, name, peerUrl, isLearner, isHealthy };
  });
  const heirOf = (member: EtcdMember): EtcdMember | undefined =>
    members.find((other) => other !== member && other.isHealthy);

  async function relieve(member: EtcdMember): Promise<void> {
    const [machine, heir] = [byUrl.get(member.peerUrl), heirOf(member)];
    if (!machine || !heir || !member.isHealthy) return;
    await at(machine, async (ask) => {
      const { leader } = memberStatus.parse(JSON.parse((await ask('/v3/maintenance/status', {})).text));
      if (leader === member.id) await ask('/v3/maintenance/transfer-leadership', { targetID: heir.id });
    });
  }

  async function remove(member: EtcdMember): Promise<void> {
    const staying = byUrl.get(heirOf(member)?.peerUrl ?? '');
    if (!staying) throw noQuorum(site, 'No other member of etcd is healthy');
    await relieve(member);
    const { status, text } = await at(staying, (ask) => ask('/v3/cluster/member/remove', { ID: member.id }));
    if (status === 200 || status === 404) return;
    throw fault('MemberStays', `etcd does not remove ${member.name || member.peerUrl}: ${text.slice(0, 200)}`);
  }
  return { members, known: [...byUrl.keys()], relieve, remove };
}
