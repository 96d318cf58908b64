/** What the steps on a host share: the ways onto the host, and into its cluster. */
import type { SeenHost } from '../../api/node/index.js';
import { fault } from '../../api/problem.js';
import { Kube } from '../../clients/kubernetes/index.js';
import type { Session } from '../../clients/ssh/session.js';
import { withHost, type Ssh } from './connect.js';
import type { HostAccess, HostDescription } from './description.js';
import type { Downloader } from './downloader.js';
import type { Supplies } from './plan/settings.js';
import type { Installation } from './programs.js';
import { claimedByAnother, readFacts, type HostFacts } from './record.js';
import type { NodeSource, TargetCluster } from './source.js';

export interface Step {
  source: NodeSource;
  downloader: Downloader;
  ssh: Ssh;
  host: SeenHost;
  signal: AbortSignal;
  note(this: void, text: string): void;
}

export function connect<T>(step: Step, { login }: HostAccess, work: (session: Session) => Promise<T>): Promise<T> {
  const { source, host, ssh, signal } = step;
  return withHost(
    { ssh, login, signal, trust: (key, where) => source.record(host, { type: 'hostKey', key, where }, signal) },
    work,
  );
}

export function installing<T>(
  step: Step,
  work: (installation: Installation, description: HostDescription) => Promise<T>,
): Promise<T> {
  return onClaimedHost(step, (session, description, facts) => {
    const deliver: Installation['deliver'] = (download, to) =>
      step.downloader.deliver(session, download, to, step.signal, step.note);
    let supplied: Promise<Supplies> | undefined;
    const supplies = (): Promise<Supplies> =>
      (supplied ??= description.supplies?.() ?? Promise.resolve({ files: [], secrets: new Map() }));
    return work({ session, spec: description.spec, facts, deliver, supplies }, description);
  });
}

export async function onClaimedHost<T>(
  step: Step,
  work: (session: Session, description: HostDescription, facts: HostFacts) => Promise<T>,
): Promise<T> {
  const description = await step.source.describe(step.host, step.signal);
  return connect(step, description, async (session) => {
    const facts = await readFacts(session);
    if (!facts.claim && description.adopted && facts.hasKubeletConf) return work(session, description, facts);
    if (!facts.claim) throw fault('Superseded', `${session.where} has come back blank, so the work begins again`);
    if (facts.claim.id !== description.owner.id) throw claimedByAnother(session.where, facts);
    return work(session, description, facts);
  });
}

export async function inCluster<T>(step: Step, work: (kube: Kube, cluster: TargetCluster) => Promise<T>): Promise<T> {
  const cluster = await step.source.cluster(step.host, step.signal);
  const kube = Kube.of(cluster.context);
  try {
    return await work(kube.within(step.signal), cluster);
  } finally {
    await kube.close();
  }
}
