import { bootKinds, storedObjects } from '../../activities/pxe/objects.js';
import { judgeBoot, summarizeBoot } from '../../activities/pxe/state.js';
import { keyOf, refOf, secrets, type KubeObject } from '../../api/kubernetes.js';
import {
  bootModes,
  preparePxeBootSpec,
  serverBootConfigurations,
  servers,
  type PxeSettings,
  type ServerBootConfiguration,
} from '../../api/pxe/index.js';
import { requestFor } from '../../api/runs.js';
import type { Stores } from '../../clients/kubernetes/index.js';
import type { Watch, Watched } from './watched.js';

export const pxe: Watched<ServerBootConfiguration> = {
  kind: serverBootConfigurations,
  request: ({ namespace = '', name }) => requestFor(preparePxeBootSpec, { namespace, name }),
  summarize: summarizeBoot,
};

function secretKeys({
  metadata: { namespace },
  spec,
}: KubeObject & { spec?: { ignitionSecretRef?: { name?: string } } }): string[] {
  const name = spec?.ignitionSecretRef?.name;
  return name ? [keyOf({ namespace, name })] : [];
}

export function watchBootConfigurations(stores: Stores, settings: PxeSettings): Watch {
  const configurations = stores.of(serverBootConfigurations);
  const children = settings.modes.map((mode) => stores.of(bootModes[mode].kind));
  const all = [configurations, ...children];
  const usersOfServer = configurations.index(({ spec }) => [spec?.serverRef?.name ?? '']);
  const usersOfSecret = all.map((store) => store.index(secretKeys));

  return {
    request: pxe.request,
    ready: Promise.all(bootKinds(settings).map((kind) => stores.of(kind).ready)),
    refs: () => [...new Map(all.flatMap((store) => store.list().map(refOf)).map((ref) => [keyOf(ref), ref])).values()],
    onChange(touch) {
      const touching =
        (usersOf: (object: KubeObject) => KubeObject[]) =>
        (object: KubeObject | undefined, old: KubeObject | undefined): void => {
          const changed = object ?? old;
          if (changed) for (const user of usersOf(changed)) touch(refOf(user));
        };
      for (const store of all) store.onChange(touching((object) => [object]));
      stores.of(servers).onChange(touching(({ metadata }) => usersOfServer(metadata.name)));
      stores
        .of(secrets)
        .onChange(touching(({ metadata }) => usersOfSecret.flatMap((lookUp) => lookUp(keyOf(metadata)))));
    },
    judge: (ref) => judgeBoot(storedObjects(stores, ref, settings.modes), settings),
  };
}
