/** The work on a tenant, as plain functions of its description. */
import { createHash } from 'node:crypto';
import { configMaps, type KubeObject } from '../../api/kubernetes.js';
import { isProblem } from '../../api/problem.js';
import type { Repair, TenantFacts } from '../../api/tenant/index.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { clusterInfo } from '../../clients/kubernetes/bootstrap-tokens.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { withTenant } from './access.js';
import {
  changeFor,
  goalsOf,
  keptAddons,
  linesOf,
  refuseNewDnsAddress,
  repairOf,
  type Change,
  type Goal,
} from './changes.js';
import { settingsOf, type TenantSettings } from './settings.js';
import type { TenantDescription } from './source.js';
import { inTurn } from './turns.js';
import { write } from './write.js';

/** Each request in flight costs a TLS handshake. */
const readsAtOnce = 2;
const writesAtOnce = 4;

/** Makes or repairs what `kubeadm join` needs and the add-ons that are on, and removes ours that are off. */
export function repairTenant(
  description: TenantDescription,
  signal: AbortSignal,
): Promise<{ facts: TenantFacts; repairs: Repair[] }> {
  const { kamaji } = description;
  return withSettings(description, signal, async (kube, settings) => {
    const repairs = await repair(kube, goalsOf(settings, kamaji));
    const facts = {
      version: settings.release.version,
      endpoint: settings.endpoint,
      checksum: kamajiChecksum((await kube.get(configMaps, clusterInfo))?.data ?? {}),
      addons: keptAddons(settings, kamaji),
      ownedFully: !kamaji?.running,
      warnings: settings.release.warnings,
    };
    return { facts, repairs };
  });
}

/** What a pass would write to the tenant, for a person to read. It only reads. */
export function planTenant(description: TenantDescription, signal: AbortSignal): Promise<string[]> {
  const { kamaji } = description;
  return withSettings(description, signal, async (kube, settings) => {
    const { changes } = await compare(kube, goalsOf(settings, kamaji));
    return changes.flatMap(linesOf);
  });
}

/** MD5 of the values in the order of their keys. */
export function kamajiChecksum(data: Record<string, string>): string {
  const keys = Object.keys(data).sort();
  return createHash('md5')
    .update(keys.map((key) => data[key]).join(''))
    .digest('hex');
}

function withSettings<T>(
  description: TenantDescription,
  signal: AbortSignal,
  work: (kube: Kube, settings: TenantSettings) => Promise<T>,
): Promise<T> {
  return withTenant(description, signal, async (kube, access) => {
    // Asked even when the version is given: a dead tenant then costs one short request, and takes no turn.
    const running = async (): Promise<string> => {
      const request = { action: `reach the control plane ${description.name}`, path: '/version', timeoutMs: 10_000 };
      return (await kube.request<{ gitVersion?: string } | null>(request))?.gitVersion ?? '';
    };
    const settings = settingsOf({ ...description, version: description.version || (await running()) }, access);
    if (description.version) await running();
    return inTurn(() => work(kube, settings));
  });
}

async function compare(kube: Kube, goals: Goal[]): Promise<{ changes: Change[]; live: KubeObject[] }> {
  const found = new Map<Goal, KubeObject | undefined>();
  await forEachAtOnce(goals, readsAtOnce, async (goal) =>
    found.set(goal, await kube.get(goal.kind, goal.manifest.metadata)),
  );
  const changes = goals.flatMap((goal) => changeFor(goal, found.get(goal)) ?? []);
  changes.forEach(refuseNewDnsAddress);
  return { changes, live: [...found.values()].filter((object) => object !== undefined) };
}

async function repair(kube: Kube, goals: Goal[]): Promise<Repair[]> {
  const { changes, live } = await compare(kube, goals);
  // One object that is refused does not keep the others broken.
  const refusals: unknown[] = [];
  await forEachAtOnce(changes, writesAtOnce, (change) =>
    write(kube, change, live).catch((error: unknown) => {
      if (!isProblem(error) || error.facts.kind === 'fault') throw error;
      refusals.push(error);
    }),
  );
  if (refusals.length > 0) throw refusals[0];
  return changes.map(repairOf);
}
