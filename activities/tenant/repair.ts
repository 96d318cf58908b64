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
import { marked, sparingForeign } from './foreign.js';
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
    const { changes, live, foreign } = await compare(kube, settings, description);
    const repairs = await repair(kube, changes, live);
    const facts = {
      version: settings.release.version,
      endpoint: settings.endpoint,
      checksum: kamajiChecksum((await kube.get(configMaps, clusterInfo))?.data ?? {}),
      addons: keptAddons(settings, kamaji),
      ownedFully: !kamaji?.running,
      warnings: settings.release.warnings,
      ...(foreign > 0 && { foreign }),
    };
    return { facts, repairs };
  });
}

/** What a pass would write to the tenant, for a person to read. It only reads. */
export function planTenant(description: TenantDescription, signal: AbortSignal): Promise<string[]> {
  return withSettings(description, signal, async (kube, settings) => {
    const { changes } = await compare(kube, settings, description);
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

async function compare(
  kube: Kube,
  settings: TenantSettings,
  { kamaji, takeOver }: TenantDescription,
): Promise<{ changes: Change[]; live: KubeObject[]; foreign: number }> {
  const all = goalsOf(settings, kamaji).map((goal) => (takeOver === undefined ? goal : marked(goal)));
  const found = new Map<Goal, KubeObject | undefined>(all.map((goal) => [goal, undefined]));
  await forEachAtOnce(all, readsAtOnce, async (goal) =>
    found.set(goal, await kube.get(goal.kind, goal.manifest.metadata)),
  );
  const { goals, foreign } = takeOver === false ? sparingForeign(found) : { goals: all, foreign: 0 };
  const changes = goals.flatMap((goal) => changeFor(goal, found.get(goal)) ?? []);
  changes.forEach(refuseNewDnsAddress);
  return { changes, live: [...found.values()].filter((object) => object !== undefined), foreign };
}

async function repair(kube: Kube, changes: Change[], live: KubeObject[]): Promise<Repair[]> {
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
