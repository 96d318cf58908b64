import { ownerReferenceTo, refOf, type Manifest } from '../../api/kubernetes.js';
import type { Summary } from '../../api/outcome.js';
import { isProblem } from '../../api/problem.js';
import { serverBootConfigurations, type ServerBootConfiguration } from '../../api/pxe/index.js';
import { siteLabel, type Machine, type Site } from '../../api/site/index.js';
import type { NamespacedRef } from '../../api/targets.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { hashOf } from '../../clients/hash.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import { summarizeBoot } from '../pxe/state.js';
import { refOfSite } from './object.js';
import type { MachineView } from './plan/view.js';
import { labelOf, refOfPart, selectorOf } from './names.js';

/** A Site of plain SSH hosts needs neither the CRD nor the right. */
async function listBootConfigurations(kube: Kube, site: NamespacedRef): Promise<ServerBootConfiguration[]> {
  return kube.list(serverBootConfigurations, selectorOf(site)).catch((error: unknown) => {
    if (isProblem(error, 'KindNotServed', 'Forbidden')) return [];
    throw error;
  });
}

/** By machine. One whose configuration is not yet what its entry asks for is Pending. */
export async function bootStates(kube: Kube, site: Site): Promise<Map<string, Summary>> {
  const booting = (site.spec.machines ?? []).filter(({ boot }) => boot);
  const existing = booting.length > 0 ? await configurationsOf(kube, site) : undefined;
  return new Map(
    booting.map((entry) => {
      const wanted = configurationFor(site, entry);
      const live = existing?.get(wanted.metadata.name);
      return [
        entry.name,
        isRight(live, wanted) ? summarizeBoot(live) : { state: 'Pending', message: 'It is being written' },
      ];
    }),
  );
}

/** Gives each machine that boots from the network its ServerBootConfiguration, and deletes the Site's others. */
export async function keepBootConfigurations(kube: Kube, site: Site, machines: MachineView[]): Promise<void> {
  const existing = await configurationsOf(kube, site);
  const entries = machines.flatMap(({ wanted, machine }) => wanted ?? machine?.spec.machine ?? []);
  await forEachAtOnce(
    entries.filter(({ boot }) => boot),
    8,
    async (entry) => {
      const wanted = configurationFor(site, entry);
      const live = existing.get(wanted.metadata.name);
      existing.delete(wanted.metadata.name);
      if (!isRight(live, wanted)) await kube.apply(serverBootConfigurations, wanted, { manager: 'slipway-site' });
    },
  );
  await forEachAtOnce(existing.values(), 8, (stale) =>
    kube.delete(serverBootConfigurations, refOf(stale), { uid: stale.metadata.uid }),
  );
}

async function configurationsOf(kube: Kube, site: Site): Promise<Map<string, ServerBootConfiguration>> {
  return new Map((await listBootConfigurations(kube, refOfSite(site))).map((each) => [each.metadata.name, each]));
}

function configurationFor(site: Site, { name: part, boot }: Machine): Manifest {
  const ref = refOfSite(site);
  const { apiVersion, kind } = serverBootConfigurations;
  const labels = { [siteLabel]: labelOf(ref) };
  return {
    apiVersion,
    kind,
    metadata: { ...refOfPart({ site: ref, part }), labels, ownerReferences: [ownerReferenceTo(site)] },
    spec: {
      serverRef: { name: boot?.server },
      image: boot?.image,
      ignitionSecretRef: boot?.ignitionSecret ? { name: boot.ignitionSecret } : undefined,
    },
  };
}

function isRight(live: ServerBootConfiguration | undefined, wanted: Manifest): live is ServerBootConfiguration {
  const [owner] = wanted.metadata.ownerReferences ?? [];
  const isOwned = live?.metadata.ownerReferences?.some(({ uid }) => uid === owner?.uid) ?? false;
  return isOwned && hashOf(live?.spec) === hashOf(wanted.spec);
}
