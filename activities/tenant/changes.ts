/** Decides what to do about each object, from what is wanted and what is there. Nothing here does I/O. */
import type { ConfigMap, KubeObject, Manifest } from '../../api/kubernetes.js';
import { blocked } from '../../api/problem.js';
import { shorten } from '../../api/runs.js';
import { addonNames, type AddonName, type Repair } from '../../api/tenant/index.js';
import { clusterInfo } from '../../clients/kubernetes/bootstrap-tokens.js';
import { differencesOf, documentIn, fieldOf, type Difference } from './differences.js';
import { coreObjects } from './objects/core.js';
import { coreDnsObjects } from './objects/coredns.js';
import { kubeProxyObjects } from './objects/kube-proxy.js';
import { kinds, nameOf, type Wanted } from './objects/wanted.js';
import type { TenantSettings } from './settings.js';
import type { TenantDescription } from './source.js';

/** Marks the add-on objects that slipway made, and so may remove. */
export const addonLabel = 'slipway.dev/addon';

export interface Goal extends Wanted {
  /**
   * - `repair`: every field of ours is put right.
   * - `exist`: it is made if it is missing, and otherwise belongs to Kamaji.
   * - `discoverable`: only the server and the certificate authority in it count.
   * - `keep-data`: like `repair`, but a value that is there stays.
   * - `absent`: it is deleted if it carries our label.
   */
  rule: 'repair' | 'exist' | 'discoverable' | 'keep-data' | 'absent';
}

export interface Change extends Goal {
  action: Repair['action'];
  live?: KubeObject;
  differences: Difference[];
}

type Kamaji = TenantDescription['kamaji'];

export function goalsOf(settings: TenantSettings, kamaji: Kamaji): Goal[] {
  return [...coreGoals(settings, kamaji), ...addonGoals(settings, kamaji)];
}

function coreGoals(settings: TenantSettings, kamaji: Kamaji): Goal[] {
  return coreObjects(settings).map((object) => {
    // Kamaji rewrites its ConfigMaps on every event, so a second writer would fight it for ever.
    if (!kamaji?.running || object.kind !== kinds.configMap) return { ...object, rule: 'repair' };
    return { ...object, rule: object.manifest.metadata.name === clusterInfo.name ? 'discoverable' : 'exist' };
  });
}

export function keptAddons({ addons }: TenantSettings, kamaji: Kamaji): AddonName[] {
  return addonNames.filter((name) => addons[name] && !kamaji?.running?.addons.includes(name));
}

function addonGoals(settings: TenantSettings, kamaji: Kamaji): Goal[] {
  const builders = { coreDNS: coreDnsObjects, kubeProxy: kubeProxyObjects };
  return addonNames
    .filter((name) => !kamaji?.running?.addons.includes(name))
    .flatMap((name) =>
      builders[name](settings).map((object): Goal => {
        const { metadata } = object.manifest;
        const manifest = {
          ...object.manifest,
          metadata: { ...metadata, labels: { ...metadata.labels, [addonLabel]: name } },
        };
        const keepsData =
          name === 'coreDNS' && object.kind === kinds.configMap && settings.addons.coreDNS?.keepCorefile;
        return { ...object, manifest, rule: !settings.addons[name] ? 'absent' : keepsData ? 'keep-data' : 'repair' };
      }),
    );
}

/** Undefined when the object is as it should be. */
export function changeFor(given: Goal, live: KubeObject | undefined): Change | undefined {
  if (given.rule === 'absent') {
    const isOurs = live?.metadata.labels?.[addonLabel] !== undefined && !live.metadata.deletionTimestamp;
    return isOurs ? { ...given, action: 'delete', live, differences: [] } : undefined;
  }
  if (!live || live.metadata.deletionTimestamp) return { ...given, action: 'create', live, differences: [] };
  if (given.rule === 'exist') return undefined;
  if (given.rule === 'discoverable' && discoveryIn(live) === discoveryIn(given.manifest)) return undefined;

  const goal = { ...given, manifest: withWhatStays(given, live) };
  const differences = differencesOf(goal, live);
  if (differences.length === 0) return undefined;
  const cannotChange = (path: string): boolean =>
    path.startsWith('roleRef.') || (path.startsWith('data.') && fieldOf(live, 'immutable') === true);
  return {
    ...goal,
    action: differences.some(({ path }) => cannotChange(path)) ? 'replace' : 'update',
    live,
    differences,
  };
}

/** Kubelets would be told of an address that the DNS Service cannot take, so this stops a pass before its first write. */
export function refuseNewDnsAddress(change: Change): void {
  if (change.kind !== kinds.service || change.action !== 'update') return;
  const addressesOf = (service: unknown): string[] => {
    const spec = fieldOf(service, 'spec');
    return [fieldOf(spec, 'clusterIPs') ?? fieldOf(spec, 'clusterIP') ?? []].flat().map(String);
  };
  const wanted = addressesOf(change.manifest);
  for (const [index, has] of addressesOf(change.live).entries()) {
    // A second family may come and go.
    const needs = wanted[index] ?? has;
    if (needs === has) continue;
    throw blocked(
      'DnsAddressDiffers',
      `${nameOf(change)} has the address ${has}, but kubelets would be told ${needs}`,
      {
        fix:
          `A Service's address cannot change. Revert the Service range or dnsServiceIPs, so that the DNS address is ${has}. ` +
          "Only if the API server's own Service range has changed too, delete the Service and run `slipway sync`.",
      },
    );
  }
}

/** Takes over the live values that are somebody else's to choose, on condition that they are still the live ones. */
function withWhatStays({ kind, manifest, rule }: Goal, live: KubeObject): Manifest {
  const metadata = { ...manifest.metadata, resourceVersion: live.metadata.resourceVersion };
  // Leaving `replicas` out of an apply would reset it to 1.
  if (kind === kinds.deployment) {
    const replicas = fieldOf(fieldOf(live, 'spec'), 'replicas');
    return { ...manifest, metadata, spec: { ...(manifest.spec as object), replicas } };
  }
  const Corefile = (live as ConfigMap).data?.Corefile;
  return rule === 'keep-data' && Corefile ? { ...manifest, metadata, data: { Corefile } } : manifest;
}

function discoveryIn(configMap: object): string {
  const clusters = documentIn(fieldOf(fieldOf(configMap, 'data'), 'kubeconfig'))?.clusters;
  const cluster = fieldOf(Array.isArray(clusters) ? clusters[0] : undefined, 'cluster');
  const authority = Buffer.from(String(fieldOf(cluster, 'certificate-authority-data')), 'base64').toString();
  return JSON.stringify([fieldOf(cluster, 'server'), authority.replace(/\s/g, '')]);
}

export function repairOf(change: Change): Repair {
  const fields = change.differences.slice(0, 10).map(({ path }) => shorten(path, 200));
  return { action: change.action, object: nameOf(change), ...(fields.length > 0 && { fields }) };
}

/** The change for a person to read, with the values. */
export function linesOf(change: Change): string[] {
  const show = (value: unknown): string => (value === undefined ? '(none)' : shorten(JSON.stringify(value), 200));
  return [
    `${change.action} ${nameOf(change)}`,
    ...change.differences.flatMap(({ path, live, wanted }) => {
      if (typeof live !== 'string' || typeof wanted !== 'string' || !wanted.includes('\n')) {
        return [`  ${path}: ${show(live)} -> ${show(wanted)}`];
      }
      return [`  ${path}:`, ...markedLines(live, wanted)];
    }),
  ];
}

/** All lines of both texts, since a `}` means nothing without its surroundings. */
function markedLines(live: string, wanted: string): string[] {
  const split = (text: string): string[] => text.replace(/\n$/, '').split('\n');
  const [before, after] = [split(live), split(wanted)];
  const marked: string[] = [];
  while (before.length > 0 || after.length > 0) {
    // How many lines must be added, or removed, until the two texts meet again. The shorter way is taken.
    const toAdd = before[0] === undefined ? after.length : after.indexOf(before[0]);
    const toRemove = after[0] === undefined ? before.length : before.indexOf(after[0]);
    if (toAdd === 0) {
      marked.push(`      ${before.shift()}`);
      after.shift();
    } else if (toAdd < 0 || (toRemove > 0 && toRemove <= toAdd)) marked.push(`    - ${before.shift()}`);
    else marked.push(`    + ${after.shift()}`);
  }
  return marked;
}
