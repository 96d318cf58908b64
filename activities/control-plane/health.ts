/** What is seen running on a member's own host. Its pods would look well even if the host were gone. */
import { z } from 'zod';
import { timestamp } from '../../api/kubernetes.js';
import type { NodeHealth } from '../../api/node/index.js';
import { isProblem, waiting } from '../../api/problem.js';
import type { MemberStatus } from '../../api/site/machine.js';
import { askLoopback } from '../../clients/ssh/https.js';
import type { Session } from '../../clients/ssh/session.js';
import { bareVersion } from '../host/kube-node.js';
import type { HostStep } from '../site/machine/checks.js';
import { changeStatus, currentMachine, requireBegun } from '../site/machine/record.js';
import { ending, siteOf } from '../site/machine/state.js';
import { hasExpired } from './guards.js';
import { listMembers, onHost, patiently, type OnHost } from './hosts.js';
import { loginTo } from './keys.js';
import { restartOlderThanKubelet } from './programs.js';
import { API_PORT, configurationOf, ETCD_PORT } from './settings.js';
import { switchVirtualIP } from './virtual-ip.js';

const expiration = z.object({
  certificates: z.array(z.object({ expirationDate: z.string().nullish(), missing: z.boolean().optional() })),
});

/** Until all four programs answer. It then notes their version, and the dates of their certificates. */
export function awaitMember(step: HostStep): Promise<void> {
  const { kube, seen } = step;
  return onHost(step, async (host) => {
    const { machine, session } = host;
    const [from, to] = [machine.status?.kubernetesVersion, machine.spec.kubernetesVersion];
    if (seen.operation === 'Upgrade' && from?.split('.')[1] !== to.split('.')[1]) {
      requireBegun(machine, ['Upgrade'], ['Returning']);
      await restartOlderThanKubelet(session);
    }
    // There is no quorum to wait for until the others have been renewed too.
    const others = (await listMembers(kube, siteOf(machine))).filter(
      ({ metadata }) => metadata.uid !== machine.metadata.uid,
    );
    const isEarly = seen.operation === 'Renew' && others.some(hasExpired);
    const version = isEarly ? machine.status?.member?.version : await awaitPrograms(host);
    await switchVirtualIP(session, 'enable');
    const dates = await readDates(session);
    await changeStatus(kube, seen, ({ status: { member } = {} }) => ({
      member: { ...member, version, ...(dates.certificatesExpire !== member?.certificatesExpire && dates) },
    }));
  });
}

/** Returns the API server's version. */
async function awaitPrograms({ step, machine, session }: OnHost): Promise<string> {
  const [etcd, tls] = [
    await loginTo(step.kube, siteOf(machine), 'etcd'),
    await loginTo(step.kube, siteOf(machine), 'ca'),
  ];
  // The last two sign their own certificates, and are sent nothing.
  const checks = [
    ['etcd', { port: ETCD_PORT, path: '/v3/cluster/member/list', body: { linearizable: true }, tls: etcd }],
    ['kube-apiserver', { port: API_PORT, path: '/readyz', tls }],
    ['kube-controller-manager', { port: 10257, path: '/healthz', tls: { rejectUnauthorized: false } }],
    ['kube-scheduler', { port: 10259, path: '/healthz', tls: { rejectUnauthorized: false } }],
  ] as const;
  const notReady = (lack: string): Error =>
    waiting('MemberNotReady', `${lack} on ${session.where}`, {
      fix: 'If this lasts, see its log under /var/log/pods on the host.',
    });
  return patiently(step, async () => {
    for (const [program, request] of checks) {
      const answer = await askLoopback(session, request).catch((error: unknown) => {
        if (!isProblem(error, 'NoAnswer')) throw error;
      });
      if (answer?.status !== 200) throw notReady(`${program} is not ready`);
    }
    const { text } = await askLoopback(session, { port: API_PORT, path: '/version', tls });
    const version = bareVersion(z.object({ gitVersion: z.string() }).parse(JSON.parse(text)).gitVersion);
    // kubeadm skips a manifest that is in place, though the old server may still be running.
    if (step.seen.operation === 'Configure' && version !== bareVersion(machine.spec.kubernetesVersion))
      throw notReady(`kube-apiserver v${version} is still running`);
    return `v${version}`;
  });
}

/** They are renewed when two thirds of what is left now have passed. */
async function readDates(session: Session): Promise<MemberStatus> {
  const text = await session.run('read the certificates', 'kubeadm certs check-expiration -o json');
  const { certificates } = expiration.parse(JSON.parse(text.slice(text.indexOf('{'))));
  const first = Math.min(
    ...certificates.flatMap((each) => (each.missing ? [] : Date.parse(each.expirationDate ?? ''))),
  );
  const renewal = Date.now() + Math.max(((first - Date.now()) * 2) / 3, 60_000);
  return { certificatesExpire: timestamp(new Date(first)), certificatesRenew: timestamp(new Date(renewal)) };
}

/** Ends an operation that has left the Node alone. */
export async function returnMember({ kube, seen }: HostStep): Promise<NodeHealth> {
  requireBegun(await currentMachine(kube, seen), ['Configure', 'Renew'], ['Upgrading', 'Renewing']);
  const machine = await changeStatus(kube, seen, (live) => ({
    ...ending('Running', 'Its control plane has been restarted', live),
    member: {
      ...live.status?.member,
      ...(seen.operation === 'Configure' && { configuration: configurationOf(live.spec) }),
    },
  }));
  const healthy = !(await listMembers(kube, siteOf(machine))).some(hasExpired);
  return { name: machine.spec.machine.name, healthy, kubeletVersion: machine.status?.kubernetesVersion ?? '' };
}
