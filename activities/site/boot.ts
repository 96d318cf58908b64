import { ownerReferenceTo, refOf } from '../../api/kubernetes.js';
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
import { labelOf, refOfPart, selectorOf } from './records.js';

/** A Site of plain SSH hosts needs neither the CRD nor the right. */
export async function listBootConfigurations(kube: Kube, site: NamespacedRef): Promise<ServerBootConfiguration[]> {
  return kube.list(serverBootConfigurations, selectorOf(site)).catch((error: unknown) => {
    if (isProblem(error, 'KindNotServed', 'Forbidden')) return [];
    throw error;
  });
}

/** Gives each of the machines that boots from the network its ServerBootConfiguration, and deletes the Site's others. */
export async function keepBootConfigurations(
  kube: Kube,
  site: Site,
  machines: Machine[],
): Promise<Map<string, Summary>> {
  const ref = refOfSite(site);
  const existing = new Map((await listBootConfigurations(kube, ref)).map((each) => [each.metadata.name, each]));
  const states = new Map<string, Summary>();
  await forEachAtOnce(machines, 8, async ({ name: part, boot }) => {
    if (!boot) return;
    const { namespace, name } = refOfPart({ site: ref, part });
    const spec = {
      serverRef: { name: boot.server },
      image: boot.image,
      ignitionSecretRef: boot.ignitionSecret ? { name: boot.ignitionSecret } : undefined,
    };
    const metadata = {
      namespace,
      name,
      labels: { [siteLabel]: labelOf(ref) },
      ownerReferences: [ownerReferenceTo(site)],
    };
    const { apiVersion, kind } = serverBootConfigurations;
    const live = existing.get(name);
    existing.delete(name);
    const isRight =
      live &&
      hashOf(live.spec) === hashOf(spec) &&
      live.metadata.ownerReferences?.some(({ uid }) => uid === site.metadata.uid);
    states.set(
      part,
      summarizeBoot(
        isRight
          ? live
          : await kube.apply(
              serverBootConfigurations,
              { apiVersion, kind, metadata, spec },
              { manager: 'slipway-site' },
            ),
      ),
    );
  });
  await forEachAtOnce(existing.values(), 8, (stale) =>
    kube.delete(serverBootConfigurations, refOf(stale), { uid: stale.metadata.uid }),
  );
  return states;
}
