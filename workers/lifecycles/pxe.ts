import { revisionOf } from '../../activities/pxe/configuration.js';
import { createPxeActivities, ImageResolver } from '../../activities/pxe/index.js';
import { bootKinds, storedObjects } from '../../activities/pxe/objects.js';
import { BootSecrets } from '../../activities/pxe/secrets.js';
import { planWrites } from '../../activities/pxe/state.js';
import { keyOf } from '../../api/kubernetes.js';
import { fault } from '../../api/problem.js';
import { serverBootConfigurations, type PxeSettings } from '../../api/pxe/index.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { watchBootConfigurations } from '../../starters/watches/pxe.js';
import { bootRoutes } from '../serve/boot/routes.js';
import type { LifecycleParts, WorkerContext } from '../context.js';
import type { Settings } from '../flags/index.js';

export async function pxe(context: WorkerContext): Promise<LifecycleParts> {
  const cluster = await context.cluster();
  const { kube, stores } = cluster;
  const settings = pxeSettings(context.settings);
  const secrets = new BootSecrets(cluster, settings, context.signal);
  const watch = watchBootConfigurations(stores, secrets, settings);
  const resolver = new ImageResolver(context.oci, settings);
  stores.of(serverBootConfigurations).onChange((sbc, old) => {
    if (old && (!sbc || revisionOf(old) !== revisionOf(sbc))) resolver.forget(revisionOf(old));
    if (sbc) resolver.notice(revisionOf(sbc));
  });

  return {
    activities: createPxeActivities({ kube, resolver, settings }),
    watch,
    routes: bootRoutes(context, cluster, secrets, settings),
    routeWatches: () => [secrets.health, ...bootKinds(settings).map((kind) => stores.of(kind).health)],
    async plannedWrites() {
      await secrets.ready;
      if (secrets.health.error) throw fault('KubernetesUnavailable', secrets.health.error);
      const refs = watch.refs().toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
      const writes: string[][] = [];
      await forEachAtOnce(refs.entries(), 16, async ([index, ref]) => {
        writes[index] = await planWrites(storedObjects(stores, secrets, ref, settings.modes), settings, resolver);
      });
      return writes.flat();
    },
  };
}

function pxeSettings({
  serviceUrl,
  imageServerUrl,
  architecture,
  allowedRegistries,
  httpBoot,
  httpBootOnly,
}: Settings): PxeSettings {
  return {
    modes: httpBootOnly ? ['http'] : httpBoot ? ['ipxe', 'http'] : ['ipxe'],
    serviceUrl,
    imageServerUrl: imageServerUrl ?? (serviceUrl && `${serviceUrl}/httpboot`),
    architecture,
    allowedRegistries,
  };
}
