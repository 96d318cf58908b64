/** A Site's etcd, asked through SSH on the hosts of its members. */
import { z } from 'zod';
import { fault, isProblem, waiting } from '../../api/problem.js';
import { isMember } from '../../api/site/index.js';
import type { SiteMachine } from '../../api/site/machine.js';
import { issue } from '../../clients/certificates.js';
import { askLoopback } from '../../clients/ssh/https.js';
import { accessTo } from '../site/machine/access.js';
import type { HostStep } from '../site/machine/checks.js';
import { listMachines } from '../site/machine/record.js';
import { hostOf, siteOf } from '../site/machine/state.js';
import { readKeyPair } from './keys.js';
import type { EtcdMember } from './quorum.js';
import { peerUrlOf } from './settings.js';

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
  /** Through another member, which is first made the leader if this one is. */
  remove(member: EtcdMember): Promise<void>;
}

/** A member whose host cannot be reached counts as not healthy. */
export async function readEtcd(step: HostStep, own: SiteMachine): Promise<Etcd> {
  const { kube, ssh, signal } = step;
  const authority = await readKeyPair(kube, siteOf(own), 'etcd');
  const tls = {
    host: '127.0.0.1',
    ca: authority.cert,
    ...(await issue(authority, { name: 'slipway', lifeMs: 3_600_000 })),
  };
  const machines = (await listMachines(kube, siteOf(own))).filter(
    ({ spec, status }) => isMember(spec.machine) && status?.host,
  );
  const byUrl = new Map(machines.map((machine) => [peerUrlOf(hostOf(machine)), machine]));
  const at = async <T>(machine: SiteMachine, work: (ask: Ask) => Promise<T>): Promise<T> => {
    const { login } = await accessTo(kube, machine);
    return ssh.withSession({ ...login, timeoutMs: 10_000 }, signal, (session) =>
      work((path, body) => askLoopback(session, { port: 2379, path, tls, body })),
    );
  };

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
        if (!isProblem(error)) throw error;
        silences.push(error.facts.message);
        return [];
      }),
    ),
  );
  const answers = looks.flat();
  const best = answers.find(({ isHealthy }) => isHealthy) ?? answers[0];
  if (!best) {
    throw waiting('NoQuorum', `No member of etcd answers. ${silences.toSorted()[0] ?? ''}`.trim(), {
      fix: 'Bring the control-plane hosts back: slipway never starts a second cluster in their place.',
    });
  }
  const members = best.members.map(({ ID: id, name, peerURLs: [peerUrl = ''], isLearner }) => {
    const isHealthy = answers.some((answer) => answer.url === peerUrl && answer.isHealthy);
    return { id, name, peerUrl, isLearner, isHealthy };
  });

  async function remove(member: EtcdMember): Promise<void> {
    const heir = members.find((other) => other !== member && other.isHealthy);
    const [leaving, staying] = [member, heir].map((each) => byUrl.get(each?.peerUrl ?? ''));
    if (!heir || !staying) throw fault('NoQuorum', 'No other member of etcd is healthy');
    if (leaving && member.isHealthy) {
      await at(leaving, async (ask) => {
        const { leader } = memberStatus.parse(JSON.parse((await ask('/v3/maintenance/status', {})).text));
        if (leader === member.id) await ask('/v3/maintenance/transfer-leadership', { targetID: heir.id });
      });
    }
    const { status, text } = await at(staying, (ask) => ask('/v3/cluster/member/remove', { ID: member.id }));
    if (status !== 200 && status !== 404)
      throw fault(
        'MemberStays',
        `etcd does not remove the member ${member.name || member.peerUrl}: ${text.slice(0, 200)}`,
      );
  }
  return { members, known: [...byUrl.keys()], remove };
}
