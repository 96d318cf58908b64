/** Whether etcd can bear a change to one of its members. Pure. */
export interface EtcdMember {
  /** 64 bits, so never a number. */
  id: string;
  /** Empty until it has started. */
  name: string;
  peerUrl: string;
  isLearner: boolean;
  /** It was seen to answer, with a leader and without an alarm. */
  isHealthy: boolean;
}

export type MemberChange = 'add' | 'stop' | 'remove';

/** Says so, if it has. */
export function lostQuorum(members: EtcdMember[]): string | undefined {
  const voters = members.filter(({ isLearner }) => !isLearner);
  const healthy = voters.filter(({ isHealthy }) => isHealthy).length;
  return healthy > voters.length / 2
    ? undefined
    : `etcd has no quorum: ${healthy} of its ${voters.length} voters are healthy`;
}

/** Why the member at that URL may not be added, stopped or removed now. Undefined if it may. */
export function obstacleTo(change: MemberChange, peerUrl: string, members: EtcdMember[]): string | undefined {
  const target = members.find((member) => member.peerUrl === peerUrl);
  const voters = members.filter(({ isLearner }) => !isLearner);
  const others = voters.filter((member) => member !== target);
  const healthy = (list: EtcdMember[]): number => list.filter(({ isHealthy }) => isHealthy).length;
  const unhealthy = others
    .filter(({ isHealthy }) => !isHealthy)
    .map(nameOf)
    .join(', ');
  const isMajority = (count: number, of: EtcdMember[]): boolean => count > of.length / 2;

  if (lostQuorum(members)) return lostQuorum(members);
  // The quorum does not rest on a learner or a dead member, and taking those out is the way to mend etcd.
  if (change !== 'add' && (!target || target.isLearner || !target.isHealthy)) return undefined;
  const learner = members.find((member) => member.isLearner && member !== target);
  if (learner) return `the member ${nameOf(learner)} has not finished joining`;
  if (change === 'add') return unhealthy ? `etcd takes no new member while ${unhealthy} is not healthy` : undefined;
  if (others.length === 0) return change === 'remove' ? 'it is the last member of etcd' : undefined;
  if (isMajority(healthy(others), change === 'remove' ? others : voters)) return undefined;
  return `etcd would lose its quorum${unhealthy ? `, since ${unhealthy} is not healthy` : ` with one of ${voters.length} voters away`}`;
}

function nameOf({ name, peerUrl }: EtcdMember): string {
  return name || peerUrl;
}
