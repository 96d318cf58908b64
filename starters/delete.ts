import { setTimeout as sleep } from 'node:timers/promises';
import { refOf, type Kind, type KubeObject } from '../api/kubernetes.js';
import { blocked } from '../api/problem.js';
import { asSent } from '../clients/kubernetes/manifests.js';
import type { Slipway } from './client.js';
import { idOfObject, located, nameOf, type Manifests } from './manifests.js';
import { objectBehind } from './status.js';
import { withDeadline, type WaitOptions } from './wait.js';

export interface DeleteOptions extends Omit<WaitOptions, 'for'> {
  /** Resolve only when the objects are gone. Default: true. */
  wait?: boolean;
  /** Default: false, so that one missing object stops all before any is deleted. */
  ignoreNotFound?: boolean;
  /** Hears of each object, such as `Site default/edge`, when the API server has accepted its deletion. */
  onDeleted?(this: void, object: string): void;
}

interface Found {
  kind: Kind;
  object: KubeObject;
}

/** slipway's own objects go first and are waited for: cleaning up may need the Secrets, namespaces and CRDs beside them. */
export async function remove(slipway: Slipway, target: string | Manifests, options: DeleteOptions): Promise<string[]> {
  const { wait = true, ignoreNotFound = false, onDeleted, onStatus } = options;
  const kube = await slipway.kube();
  const found = await (typeof target === 'string'
    ? findById(slipway, target, ignoreNotFound)
    : findAll(slipway, target, ignoreNotFound));
  const own = found.filter(({ object }) => idOfObject(object));
  const others = found.filter((each) => !own.includes(each)).toReversed();

  await withDeadline(
    options,
    `the deletion of ${found.map(({ object }) => nameOf(object)).join(', ')}`,
    async (signal) => {
      for (const group of [own, others]) {
        for (const { kind, object } of group) {
          await kube.delete(kind, refOf(object), { uid: object.metadata.uid });
          onDeleted?.(nameOf(object));
        }
        for (const { kind, object } of wait ? group : []) {
          const id = idOfObject(object);
          if (id) await slipway.wait(id, { for: 'Deleted', signal, onStatus });
          else
            while ((await kube.get(kind, refOf(object)))?.metadata.uid === object.metadata.uid)
              await sleep(500, undefined, { signal });
        }
      }
    },
  );
  return [...own, ...others].map(({ object }) => nameOf(object));
}

async function findById(slipway: Slipway, id: string, ignoreNotFound: boolean): Promise<Found[]> {
  const behind = objectBehind(id);
  if (!behind) {
    const fix = id.startsWith('powervs/') ? 'Run `slipway powervs destroy`.' : "Take it out of the Site's file.";
    throw blocked('InvalidInput', `${id} has no object of its own to delete`, { fix });
  }
  const { kind } = behind.lifecycle;
  const object = ignoreNotFound ? await (await slipway.kube()).get(kind, behind.ref) : await slipway.object(id);
  return object ? [{ kind, object }] : [];
}

async function findAll(slipway: Slipway, given: Manifests, ignoreNotFound: boolean): Promise<Found[]> {
  const kube = await slipway.kube();
  const found: Found[] = [];
  for (const { manifest, origin } of located(slipway, given)) {
    const kind = await kube.findKind(manifest.apiVersion, manifest.kind);
    const sent = kind ? asSent(manifest, kind, kube.namespace) : manifest;
    const object = kind && (await kube.get(kind, sent.metadata));
    if (object) found.push({ kind, object });
    else if (!ignoreNotFound)
      throw blocked('NotFound', `${origin}: there is no ${nameOf(sent)}, so nothing was deleted`, {
        fix: 'Check the namespace, or give --ignore-not-found to delete the rest.',
      });
  }
  return found;
}
