/** What a soak keeps changing. Each workload edits its objects at random, and knows the state that they must end in. */
import { join } from 'node:path';
import { expect } from 'vitest';
import { bundles } from '../../api/catalog.js';
import { ipxeBootConfigs } from '../../api/pxe.js';
import { Kube } from '../../clients/kubernetes/index.js';
import {
  createGuestsNamespace,
  reportInfrastructure,
  reportMachines,
  type IbmCloudSimulator,
} from '../../sandbox/ibmcloud/index.js';
import { startCluster } from '../../sandbox/index.js';
import { catalogFiles, catalogSource, objectsOf, packageEntries, versions } from '../catalog/support.js';
import type { World } from '../node/fixtures.js';
import { madeFor, NOTHING, provisioned, seed } from '../powervs/setup.js';
import { configuration, machine, MARKER, pushOs, refTo, statusOf } from '../pxe/site.js';
import type { DockerRegistry } from '../support/registry.js';
import type { Stack } from '../support/stack.js';
import { addPlane, BOTH_ADDONS, kubeconfigLike, locate, objectsIn } from '../tenant/support.js';

export type Pick = <T>(choices: readonly T[]) => T;

export interface Workload {
  edit(pick: Pick): Promise<unknown>;
  /** Throws until everything has ended as it should, with nothing made twice. */
  check(): Promise<void>;
  /** What must be in no history, log or object. */
  secrets: string[];
  stop?(): Promise<unknown>;
}

export async function catalogs(stack: Stack, registry: DockerRegistry): Promise<Workload> {
  const sizes = [5, 30, 60];
  for (const size of sizes)
    await registry.pushCatalog(`ship:${size}`, catalogFiles(...packageEntries('ship', versions(size))));
  // Both hold the same package, so they also compete for names.
  const wanted: Record<string, number> = { first: 5, second: 30 };
  const apply = (name: string) =>
    stack.apply(catalogSource(name, `${registry.host}/ship:${wanted[name]}`, { pollingInterval: '24h' }));
  await Promise.all(Object.keys(wanted).map(apply));
  return {
    secrets: [],
    async edit(pick) {
      const [name, size] = [pick(Object.keys(wanted)), pick([0, ...sizes])];
      if (size === 0) return stack.kube.delete(bundles, { name: 'ship.v1.0.0' });
      wanted[name] = size;
      return apply(name);
    },
    async check() {
      for (const [name, size] of Object.entries(wanted)) {
        const objects = await objectsOf(stack.kube, name);
        expect([objects.packages.length, objects.bundles.length]).toEqual([1, size]);
      }
    },
  };
}

export async function bootConfigurations(stack: Stack, registry: DockerRegistry): Promise<Workload> {
  const images = [await pushOs(registry, 'os:1'), await pushOs(registry, 'os:2')];
  const wanted = new Map(['a', 'b', 'c', 'd'].map((name) => [name, images[0]!]));
  for (const [name, { image }] of wanted) await stack.apply(...machine(name, image));
  return {
    secrets: [MARKER],
    async edit(pick) {
      const [name, image] = [pick([...wanted.keys()]), pick([undefined, ...images])];
      if (!image) return stack.kube.delete(ipxeBootConfigs, refTo(name));
      wanted.set(name, image);
      return stack.apply(configuration(name, image.image));
    },
    async check() {
      for (const [name, { layers }] of wanted) {
        expect(await statusOf(stack, name)).toMatchObject({ state: 'Ready', current: true });
        expect((await stack.kube.get(ipxeBootConfigs, refTo(name)))?.spec?.kernelURL).toContain(
          layers[0]!.digest.slice(7),
        );
      }
    },
  };
}

export async function tenant(stack: Stack): Promise<Workload> {
  const cluster = await startCluster({ dir: join(stack.dir, 'tenant') });
  const kube = await Kube.fromEnvironment({ KUBECONFIG: cluster.kubeconfig });
  const id = await addPlane(stack, 'hosted', {
    kubeconfig: kubeconfigLike(cluster.kubeconfig),
    spec: { addons: BOTH_ADDONS },
  });
  await stack.untilState(id, 'Ready', 300_000);
  const names = Object.keys(await objectsIn(kube));
  return {
    secrets: [cluster.token],
    async edit(pick) {
      await kube.delete(...locate(pick(names)));
      await stack.slipway.sync(id);
    },
    async check() {
      // A request to sync is lost with Temporal's database. The drift check would follow in ten minutes.
      if (Object.keys(await objectsIn(kube)).length < names.length) await stack.client.schedule.getHandle(id).trigger();
      expect(Object.keys(await objectsIn(kube))).toEqual(names);
    },
    stop: () => Promise.all([kube.close(), cluster.stop()]),
  };
}

/** Runs one piece of work at a time in the background, and keeps its failure for the check. */
function inTurn() {
  const turn = { busy: false, failures: [] as unknown[] };
  const begin = (work: () => Promise<unknown>) => {
    if (turn.busy) return;
    turn.busy = true;
    void work()
      .catch((error) => turn.failures.push(error))
      .finally(() => (turn.busy = false));
  };
  return { begin, check: () => expect(turn).toEqual({ busy: false, failures: [] }) };
}

export async function simulatedPowerVS(stack: Stack, ibm: IbmCloudSimulator): Promise<Workload> {
  const cluster = seed(ibm, 'soak');
  await createGuestsNamespace(stack.kube);
  await Promise.all([reportInfrastructure(stack.kube, cluster), reportMachines(stack.kube, cluster)]);
  const turn = inTurn();
  let up = false;
  const toggle = async () => {
    up = !up;
    if (up) await stack.slipway.execute('provisionPowerVS', cluster.provision);
    else await stack.slipway.execute('destroyPowerVS', { ...cluster.input, bootstrapAddress: '192.168.0.10' });
    expect(madeFor(ibm, cluster)).toEqual(up ? provisioned(cluster) : NOTHING);
  };
  turn.begin(toggle);
  return { secrets: [ibm.apiKey], edit: async () => turn.begin(toggle), check: async () => turn.check() };
}

export async function node(
  world: World,
  guest: Awaited<ReturnType<World['lab']['addHost']>>,
  retrying: <T>(work: () => Promise<T>) => Promise<T>,
): Promise<Workload> {
  const turn = inTurn();
  let lives = 0;
  const provision = async () => {
    lives++;
    await retrying(() => world.create('host', guest));
    await world.ready('host', 900_000);
    expect((await guest.sh('cat /root/joins')).split('\n')).toHaveLength(lives);
  };
  turn.begin(provision);
  return {
    secrets: [world.token.split('.')[1]!, world.lab.credentials.privateKey.split('\n')[2]!],
    edit: async () => turn.begin(() => retrying(() => world.remove('host', 900_000)).then(provision)),
    check: async () => turn.check(),
  };
}
