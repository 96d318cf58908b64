/** The Site object: what decides its work, and where its outcome is written. */
import { isDeepStrictEqual } from 'node:util';
import { configMaps, secrets, withCondition, type Kind, type KubeObject } from '../../api/kubernetes.js';
import {
  dated,
  isPaused,
  isSettled,
  summaryOf,
  type NewOutcome,
  type Summary,
  type Verdict,
} from '../../api/outcome.js';
import { explain, fault } from '../../api/problem.js';
import { requestFor, type RunRequest } from '../../api/runs.js';
import {
  controlPlanePart,
  requestAnnotation,
  retryAnnotation,
  siteFinalizer,
  sites,
  type PartRow,
  type SeenSite,
  type Site,
  type SiteStatus,
} from '../../api/site.js';
import { idOf, type NamespacedRef } from '../../api/targets.js';
import { configureTenantSpec } from '../../api/tenant.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';

/** The versions of the Secrets and ConfigMaps that a Site names. Undefined for one that does not exist. */
export type Versions = (kind: Kind, name: string) => string | undefined;

export function refOfSite({ metadata: { namespace = 'default', name } }: Site): NamespacedRef {
  return { namespace, name };
}

export function secretsOf({ spec }: Site): string[] {
  const names = [
    spec.controlPlane?.kubeconfigSecret?.name,
    ...(spec.machines ?? []).flatMap(({ ssh, boot }) => [ssh.secret, boot?.ignitionSecret]),
  ];
  return [...new Set(names.filter((name) => name !== undefined))];
}

export function configMapsOf({ spec }: Site): string[] {
  return (spec.manifests ?? []).map(({ configMap }) => configMap);
}

/** What changes with the Site itself. A step that finds another value is part of a pass that is over. */
export function revisionOf({ metadata }: Site): string {
  const marks = [retryAnnotation, requestAnnotation].map((name) => metadata.annotations?.[name]);
  return hashOf([metadata.uid, metadata.generation, metadata.deletionTimestamp, marks], 8);
}

export function inputsOf(site: Site, versions: Versions): string {
  const named = [
    secretsOf(site).map((name) => versions(secrets, name)),
    configMapsOf(site).map((name) => versions(configMaps, name)),
  ];
  return `${revisionOf(site)}.${hashOf(named, 8)}`;
}

export async function readVersions(kube: Kube, site: Site): Promise<Versions> {
  const { namespace } = refOfSite(site);
  const lists = await Promise.all([
    kube.list(secrets, { namespace, metadataOnly: true }),
    Promise.all(configMapsOf(site).map((name) => kube.get(configMaps, { namespace, name }))),
  ]);
  const found = new Map(
    lists
      .flat()
      .flatMap((object: KubeObject | undefined) =>
        object ? [[`${object.kind}/${object.metadata.name}`, object.metadata.resourceVersion] as const] : [],
      ),
  );
  return ({ kind }, name) => found.get(`${kind}/${name}`);
}

export function isTearingDown({ metadata }: Site): boolean {
  return metadata.deletionTimestamp !== undefined && (metadata.finalizers ?? []).includes(siteFinalizer);
}

export function controlPlaneRun(site: Site): RunRequest | undefined {
  const { controlPlane } = site.spec;
  const ref = refOfSite(site);
  const name = controlPlane?.tenantControlPlane;
  return (
    controlPlane &&
    requestFor(configureTenantSpec, name ? { namespace: ref.namespace, name } : { site: ref, part: controlPlanePart })
  );
}

export function seenSite(site: Site, versions: Versions): SeenSite {
  return {
    ref: refOfSite(site),
    inputs: inputsOf(site, versions),
    paused: isPaused(site),
    toPause: isPaused(site) ? openParts(site) : [],
    tearingDown: isTearingDown(site),
    controlPlane: controlPlaneRun(site),
    hasManifests: configMapsOf(site).length > 0,
    // The status remembers a catalog that was taken out of the spec until it is removed.
    hasCatalogs:
      site.spec.controlPlane !== undefined && [site.spec.catalogs, site.status?.catalogs].some((list) => list?.length),
  };
}

/** A part that is an object of its own has a pause of its own. */
function openParts(site: Site): string[] {
  const { parts = [] } = summarizeSite(site);
  return parts
    .filter(({ id, state }) => id.startsWith('site/') && ['Working', 'Waiting', 'Retrying'].includes(state))
    .map(({ id }) => id)
    .slice(0, 1000);
}

function stillCurrent(site: Site | undefined, seen: SeenSite): Site {
  if (!site || !seen.inputs.startsWith(revisionOf(site))) throw fault('Superseded', 'The Site has changed');
  return site;
}

export async function currentSite(kube: Kube, seen: SeenSite): Promise<Site> {
  return stillCurrent(await kube.get(sites, seen.ref), seen);
}

/** Writes the outcome, its condition and any rows in one guarded write, if they differ from what is there. */
export async function recordStatus(kube: Kube, seen: SeenSite, next: NewOutcome, rows: SiteStatus = {}): Promise<void> {
  const change = (live: Site): { status: object } | undefined => {
    const old = stillCurrent(live, seen).status;
    const outcome = dated(next, old?.outcome);
    const ready = {
      type: 'Ready',
      status: outcome.state === 'Ready' ? 'True' : 'False',
      reason: outcome.reason,
      message: explain(outcome),
    } as const;
    const conditions = withCondition(old?.conditions, { ...ready, observedGeneration: live.metadata.generation });
    const status = { ...rows, outcome, conditions };
    if (isDeepStrictEqual(JSON.parse(JSON.stringify({ ...old, ...status })), old)) return undefined;
    return { status: { ...status, outcome: { ...outcome, fix: outcome.fix ?? null } } };
  };
  await kube.update(sites, seen.ref, change, { subresource: 'status', metadataOnly: true });
}

/** `hasRecords` tells whether a Site that is gone has left something behind. */
export function judgeSite(site: Site | undefined, versions: Versions, hasRecords: boolean): Verdict {
  if (!site) return { inputs: 'gone', paused: false, state: hasRecords ? 'unsettled' : 'settled' };
  const inputs = inputsOf(site, versions);
  const leftToOthers = site.metadata.deletionTimestamp !== undefined && !isTearingDown(site);
  return {
    inputs,
    paused: isPaused(site),
    state: leftToOthers || isSettled(site.status?.outcome, inputs) ? 'settled' : 'unsettled',
  };
}

export function summarizeSite(site: Site): Summary {
  const { outcome, controlPlane, machines = [], catalogs = [] } = site.status ?? {};
  const ref = refOfSite(site);
  const part = (id: string, { name: _name, ...row }: PartRow): Summary & { id: string } => ({ id, ...row });
  const behind = machines.filter((row) => row.behind?.length);
  const controlPlaneId = controlPlaneRun(site)?.id;
  return {
    ...summaryOf(site, outcome?.inputs.startsWith(revisionOf(site)) ? outcome : undefined),
    warnings:
      behind.length > 0
        ? [
            `${behind.length} of the machines run something that the Site no longer asks for. \`slipway replace ${idOf('site', ref)} --outdated\` mends a version or address; a boot image needs a reboot`,
          ]
        : [],
    parts: [
      ...(controlPlane && controlPlaneId ? [part(controlPlaneId, controlPlane)] : []),
      ...machines.map((row) => part(idOf('node', { site: ref, part: row.name }), row)),
      ...catalogs.map((row) => part(idOf('catalog', { site: ref, part: row.name }), row)),
    ],
  };
}
