/** The first release kept each machine in a ConfigMap. Each becomes a SiteMachine of the same name, and then goes. */
import { z } from 'zod';
import { configMaps, keyOf, refOf, type ConfigMap } from '../../api/kubernetes.js';
import { outcomeSchema } from '../../api/outcome.js';
import { sites, type Machine, type Site } from '../../api/site/index.js';
import {
  machineAnnotations,
  siteMachines,
  type MachineRequest,
  type Operation,
  type SiteMachine,
  type SiteMachineSpec,
  type SiteMachineStatus,
} from '../../api/site/machine.js';
import type { SitePart } from '../../api/targets.js';
import { hashOf } from '../../clients/hash.js';
import { hasStatus, type Kube } from '../../clients/kubernetes/index.js';
import { revisionOfHosts, withoutLogins } from './hosts.js';
import { namingTheCrd, putMachine } from './machine/record.js';
import { telling, whereIs } from './machine/state.js';
import { isTearingDown } from './object.js';
import { refOfPart } from './names.js';

const flag = z.boolean().optional();
const text = z.string().optional();
const recordSchema = z.object({
  order: z.looseObject({
    goal: z.enum(['provision', 'clean']),
    machine: z.looseObject({ name: z.string(), ssh: z.looseObject({ address: z.string(), secret: z.string() }) }),
    hosts: z.looseObject({}).optional(),
    kubernetesVersion: z.string(),
    controlPlane: z.looseObject({}),
    abandon: flag,
    replacing: flag,
    attempt: z.string(),
    givenAt: z.string(),
  }),
  facts: z.object({
    outcome: outcomeSchema.optional(),
    hostKey: text,
    claimed: flag,
    joined: flag,
    released: flag,
    bootImage: text,
  }),
  request: z.object({ replace: flag, remove: flag, abandon: flag, hostKey: text }),
});

type OldRecord = z.infer<typeof recordSchema>;

/** Undefined if the machine has no ConfigMap, or none that can be read. */
export async function migrateMachine(kube: Kube, part: SitePart): Promise<SiteMachine | undefined> {
  const configMap = await kube.get(configMaps, refOfPart(part));
  const site = configMap && (await kube.get(sites, part.site));
  return site && migrate(kube, site, configMap);
}

/** It can stop anywhere: the ConfigMap goes last, and counts for as long as the SiteMachine has no status. */
export async function migrate(kube: Kube, site: Site, configMap: ConfigMap): Promise<SiteMachine | undefined> {
  const made = machineFrom(site, configMap);
  if (!made) return undefined;
  const { namespace, name, labels, annotations, ownerReferences } = made.metadata;
  let live = await kube
    .create(siteMachines, { ...made, metadata: { namespace, name, labels, annotations, ownerReferences } })
    .catch((error: unknown) => (hasStatus(error, 409) ? kube.get(siteMachines, made.metadata) : namingTheCrd(error)));
  if (live && !live.status) live = await putMachine(kube, { ...live, status: made.status }, 'status');
  await kube.delete(configMaps, refOf(configMap), { uid: configMap.metadata.uid });
  return live;
}

/** Undefined if somebody has mangled the ConfigMap. */
export function machineFrom(site: Site, { data = {}, metadata }: ConfigMap): SiteMachine | undefined {
  let record: OldRecord;
  try {
    const read = (key: string): [string, unknown] => [key, JSON.parse(data[key] ?? '{}')];
    record = recordSchema.parse(Object.fromEntries(['order', 'facts', 'request'].map(read)));
  } catch {
    return undefined;
  }
  const { order, facts } = record;
  const outcome = facts.outcome?.inputs === hashOf(order) ? facts.outcome : undefined;
  const { machine, hosts, kubernetesVersion, controlPlane } = order;
  const listed = isTearingDown(site) ? undefined : site.spec.machines?.find(({ name }) => name === machine.name);
  const operation = operationOf(record, { isDone: outcome?.state === 'Ready', isListed: listed !== undefined });
  // What joins after a cleaning was never in the ConfigMap, but in the Site.
  const next = order.goal === 'clean' &&
    listed && {
      machine: listed,
      hosts: site.spec.hosts,
      kubernetesVersion: site.spec.kubernetesVersion ?? kubernetesVersion,
    };
  const spec: SiteMachineSpec = {
    site: site.metadata.name,
    machine,
    hosts,
    kubernetesVersion,
    controlPlane,
    operation,
    ...next,
  };
  const references = { secrets: new Map<string, string>() };
  Object.assign(spec, { hosts: withoutLogins(spec.hosts), hostsRevision: revisionOfHosts(spec.hosts, references) });
  const hostsRevision = facts.claimed || facts.joined ? revisionOfHosts(hosts, references) : undefined;
  const request = requestOf(record, operation);
  const made: SiteMachine = {
    apiVersion: siteMachines.apiVersion,
    kind: siteMachines.kind,
    metadata: { ...metadata, annotations: request && { [machineAnnotations.request]: JSON.stringify(request) } },
    spec,
    status: { ...statusOf(record, machine, operation), hostsRevision },
  };
  // A failure stands until a sync, as it did. Whatever else was under way is found out again.
  const stands = outcome && (!operation || (outcome.state === 'Failed' && outcome.reason !== 'HostKeyChanged'));
  return stands ? { ...made, status: { ...made.status, ...telling(outcome, made) } } : made;
}

function operationOf(
  { order, facts }: OldRecord,
  { isDone, isListed }: { isDone: boolean; isListed: boolean },
): Operation | undefined {
  const common = { id: order.givenAt, attempt: order.attempt, turn: true };
  if (order.goal === 'clean') return { type: isListed ? 'Replace' : 'Remove', ...common, abandon: order.abandon };
  if (order.replacing) return { type: 'Replace', ...common };
  return isDone && facts.joined ? undefined : { type: 'Join', ...common };
}

function requestOf({ order, request }: OldRecord, operation: Operation | undefined): MachineRequest | undefined {
  const { replace, remove, abandon } = request;
  if (replace || remove) return { type: replace ? 'Replace' : 'Remove', id: `${order.givenAt}.next`, abandon };
  const { type, id = '' } = operation ?? {};
  return type === 'Replace' || type === 'Remove' ? { type, id, abandon: order.abandon } : undefined;
}

function statusOf({ order, facts, request }: OldRecord, entry: Machine, operation?: Operation): SiteMachineStatus {
  const hostKey = request.hostKey ?? facts.hostKey;
  const wasRefused = facts.outcome?.reason === 'HostInUse' && !facts.joined;
  const hasHost = facts.claimed && !facts.released && !wasRefused;
  const known: SiteMachineStatus = {
    hostKeys: hostKey && !(facts.released && order.abandon) ? { [whereIs(entry)]: hostKey } : undefined,
    host: hasHost ? entry : undefined,
    kubernetesVersion: hasHost && facts.joined ? order.kubernetesVersion : undefined,
    bootImage: facts.bootImage,
  };
  if (!operation) return { ...known, phase: 'Running' };
  if (operation.type === 'Join')
    return { ...known, ...(hasHost ? { phase: 'Joining', begun: operation.id } : { phase: 'Pending' }) };
  if (facts.released && operation.type === 'Remove') return { phase: 'Removed' };
  if (order.goal === 'provision' || facts.released) return { ...known, phase: 'Joining', begun: operation.id };
  // The cordon is ours, and the reset may be under way: it is drained again, but it is past cancelling.
  return { ...known, phase: 'Cleaning', savedNode: {} };
}

export function unreadable(configMap: ConfigMap): string {
  return `Its record, the ConfigMap ${keyOf(configMap.metadata)}, cannot be read`;
}
