import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { keyOf, refOf, secrets, type KubeObject, type ObjectRef, type Secret } from '../../api/kubernetes.js';
import { messageOf } from '../../api/problem.js';
import { bootModes, serverBootConfigurations, type BootConfigSpec, type PxeSettings } from '../../api/pxe/index.js';
import type { Kube, Store, StoreHealth, Stores } from '../../clients/kubernetes/index.js';

type User = KubeObject & { spec?: Pick<BootConfigSpec, 'ignitionSecretRef' | 'ipxeScriptSecretRef'> };

const retryMs = 2000;

function secretsNamedBy(user: User | undefined): ObjectRef[] {
  const refs = [user?.spec?.ignitionSecretRef, user?.spec?.ipxeScriptSecretRef];
  return refs.flatMap((ref) => (ref?.name ? { namespace: user?.metadata.namespace, name: ref.name } : []));
}

/** Holds the Secrets that boot configurations name. Of all others it watches the metadata alone. */
export class BootSecrets {
  /** Resolves once each Secret that was named at the start has been asked for. */
  readonly ready: Promise<void>;
  readonly #kube: Kube;
  readonly #signal: AbortSignal;
  readonly #listed: Store<Secret>;
  readonly #users: ((key: string) => User[])[];
  readonly #held = new Map<string, { version?: string; secret?: Secret }>();
  readonly #reading = new Map<string, Promise<void>>();
  readonly #errors = new Map<string, string>();
  readonly #listeners: ((user: ObjectRef) => void)[] = [];
  readonly #turn = pLimit(8);
  #synced = false;

  constructor({ kube, stores }: { kube: Kube; stores: Stores }, { modes }: PxeSettings, signal: AbortSignal) {
    this.#kube = kube.within(signal);
    this.#signal = signal;
    this.#listed = stores.of(secrets, { metadataOnly: true });
    const kinds = [serverBootConfigurations, ...modes.map((mode) => bootModes[mode].kind)];
    const users = kinds.map((kind) => stores.of<User>(kind));
    this.#users = users.map((store) => store.index((user) => secretsNamedBy(user).map(keyOf)));
    for (const store of users)
      store.onChange((user, old) => [user, old].flatMap(secretsNamedBy).forEach((ref) => this.#follow(ref)));
    this.#listed.onChange((secret, old) => {
      const changed = secret ?? old;
      if (changed) this.#follow(refOf(changed));
    });
    this.ready = Promise.all([this.#listed, ...users].map(({ ready }) => ready)).then(async () => {
      for (const ref of users.flatMap((store) => store.list().flatMap(secretsNamedBy))) this.#follow(ref);
      await Promise.all(this.#reading.values());
      this.#synced = true;
    });
  }

  get health(): StoreHealth {
    const { health } = this.#listed;
    return { ...health, synced: this.#synced, error: health.error ?? [...this.#errors.values()][0] };
  }

  get(ref: ObjectRef): Secret | undefined {
    return this.#held.get(keyOf(ref))?.secret;
  }

  /** Whether a Secret that the object names is on its way. `onChange` tells when it has come. */
  awaitedBy(user: User | undefined): boolean {
    return secretsNamedBy(user).some((ref) => this.#reading.has(keyOf(ref)));
  }

  /** The listener gets each object that names a Secret which has changed. */
  onChange(listener: (user: ObjectRef) => void): void {
    this.#listeners.push(listener);
  }

  #usersOf(key: string): User[] {
    return this.#users.flatMap((lookUp) => lookUp(key));
  }

  #tell(key: string): void {
    for (const user of this.#usersOf(key)) for (const listener of this.#listeners) listener(refOf(user));
  }

  /** Reads the Secret, or lets it go, so that what is held matches what is listed and named. */
  #follow(ref: ObjectRef): void {
    const key = keyOf(ref);
    if (this.#reading.has(key) || this.#signal.aborted) return;
    const version = this.#listed.get(ref)?.metadata.resourceVersion;
    if (version !== undefined && this.#held.get(key)?.version === version) {
      if (!this.#users.some((lookUp) => lookUp(key).length > 0)) this.#held.delete(key);
    } else if (version !== undefined && this.#usersOf(key).length > 0) {
      this.#reading.set(key, this.#read(ref, version));
    } else {
      this.#errors.delete(key);
      if (this.#held.delete(key)) this.#tell(key);
    }
  }

  /** While the API server is away, the version that is held is still served. */
  async #read(ref: ObjectRef, version: string): Promise<void> {
    const key = keyOf(ref);
    try {
      this.#held.set(key, { version, secret: await this.#turn(() => this.#kube.get(secrets, ref)) });
      this.#errors.delete(key);
    } catch (error) {
      this.#errors.set(key, messageOf(error));
    }
    this.#reading.delete(key);
    if (this.#errors.has(key)) void sleep(retryMs, undefined, { ref: false }).then(() => this.#follow(ref));
    else this.#follow(ref);
    this.#tell(key);
  }
}
