import { ownerReferenceTo, refOf, type KubeObject, type Manifest } from '../../api/kubernetes.js';
import type { Summary } from '../../api/outcome.js';
import { isProblem } from '../../api/problem.js';
import { serverBootConfigurations, serverClaims, servers, type ServerBootConfiguration } from '../../api/pxe/index.js';
import { siteLabel, type Machine, type Site } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube, ListOptions } from '../../clients/kubernetes/index.js';
import { summarizeBoot } from '../pxe/state.js';
import { refOfSite } from './object.js';
import type { MachineView } from './plan/view.js';
import { labelOf, madeServerName, refOfPart, selectorOf, serverNameOf } from './names.js';

/** A Site of plain SSH hosts needs neither the CRD nor the right. */
async function configurationsIn(kube: Kube, where: ListOptions): Promise<Map<string, ServerBootConfiguration>> {
  const found = await kube.list(serverBootConfigurations, where).catch((error: unknown) => {
    if (isProblem(error, 'KindNotServed', 'Forbidden')) return [];
    throw error;
  });
  return new Map(found.map((each) => [each.metadata.name, each]));
}

/** By machine. One whose configuration is not yet what its entry asks for is Pending. */
export async function bootStates(kube: Kube, site: Site): Promise<Map<string, Summary>> {
  const booting = (site.spec.machines ?? []).filter(({ boot }) => boot);
  const ref = refOfSite(site);
  // That of a claim is metal-operator's, and has no label of ours.
  const where = booting.some(({ boot }) => boot?.claim) ? { namespace: ref.namespace } : selectorOf(ref);
  const existing = booting.length > 0 ? await configurationsIn(kube, where) : undefined;
  return new Map(
    booting.map((entry) => {
      const live = existing?.get(refOfPart({ site: ref, part: entry.name }).name);
      return [entry.name, bootStateOf(ref, entry, entry.boot?.claim || isOwned(live, site) ? live : undefined)];
    }),
  );
}

export function bootStateOf(site: NamespacedRef, entry: Machine, live: ServerBootConfiguration | undefined): Summary {
  return live && offers(live, bootSpecOf(site, entry))
    ? summarizeBoot(live)
    : { state: 'Pending', message: 'It is being written' };
}

/** Gives each machine that boots from the network its ServerBootConfiguration, and deletes the Site's others. */
export async function keepBootConfigurations(kube: Kube, site: Site, machines: MachineView[]): Promise<void> {
  const ref = refOfSite(site);
  const existing = await configurationsIn(kube, selectorOf(ref));
  const entries = machines.flatMap(({ wanted, machine }) => wanted ?? machine?.spec.machine ?? []);
  await forEachAtOnce(
    entries.filter(({ boot }) => boot && !boot.claim),
    8,
    async (entry) => {
      const wanted = configurationFor(site, entry);
      const live = existing.get(wanted.metadata.name);
      existing.delete(wanted.metadata.name);
      if (!isOwned(live, site) || !offers(live, bootSpecOf(ref, entry)))
        await kube.apply(serverBootConfigurations, wanted, { manager: 'slipway-site' });
    },
  );
  await forEachAtOnce(existing.values(), 8, (stale) =>
    kube.delete(serverBootConfigurations, refOf(stale), { uid: stale.metadata.uid }),
  );
  await updateClaims(
    kube,
    ref,
    entries.filter(({ boot }) => boot?.claim),
  );
}

/** A machine's run makes its claim, and switches it. A new image in it restarts nothing. */
async function updateClaims(kube: Kube, site: NamespacedRef, entries: Machine[]): Promise<void> {
  if (entries.length === 0) return;
  const claims = new Map((await kube.list(serverClaims, selectorOf(site))).map((each) => [each.metadata.name, each]));
  await forEachAtOnce(entries, 8, async (entry) => {
    const claim = claims.get(refOfPart({ site, part: entry.name }).name);
    const wanted = { ...bootSpecOf(site, entry), serverRef: claim?.spec.serverRef };
    if (!claim || offers(claim, wanted)) return;
    const spec = { image: wanted.image, ignitionSecretRef: wanted.ignitionSecretRef ?? null };
    await kube.patch(serverClaims, claim.metadata, { spec });
  });
}

/** For a machine that has been removed: its claim, whose end switches it off, or the Server that was made for it. */
export async function releaseServer(kube: Kube, site: NamespacedRef, { name, boot }: Machine): Promise<void> {
  if (!boot) return;
  const part = { site, part: name };
  const [kind, ref] = boot.claim ? [serverClaims, refOfPart(part)] : [servers, { name: madeServerName(part) }];
  const made = await kube.get<KubeObject>(kind, ref);
  if (made?.metadata.labels?.[siteLabel] === labelOf(site)) await kube.delete(kind, ref, { uid: made.metadata.uid });
}

type BootSpec = NonNullable<ServerBootConfiguration['spec']>;

/** A configuration and a claim say this in the same words. */
export function bootSpecOf(site: NamespacedRef, entry: Machine): BootSpec {
  const { image, ignitionSecret } = entry.boot ?? {};
  const ignitionSecretRef = ignitionSecret ? { name: ignitionSecret } : undefined;
  return { serverRef: { name: serverNameOf(site, entry) }, image, ignitionSecretRef };
}

function configurationFor(site: Site, entry: Machine): Manifest {
  const ref = refOfSite(site);
  const { apiVersion, kind } = serverBootConfigurations;
  const labels = { [siteLabel]: labelOf(ref) };
  const metadata = { ...refOfPart({ site: ref, part: entry.name }), labels, ownerReferences: [ownerReferenceTo(site)] };
  return { apiVersion, kind, metadata, spec: bootSpecOf(ref, entry) };
}

function offers(live: { spec?: BootSpec } | undefined, wanted: BootSpec): boolean {
  const { serverRef, image, ignitionSecretRef } = live?.spec ?? {};
  return hashOf({ serverRef, image, ignitionSecretRef }) === hashOf(wanted);
}

function isOwned(live: ServerBootConfiguration | undefined, site: Site): boolean {
  return live?.metadata.ownerReferences?.some(({ uid }) => uid === site.metadata.uid) ?? false;
}
