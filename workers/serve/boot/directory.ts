import { layersServedBy, ownerOf } from '../../../activities/pxe/children.js';
import { saysReady } from '../../../activities/pxe/conditions.js';
import { rolesOf } from '../../../activities/pxe/layers.js';
import { alive, bootKinds } from '../../../activities/pxe/objects.js';
import { addressIn, type LayerAddress } from '../../../activities/pxe/urls.js';
import { keyOf } from '../../../api/kubernetes.js';
import {
  bootModes,
  serverBootConfigurations,
  servers,
  type BootConfig,
  type BootMode,
  type PxeSettings,
  type Server,
  type ServerBootConfiguration,
} from '../../../api/pxe/index.js';
import type { Stores } from '../../../clients/kubernetes/index.js';
import { canonicalAddress } from './peers.js';
import { notYet } from './refusal.js';

export interface Entry {
  mode: BootMode;
  child: BootConfig;
}

const uuidKey = (uuid = ''): string => `uuid ${uuid.toLowerCase()}`;
const addressKey = (address: string): string => `address ${canonicalAddress(address)}`;
const layerKey = ({ imageName, digest }: LayerAddress): string => `layer ${imageName} ${digest}`;

/** Tells from memory what a machine is to boot. It asks neither Temporal nor the API server. */
export class BootDirectory {
  readonly #stores: Stores;
  readonly #settings: PxeSettings;
  readonly #children: Map<BootMode, (key: string) => BootConfig[]>;
  readonly #servers: (key: string) => Server[];
  readonly #configurations: (serverName: string) => ServerBootConfiguration[];

  constructor(stores: Stores, settings: PxeSettings) {
    this.#stores = stores;
    this.#settings = settings;
    this.#servers = stores.of(servers).index(({ spec }) => [uuidKey(spec?.systemUUID)]);
    this.#configurations = stores.of(serverBootConfigurations).index(({ spec }) => [spec?.serverRef?.name ?? '']);
    const keysOf = (mode: BootMode, { spec }: BootConfig): string[] => [
      uuidKey(spec?.systemUUID),
      ...(spec?.networkIdentifiers ?? []).map(addressKey),
      ...rolesOf(mode)
        .flatMap((role) => addressIn(spec, role, settings) ?? [])
        .map(layerKey),
    ];
    this.#children = new Map(
      settings.modes.map((mode) => [mode, stores.of(bootModes[mode].kind).index((child) => keysOf(mode, child))]),
    );
  }

  /** The first of the modes that has a boot config for the machine. Throws if it may not be served yet. */
  byUuid(uuid: string, modes: BootMode[]): Entry | undefined {
    for (const mode of modes) {
      const entry = this.#choose(mode, uuidKey(uuid));
      if (entry) return entry;
    }
    const expected = this.#servers(uuidKey(uuid)).flatMap(({ metadata }) => this.#configurations(metadata.name));
    if (expected.some(alive) && modes.some((mode) => this.#children.has(mode)))
      throw notYet('The boot configuration is not Ready');
    return undefined;
  }

  byAddress(address: string): Entry | undefined {
    return this.#choose('http', addressKey(address));
  }

  /** Ready or not: a machine that has begun to boot may finish. */
  namesLayer(address: LayerAddress): boolean {
    return this.#settings.modes.some((mode) => this.#live(mode, layerKey(address)).length > 0);
  }

  get synced(): boolean {
    return bootKinds(this.#settings).every((kind) => this.#stores.of(kind).synced);
  }

  #choose(mode: BootMode, key: string): Entry | undefined {
    const candidates = this.#live(mode, key);
    const child = candidates.length > 1 ? this.#chosenByServer(candidates) : candidates[0];
    if (!child) return undefined;
    const owner = this.#ownerOf(child);
    if (owner && !(saysReady(owner, mode) && layersServedBy(child, owner, mode, this.#settings))) {
      throw notYet('The boot configuration is not Ready');
    }
    return { mode, child };
  }

  #chosenByServer(candidates: BootConfig[]): BootConfig {
    for (const { spec, status } of candidates.flatMap((child) => this.#servers(uuidKey(child.spec?.systemUUID)))) {
      const refs = [spec?.bootConfigurationRef, spec?.maintenanceBootConfigurationRef];
      for (const ref of status?.state === 'Maintenance' ? refs.toReversed() : refs) {
        const chosen = candidates.find((child) => {
          const owner = this.#ownerOf(child);
          return ref && owner && keyOf(owner.metadata) === keyOf(ref);
        });
        if (chosen) return chosen;
      }
    }
    throw notYet("Several boot configs are for this machine, and its Server's bootConfigurationRef names none of them");
  }

  /** Without those that only wait for the garbage collector. */
  #live(mode: BootMode, key: string): BootConfig[] {
    return (this.#children.get(mode)?.(key) ?? []).filter(
      (child) => alive(child) && (!ownerOf(child) || this.#ownerOf(child)),
    );
  }

  #ownerOf(child: BootConfig): ServerBootConfiguration | undefined {
    const reference = ownerOf(child);
    if (!reference) return undefined;
    const owner = this.#stores
      .of(serverBootConfigurations)
      .get({ namespace: child.metadata.namespace, name: reference.name });
    return owner?.metadata.uid === reference.uid ? alive(owner) : undefined;
  }
}
