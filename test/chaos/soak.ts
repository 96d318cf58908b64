/** `npm run chaos`: three workers and real servers under seeded faults, and then the five promises. IBM Cloud is simulated. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { parseDuration } from '../../api/duration.js';
import { IbmCloudSimulator } from '../../sandbox/ibmcloud/index.js';
import { writeKubeconfig } from '../../sandbox/kubeconfig.js';
import { crdsText } from '../../starters/crds.js';
import { listObjects } from '../../starters/status.js';
import { catalogSource } from '../catalog/support.js';
import { startWorld } from '../node/fixtures.js';
import { workerArgs } from '../pxe/site.js';
import { whyNoHosts } from '../support/hosts/index.js';
import { dockerConfigJson, startDockerRegistry } from '../support/registry.js';
import { startRelay, type Relay } from '../support/relay.js';
import { eventually } from '../support/stack.js';
import * as workloads from './workloads.js';

const SEED = Number(process.env.SLIPWAY_CHAOS_SEED ?? 1);
const DURATION_MS = parseDuration(process.env.SLIPWAY_CHAOS_DURATION ?? '20m')!;
const PATIENCE_MS = 900_000;
const PASSWORD = 'MARKER-registry-password';

const portOf = (address: string) => Number(address.split(':').at(-1));
const retrying = <T>(work: () => Promise<T>) => eventually(work, PATIENCE_MS);

function seededPick(): workloads.Pick {
  const numbers = fc.sample(fc.noBias(fc.nat()), { seed: SEED, numRuns: 100_000 });
  return (choices) => choices[numbers.pop()! % choices.length]!;
}

test(
  `the promises hold after ${DURATION_MS / 1000} s of faults with seed ${SEED}`,
  { timeout: DURATION_MS + 3 * PATIENCE_MS },
  async ({ skip }) => {
    skip(Boolean(whyNoHosts()), whyNoHosts());
    const [world, registry, ibm] = await Promise.all([
      startWorld(),
      startDockerRegistry({ auth: { kind: 'basic', username: 'robot', password: PASSWORD } }),
      IbmCloudSimulator.start(),
    ]);
    const { stack } = world;
    const links = {
      temporal: await startRelay(portOf(stack.temporal.address)),
      kubernetes: await startRelay(portOf(stack.proxy.url)),
    };
    const loads: workloads.Workload[] = [];
    onTestFinished(async () => {
      await Promise.all([
        ...loads.map(async (load) => load.stop?.()),
        registry.stop(),
        ibm.stop(),
        links.temporal.stop(),
        links.kubernetes.stop(),
      ]);
      await world.stop();
    }, 120_000);

    const pull = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace: 'default', name: 'pull' },
      stringData: { '.dockerconfigjson': dockerConfigJson(registry.host, 'robot', PASSWORD) },
    };
    await stack.apply(
      crdsText(['catalog', 'pxe', 'powervs', 'tenant', 'site']),
      pull,
      catalogSource('hopeless', 'Not An Image'),
    );
    const KUBECONFIG = join(stack.dir, 'relayed-kubeconfig');
    await writeKubeconfig(KUBECONFIG, {
      url: `https://127.0.0.1:${links.kubernetes.port}`,
      ca: readFileSync(stack.cluster.caFile, 'utf8'),
      token: stack.cluster.token,
    });
    const env = { ...ibm.env, KUBECONFIG, TEMPORAL_ADDRESS: `127.0.0.1:${links.temporal.port}` };
    const args = workerArgs(registry, '--pull-secret', 'default/pull', '--sweep-interval', '15s');
    const startWorker = () => retrying(() => stack.startWorker('all', { args, env }));
    const workers = await Promise.all([0, 1, 2].map(startWorker));
    const guest = await world.lab.addHost();
    loads.push(
      await workloads.catalogs(stack, registry),
      await workloads.bootConfigurations(stack, registry),
      await workloads.tenant(stack),
      await workloads.simulatedPowerVS(stack, ibm),
      await workloads.node(world, guest, retrying),
    );

    const pick = seededPick();
    let recorded = '';
    const replaceWorker = (signal: NodeJS.Signals) => async () => {
      const index = pick([0, 1, 2]);
      await workers[index]!.kill(signal);
      workers[index] = await startWorker();
    };
    const awhile = async (begin: () => void, end: () => void) => {
      begin();
      await sleep(pick([500, 2000, 9000]));
      end();
    };
    const freeze = (link: Relay) => () =>
      awhile(
        () => link.freeze(),
        () => link.thaw(),
      );
    const faults: Record<string, () => unknown> = {
      'worker killed': replaceWorker('SIGKILL'),
      'worker stopped': replaceWorker('SIGTERM'),
      'Temporal restarted': () => stack.temporal.restart(),
      async 'Temporal emptied'() {
        recorded += await retrying(() => stack.everythingRecorded());
        await stack.temporal.restart({ empty: true });
      },
      'API server restarted': () => stack.cluster.restart(),
      'Temporal connections reset': () => links.temporal.resetAll(),
      'Kubernetes connections reset': () => links.kubernetes.resetAll(),
      'Temporal connections frozen': freeze(links.temporal),
      'Kubernetes connections frozen': freeze(links.kubernetes),
      'Kubernetes reply lost': () =>
        stack.proxy.dropReplyOnce({ method: pick(['POST', 'PATCH', 'DELETE']), path: /\/apis\// }),
      'SSH connections cut': () => guest.cutConnections(),
      'registry away': () =>
        awhile(
          () => registry.setOutage(true),
          () => registry.setOutage(false),
        ),
      'simulated IBM Cloud fault': () =>
        ibm.inject(pick(['429', '500', 'html-502', 'dropped'] as const), /^(POST|DELETE) /),
    };
    const counts: Record<string, number> = {};
    for (const end = Date.now() + DURATION_MS; Date.now() < end; await sleep(pick([200, 1000, 2000]))) {
      const load = pick(loads);
      await retrying(() => load.edit(pick));
      const name = pick(Object.keys(faults));
      counts[name] = (counts[name] ?? 0) + 1;
      await faults[name]!();
    }
    console.log(`${Object.values(counts).reduce((sum, count) => sum + count)} faults, each after an edit:`, counts);

    // It finishes, with nothing done twice.
    const calmAt = Date.now();
    for (const load of loads) await retrying(() => load.check());
    await retrying(async () =>
      expect((await stack.slipway.list()).filter(({ state }) => state !== 'Ready').map(({ id }) => id)).toEqual([
        'catalog/hopeless',
      ]),
    );
    await retrying(async () => expect(await stack.runs("ExecutionStatus = 'Running'")).toEqual([]));
    console.log(`Settled ${((Date.now() - calmAt) / 1000).toFixed(0)} s after the last fault`);

    // It says why.
    expect(await stack.slipway.status('catalog/hopeless')).toMatchObject({
      state: 'Failed',
      message: expect.stringContaining('Not An Image'),
      fix: expect.any(String),
    });

    // It is quiet. A catalog that is polled notes the time.
    stack.proxy.clear();
    for (const { id, state } of await stack.slipway.list())
      if (state === 'Ready') await (await stack.slipway.sync(id)).result();
    expect(stack.writes().filter(({ path }) => !/catalogsources\/\w+\/status$/.test(path))).toEqual([]);
    for (const load of loads) await load.check();

    // It keeps secrets.
    recorded +=
      (await stack.everythingRecorded()) + JSON.stringify((await listObjects(stack.kube)).map(({ object }) => object));
    const secrets = [PASSWORD, stack.cluster.token, ...loads.flatMap((load) => load.secrets)];
    expect(secrets.filter((secret) => recorded.includes(secret))).toEqual([]);
  },
);
