import {
  isObjectName,
  secrets,
  type Kind,
  type KubeObject,
  type ObjectRef,
  type Secret,
} from '../../api/kubernetes.js';
import {
  bootModes,
  serverBootConfigurations,
  servers,
  type BootConfig,
  type BootMode,
  type PxeSettings,
  type Server,
  type ServerBootConfiguration,
} from '../../api/pxe/index.js';
import type { Kube, Stores } from '../../clients/kubernetes/index.js';
import { ownerOf } from './children.js';
import type { BootSecrets } from './secrets.js';

export type Children = Partial<Record<BootMode, BootConfig>>;

/** Everything that the work under one name depends on. What is being deleted counts as gone. */
export interface BootObjects {
  sbc?: ServerBootConfiguration;
  server?: Server;
  children: Children;
  /** The Ignition Secrets that are named and exist. */
  secrets: Secret[];
}

export function alive<T extends KubeObject>(object: T | undefined): T | undefined {
  return object?.metadata.deletionTimestamp ? undefined : object;
}

export function handMadeOf(children: Children): [BootMode, BootConfig][] {
  return (Object.entries(children) as [BootMode, BootConfig | undefined][]).flatMap(
    ([mode, child]): [BootMode, BootConfig][] => (child && !ownerOf(child) ? [[mode, child]] : []),
  );
}

export async function readChildren(kube: Kube, ref: ObjectRef, modes: BootMode[]): Promise<Children> {
  const entries = modes.map(async (mode) => [mode, alive(await kube.get(bootModes[mode].kind, ref))]);
  return Object.fromEntries(await Promise.all(entries)) as Children;
}

/** From the API server. */
export async function readObjects(kube: Kube, ref: ObjectRef, modes: BootMode[]): Promise<BootObjects> {
  const [found, children] = await Promise.all([
    kube.get(serverBootConfigurations, ref),
    readChildren(kube, ref, modes),
  ]);
  const sbc = alive(found);
  // The schemas let any text be a reference, and what is no name must not become part of a path.
  const get = async <T extends KubeObject>(kind: Kind<T>, name = ''): Promise<T | undefined> =>
    isObjectName(name) ? kube.get(kind, kind.namespaced ? { namespace: ref.namespace, name } : { name }) : undefined;
  const [server, ...named] = await Promise.all([
    get(servers, sbc?.spec?.serverRef?.name),
    ...secretNames(sbc, children).map((name) => get(secrets, name)),
  ]);
  return { sbc, server, children, secrets: named.filter((secret) => secret !== undefined) };
}

/** The same from memory. */
export function storedObjects(stores: Stores, held: BootSecrets, ref: ObjectRef, modes: BootMode[]): BootObjects {
  const sbc = alive(stores.of(serverBootConfigurations).get(ref));
  const children: Children = Object.fromEntries(
    modes.map((mode) => [mode, alive(stores.of(bootModes[mode].kind).get(ref))]),
  );
  return {
    sbc,
    server: stores.of(servers).get({ name: sbc?.spec?.serverRef?.name ?? '' }),
    children,
    secrets: secretNames(sbc, children).flatMap((name) => held.get({ namespace: ref.namespace, name }) ?? []),
  };
}

function secretNames(sbc: ServerBootConfiguration | undefined, children: Children): string[] {
  const users = sbc ? [sbc] : handMadeOf(children).map(([, child]) => child);
  return users.flatMap(({ spec }) => spec?.ignitionSecretRef?.name || []);
}

/** What the watch and the boot routes read, beside the Secrets. */
export function bootKinds({ modes }: PxeSettings): Kind[] {
  return [servers, serverBootConfigurations, ...modes.map((mode) => bootModes[mode].kind)];
}
