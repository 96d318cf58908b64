/** One Site holds a control plane's configuration. The record is in that cluster, where every Site that reaches it looks. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { configMaps, isObjectName, keyOf, namespaceKind, type ConfigMap } from '../../api/kubernetes.js';
import { blocked, isProblem } from '../../api/problem.js';
import { sites } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { withTenant } from '../tenant/access.js';
import type { TenantDescription } from '../tenant/source.js';

export const holdRef = { namespace: 'kube-system', name: 'slipway-site' };

const holdSchema = z.object({
  site: z.object({ namespace: z.string().refine(isObjectName), name: z.string().refine(isObjectName) }),
  /** The cluster that the Site object is in, by the uid of its `kube-system`. */
  home: z.string().optional(),
  /** A hash of each field of `spec.controlPlane` that decides what is written. */
  settings: z.record(z.string(), z.string()),
});

type Hold = z.infer<typeof holdSchema>;

/**
 * Takes the control plane for the Site if nobody holds it, and returns what the Site may write there. Another Site's is
 * shared only on that Site's terms, so that both write the same. With `dryRun` nothing is taken.
 */
export function holdControlPlane(
  management: Kube,
  site: NamespacedRef,
  description: TenantDescription,
  { signal, dryRun }: { signal: AbortSignal; dryRun?: boolean },
): Promise<TenantDescription> {
  return withTenant(description, signal, async (cluster, { server }) => {
    const ours: Hold = { site, home: await homeOf(management), settings: settingsOf(description, server) };
    const live = await cluster.get(configMaps, holdRef);
    const theirs = live && holdIn(live);
    if (theirs && !isSameSite(theirs, ours) && !(await isReleased(management, theirs, ours))) {
      refuseDifferences(theirs, ours);
      return { ...description, name: theirs.site.name };
    }
    const data = { hold: JSON.stringify(ours) };
    if (dryRun || isDeepStrictEqual(data, live?.data)) return description;
    // Both writes end in a conflict if another Site was quicker, and the step then looks again.
    const metadata = { ...holdRef, resourceVersion: live?.metadata.resourceVersion };
    if (live) await cluster.patch(configMaps, holdRef, { metadata, data });
    else await cluster.create(configMaps, { apiVersion: configMaps.apiVersion, kind: configMaps.kind, metadata, data });
    return description;
  });
}

function settingsOf(description: TenantDescription, server: string): Hold['settings'] {
  const { name: _name, kubeconfig: _kubeconfig, dialAddress: _dialAddress, ...given } = description;
  const fields = Object.entries({ ...given, endpoint: given.endpoint || new URL(server).host });
  return Object.fromEntries(fields.map(([field, value]) => [field, hashOf(value, 12)]));
}

/** One that somebody has mangled counts as none. */
function holdIn({ data }: ConfigMap): Hold | undefined {
  try {
    return holdSchema.parse(JSON.parse(data?.hold ?? 'null'));
  } catch {
    return undefined;
  }
}

async function homeOf(management: Kube): Promise<string | undefined> {
  try {
    return (await management.get(namespaceKind, { name: 'kube-system' }))?.metadata.uid;
  } catch (error) {
    if (isProblem(error, 'Forbidden')) return undefined;
    throw error;
  }
}

/** By name alone, as with hosts, so that a Site restored from a backup into another cluster finds its own. */
function isSameSite(theirs: Hold, ours: Hold): boolean {
  return keyOf(theirs.site) === keyOf(ours.site);
}

function isElsewhere(theirs: Hold, ours: Hold): boolean {
  return theirs.home !== undefined && ours.home !== undefined && theirs.home !== ours.home;
}

/** A deleted Site can no longer reach its cluster, so the next one finds out. A holder that we cannot see keeps it. */
async function isReleased(management: Kube, theirs: Hold, ours: Hold): Promise<boolean> {
  if (isElsewhere(theirs, ours)) return false;
  try {
    const holder = await management.get(sites, theirs.site);
    return !holder?.spec.controlPlane?.kubeconfigSecret || holder.metadata.deletionTimestamp !== undefined;
  } catch (error) {
    if (isProblem(error, 'Forbidden')) return false;
    throw error;
  }
}

function refuseDifferences(theirs: Hold, ours: Hold): void {
  const fields = Object.keys({ ...theirs.settings, ...ours.settings }).filter(
    (field) => theirs.settings[field] !== ours.settings[field],
  );
  if (fields.length === 0) return;
  const holder = `${keyOf(theirs.site)}${isElsewhere(theirs, ours) ? ' of another cluster' : ''}`;
  throw blocked(
    'ControlPlaneHeld',
    `The Site ${holder} holds this control plane, and differs in ${fields.map((field) => `controlPlane.${field}`).join(', ')}`,
    {
      fix: `Give both the same, or delete that Site and run \`slipway sync\`. If it has left the control plane, delete the ConfigMap ${keyOf(holdRef)} there.`,
    },
  );
}
