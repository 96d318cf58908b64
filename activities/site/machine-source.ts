/** The node lifecycle's source for a Site's machines. */
import { keyOf, secrets } from '../../api/kubernetes.js';
import { nodeAddresses, type HostSpec } from '../../api/node/host.js';
import { nodes, type KubeNode } from '../../api/node/objects.js';
import type { SeenHost } from '../../api/node/index.js';
import { dated, outcomeOf, type NewOutcome } from '../../api/outcome.js';
import { fault, waiting } from '../../api/problem.js';
import type { Machine } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { SshAddress, SshLogin } from '../../clients/ssh/connect.js';
import { loginFromSecret, parseHostSpec, type HostAccess } from '../host/description.js';
import { criSocketOf } from '../host/plan/containerd.js';
import type { HostEvent, NodeSource } from '../host/source.js';
import { accessOf, withTenant } from '../tenant/access.js';
import { asPart, describeCluster } from './control-plane.js';
import { drain } from './drain.js';
import { changeRecord, inputsOfOrder, readRecord, type Facts, type MachineRecord, type Order } from './records.js';

export function sshAddressOf({ ssh }: Machine): SshAddress {
  return { host: ssh.address, port: ssh.port ?? 22 };
}

export function hostSpecOf(
  site: NamespacedRef,
  { machine, hosts, kubernetesVersion }: Pick<Order, 'machine' | 'hosts' | 'kubernetesVersion'>,
): HostSpec {
  const { name, ssh, internalAddress } = machine;
  return parseHostSpec(
    { ...hosts, name, address: ssh.address, internalAddress, kubernetesVersion, clusterName: site.name },
    `The machine ${name}`,
  );
}

/** The Secret's `knownHosts` and the key on record are both trusted: the latter was the first seen, or was approved. */
export async function loginOf(
  kube: Kube,
  namespace: string,
  machine: Machine,
  recordedKey: string | undefined,
): Promise<SshLogin> {
  const ref = { namespace, name: machine.ssh.secret };
  const secret = await kube.get(secrets, ref);
  if (!secret)
    throw waiting('SecretMissing', `The Secret ${keyOf(ref)} does not exist`, {
      fix: 'Create it, with the key privateKey or password.',
    });
  const address = sshAddressOf(machine);
  const login = loginFromSecret(secret, address);
  return {
    ...address,
    ...login,
    user: machine.ssh.user ?? 'root',
    hostKeys: [...login.hostKeys, ...(recordedKey ? [recordedKey] : [])],
  };
}

/** `isPaused` answers from memory, so that a step costs the same however large the Site is. */
export function siteMachineSource(management: Kube, isPaused: (site: NamespacedRef) => boolean): NodeSource {
  async function open(
    host: SeenHost,
    signal: AbortSignal,
  ): Promise<MachineRecord & { kube: Kube; site: NamespacedRef }> {
    const kube = management.within(signal);
    const part = asPart(host.target);
    return { ...current(await readRecord(kube, part), host), kube, site: part.site };
  }

  async function accessTo({
    kube,
    site,
    order: { machine },
    facts,
  }: Awaited<ReturnType<typeof open>>): Promise<HostAccess> {
    // By name and not by uid, so that a Site that is made anew, or restored from a backup, finds its hosts its own.
    const owner = {
      id: hashOf([site.namespace, site.name, machine.name], 32),
      name: `machine ${machine.name} of Site ${keyOf(site)}`,
    };
    return { owner, login: await loginOf(kube, site.namespace, machine, facts.hostKey) };
  }

  async function withOwnNode(
    host: SeenHost,
    signal: AbortSignal,
    work: (cluster: Kube, node: KubeNode) => Promise<unknown>,
  ): Promise<void> {
    const { kube, site, order, facts } = await open(host, signal);
    if (!facts.claimed) return;
    await withTenant(await describeCluster(kube, site, order.controlPlane), signal, async (cluster) => {
      const node = await cluster.get(nodes, { name: order.machine.name });
      // If the join never ended, a Node of this name may be another machine's.
      const own = nodeAddresses(hostSpecOf(site, order));
      if (node && (facts.joined || node.status?.addresses?.some(({ address }) => own.includes(address))))
        await work(cluster, node);
    });
  }

  return {
    async read(target, signal) {
      const part = asPart(target);
      const record = await readRecord(management.within(signal), part);
      if (!record || record.facts.released) return undefined;
      return { target, goal: record.order.goal, inputs: inputsOfOrder(record.order), paused: isPaused(part.site) };
    },

    async describe(host, signal) {
      const opened = await open(host, signal);
      return { ...(await accessTo(opened)), spec: hostSpecOf(opened.site, opened.order) };
    },

    async access(host, signal) {
      const opened = await open(host, signal);
      if (opened.order.abandon || !opened.facts.claimed) return undefined;
      await withOwnNode(host, signal, (cluster, node) => drain(cluster, node, signal));
      return {
        ...(await accessTo(opened)),
        criSocket: criSocketOf(hostSpecOf(opened.site, opened.order)),
        adopted: false,
      };
    },

    async cluster(host, signal) {
      const { kube, site, order } = await open(host, signal);
      const { context } = accessOf(await describeCluster(kube, site, order.controlPlane));
      const { name, boot } = order.machine;
      // The Site watches its Nodes' health itself, since their network plugin may still be on its way.
      return { context, nodeName: name, waitUntilHealthy: false, runsFromMemory: boot !== undefined };
    },

    async record(host, event, signal) {
      if (event.type === 'released')
        await withOwnNode(host, signal, (cluster, { metadata }) =>
          cluster.delete(nodes, metadata, { uid: metadata.uid }),
        );
      await changeRecord(management.within(signal), asPart(host.target), (record) => ({
        facts: factsAfter(event, current(record, host)),
      }));
    },
  };
}

function current(record: MachineRecord | undefined, { inputs }: SeenHost): MachineRecord {
  if (!record || inputsOfOrder(record.order) !== inputs)
    throw fault('Superseded', 'The Site has given the machine another order');
  return record;
}

export function factsAfter(event: HostEvent, { order, facts }: MachineRecord): Facts {
  const inputs = inputsOfOrder(order);
  const now = (outcome: Omit<NewOutcome, 'inputs'>): Facts => ({
    ...facts,
    outcome: dated({ ...outcome, inputs }, facts.outcome),
  });
  switch (event.type) {
    case 'hostKey':
      return { ...facts, hostKey: event.key };
    case 'claiming':
      return { ...facts, claimed: true };
    case 'progress': {
      const cameUpBlank = facts.joined ? !event.finished.includes('join') : facts.bootImage === undefined;
      const working = now({ state: 'Working', reason: 'Provisioning', message: 'It is being provisioned' });
      return cameUpBlank ? { ...working, joined: false, bootImage: order.machine.boot?.image } : working;
    }
    case 'joined':
    case 'registered':
      return { ...facts, joined: true };
    case 'ready':
      return { ...now({ state: 'Ready', reason: 'Joined', message: 'It has joined' }), joined: true };
    case 'cleaning':
      // A drain that waits begins again and again, and its reason should stand meanwhile.
      return facts.outcome?.inputs === inputs
        ? facts
        : now({ state: 'Working', reason: 'Cleaning', message: 'It is being drained and cleaned' });
    case 'released':
      return { ...facts, released: true };
    case 'problem':
      return now(outcomeOf(event.problem, inputs));
  }
}
