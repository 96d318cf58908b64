/**
 * Each machine has a ConfigMap beside its Site. A machine's run reads that and not the Site, which may be large, and
 * it is all that is left of a machine that was taken out of the spec. It holds no secret.
 */
import { configMaps, ownerReferenceTo, type ConfigMap } from '../../api/kubernetes.js';
import type { Outcome } from '../../api/outcome.js';
import { siteLabel, type ControlPlane, type HostSettings, type Machine, type Site } from '../../api/site/index.js';
import type { NamespacedRef, SitePart } from '../../api/targets.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';

/** What the Site asks of the machine's run. */
export interface Order {
  goal: 'provision' | 'clean';
  machine: Machine;
  hosts?: HostSettings;
  kubernetesVersion: string;
  controlPlane: Pick<ControlPlane, 'kubeconfigSecret' | 'tenantControlPlane' | 'dialAddress'>;
  /** The host is dead: it is neither drained nor cleaned. */
  abandon?: boolean;
  /** It is out of service by our doing, and so holds a place in the rollout until its Node is Ready. */
  replacing?: boolean;
  /** Changes with whatever earns a failed machine another try. */
  attempt: string;
  /** When the order was given, so that the same one given again is a new one. */
  givenAt: string;
}

/** What the machine's run has found and done. */
export interface Facts {
  outcome?: Outcome;
  hostKey?: string;
  claimed?: boolean;
  joined?: boolean;
  released?: boolean;
  /** The boot image that was asked for when the host last came up blank. */
  bootImage?: string;
}

/** What a person has asked for with `slipway approve` or `slipway replace`. */
export interface Request {
  replace?: boolean;
  remove?: boolean;
  abandon?: boolean;
  hostKey?: string;
}

export interface MachineRecord {
  order: Order;
  facts: Facts;
  request: Request;
}

export type StoredRecord = MachineRecord & { resourceVersion: string };

export function labelOf({ namespace, name }: NamespacedRef): string {
  return hashOf([namespace, name], 32);
}

export function selectorOf(site: NamespacedRef): { namespace: string; labelSelector: string } {
  return { namespace: site.namespace, labelSelector: `${siteLabel}=${labelOf(site)}` };
}

/** Of a machine's record and its boot configuration. The hash tells `a-b` + `c` from `a` + `b-c`. */
export function refOfPart({ site, part }: SitePart): NamespacedRef {
  return {
    namespace: site.namespace,
    name: `${site.name.slice(0, 100).replace(/[.-]+$/, '')}-${part}-${hashOf([site.name, part], 6)}`,
  };
}

function recordIn({ data = {}, metadata }: ConfigMap): StoredRecord {
  const read = (key: keyof MachineRecord): unknown => JSON.parse(data[key] ?? '{}');
  return {
    order: read('order') as Order,
    facts: read('facts') as Facts,
    request: read('request') as Request,
    resourceVersion: metadata.resourceVersion,
  };
}

function dataOf(record: Partial<MachineRecord>): Record<string, string> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, JSON.stringify(value)]));
}

export async function readRecord(kube: Kube, part: SitePart): Promise<StoredRecord | undefined> {
  const found = await kube.get(configMaps, refOfPart(part));
  return found && recordIn(found);
}

/** By machine name. */
export async function listRecords(kube: Kube, site: NamespacedRef): Promise<Map<string, StoredRecord>> {
  const records = (await kube.list(configMaps, selectorOf(site))).map(recordIn);
  return new Map(records.map((record) => [record.order.machine.name, record]));
}

/** Writes over the version that was read, or creates the record. A conflict means that it must be read again. */
export async function writeRecord(
  kube: Kube,
  site: Site,
  part: SitePart,
  record: MachineRecord,
  old?: StoredRecord,
): Promise<void> {
  const data = dataOf({ order: record.order, facts: record.facts, request: record.request });
  const metadata = {
    ...refOfPart(part),
    labels: { [siteLabel]: labelOf(part.site) },
    ownerReferences: [ownerReferenceTo(site)],
  };
  if (old)
    await kube.patch(configMaps, metadata, { metadata: { ...metadata, resourceVersion: old.resourceVersion }, data });
  else await kube.create(configMaps, { apiVersion: configMaps.apiVersion, kind: configMaps.kind, metadata, data });
}

/** A guarded change of some of a record. False if there is no record. */
export async function changeRecord(
  kube: Kube,
  part: SitePart,
  change: (record: MachineRecord) => Partial<MachineRecord>,
): Promise<boolean> {
  const written = await kube.update(configMaps, refOfPart(part), (live) => {
    const data = dataOf(change(recordIn(live)));
    return Object.entries(data).every(([key, text]) => live.data?.[key] === text) ? undefined : { data };
  });
  return written !== undefined;
}

export function inputsOfOrder(order: Order): string {
  return hashOf(order);
}

/** The outcome of the present order, if its run has written one. */
export function presentOutcome({ order, facts }: MachineRecord): Outcome | undefined {
  return facts.outcome?.inputs === inputsOfOrder(order) ? facts.outcome : undefined;
}
