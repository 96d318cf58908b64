import { bootKinds, storedObjects } from '../../activities/pxe/objects.js';
import type { BootSecrets } from '../../activities/pxe/secrets.js';
import { judgeBoot, summarizeBoot } from '../../activities/pxe/state.js';
import { keyOf, refOf, type KubeObject, type ObjectRef } from '../../api/kubernetes.js';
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

export function watchBootConfigurations(stores: Stores, secrets: BootSecrets, settings: PxeSettings): Watch {
  const configurations = stores.of(serverBootConfigurations);
  const children = settings.modes.map((mode) => stores.of(bootModes[mode].kind));
  const all = [configurations, ...children];
  const usersOfServer = configurations.index(({ spec }) => [spec?.serverRef?.name ?? '']);
  const awaitsSecret = (ref: ObjectRef): boolean => all.some((store) => secrets.awaitedBy(store.get(ref)));

  return {
    request: pxe.request,
    ready: Promise.all([secrets.ready, ...bootKinds(settings).map((kind) => stores.of(kind).ready)]),
    refs: () => [...new Map(all.flatMap((store) => store.list().map(refOf)).map((ref) => [keyOf(ref), ref])).values()],
    onChange(listener) {
      // A Secret that is on its way would be judged as missing.
      const touch = (ref: ObjectRef): void => (awaitsSecret(ref) ? undefined : listener(ref));
      const touching =
        (usersOf: (object: KubeObject) => KubeObject[]) =>
        (object: KubeObject | undefined, old: KubeObject | undefined): void => {
          const changed = object ?? old;
          if (changed) for (const user of usersOf(changed)) touch(refOf(user));
        };
      for (const store of all) store.onChange(touching((object) => [object]));
      stores.of(servers).onChange(touching(({ metadata }) => usersOfServer(metadata.name)));
      secrets.onChange(touch);
    },
    judge: (ref) => judgeBoot(storedObjects(stores, secrets, ref, settings.modes), settings),
  };
}
