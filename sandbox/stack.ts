import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { blocked } from '../api/problem.js';
import { applyManifests, Kube, parseManifests } from '../clients/kubernetes/index.js';
import { crdsText } from '../starters/crds.js';
import { SIMULATED_LOGIN, startBmc, type SimulatedBmc } from './bmc/index.js';
import { pathWithHelm } from './helm.js';
import { IbmCloudSimulator } from './ibmcloud/index.js';
import { startSandbox, type Sandbox, type SandboxOptions } from './index.js';
import { LOOPBACK, rememberedPort, retryOnPortRace } from './ports.js';
import { answersOk } from './probe.js';
import { logTail, startServer } from './process.js';

export const cliPath = fileURLToPath(new URL('../starters/cli/main.js', import.meta.url));

/** A sandbox that is kept finds the same machine again. */
const SIMULATED_UUID = '51a71a7e-d000-4000-8000-000000000001';

/** The sandbox with slipway's CRDs and a worker for every lifecycle. */
export interface Stack extends Omit<Sandbox, 'env'> {
  env: Sandbox['env'] & Record<string, string>;
  workerLog: string;
  /** What the worker takes for IBM Cloud. */
  ibmCloud: IbmCloudSimulator;
  /** With one simulated machine, which is off at first. */
  bmc: SimulatedBmc;
  /** Resolves when `stop` aborts, and rejects if the worker dies first. */
  stopped: Promise<void>;
  /** Has something else stopped along with the stack. */
  onStop(stop: () => Promise<void>): void;
}

/** Starts the stack, runs `body`, and stops everything however that ends. */
export async function withStack(
  options: SandboxOptions & { stop: AbortSignal },
  body: (stack: Stack) => Promise<void>,
): Promise<void> {
  const aborted = once(options.stop, 'abort').then(() => undefined);
  // Ctrl-C during an install or a start ends the process, and the programs end with it.
  const sandbox = await Promise.race([startSandbox(options), aborted]);
  if (!sandbox) return;
  const stops = [(): Promise<void> => sandbox.stop()];
  try {
    const PATH = await Promise.race([pathWithHelm(options), aborted]);
    if (PATH === undefined) return;
    await installCrds(sandbox.env);
    const ibmCloud = await IbmCloudSimulator.start();
    stops.unshift(() => ibmCloud.stop());
    const port = await rememberedPort(sandbox.dir, 'bmc');
    const bmc = await startBmc({ ...SIMULATED_LOGIN, uuid: SIMULATED_UUID, port });
    stops.unshift(() => bmc.stop());
    const env: Stack['env'] = { ...sandbox.env, SLIPWAY_SIMULATED_BMC: bmc.address };
    const workerLog = join(sandbox.dir, 'worker.log');
    const worker = await retryOnPortRace(async () => {
      const health = `${LOOPBACK}:${await rememberedPort(sandbox.dir, 'health')}`;
      const boot = `${LOOPBACK}:${await rememberedPort(sandbox.dir, 'boot')}`;
      const catalogs = `${LOOPBACK}:${await rememberedPort(sandbox.dir, 'catalogs')}`;
      env.SLIPWAY_SERVICE_URL = `http://${boot}`;
      const args = [cliPath, 'worker', '--lifecycles', 'all', '--health-listen', health, '--listen', boot];
      const workerEnv = {
        ...withoutCredentials(process.env),
        PATH,
        SLIPWAY_ALLOWED_REGISTRIES: `ghcr.io,${sandbox.registry.host}`,
        SLIPWAY_CATALOG_LISTEN: catalogs,
        SLIPWAY_CATALOG_URL: `http://${catalogs}`,
        ...ibmCloud.env,
        ...env,
      };
      return startServer({ program: process.execPath, args, logFile: workerLog, env: workerEnv }, () =>
        answersOk(`http://${health}/readyz`),
      );
    });
    stops.unshift(() => worker.kill());

    const died = worker.ended.then((how) => {
      throw blocked('WorkerEnded', `The sandbox's worker ended (${how}):\n${logTail(workerLog)}`);
    });
    const stopped = Promise.race([aborted, died]);
    await Promise.race([
      body({ ...sandbox, env, workerLog, ibmCloud, bmc, stopped, onStop: (stop) => void stops.unshift(stop) }),
      stopped,
    ]);
  } finally {
    for (const stop of stops) await stop();
  }
}

/** The user's variables without those that would lead to their real Temporal or cloud. */
export function withoutCredentials(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const kept = Object.entries(env).filter(
    ([name]) => !/^(TEMPORAL_|IC_|IBMCLOUD_|BM_|BLUEMIX_|POWERVS_|SLIPWAY_IBM_|SLIPWAY_CONTEXT$)/.test(name),
  );
  return { ...Object.fromEntries(kept), TEMPORAL_CONFIG_FILE: join(tmpdir(), `slipway-no-profile-${randomUUID()}`) };
}

export function exportLines(env: Record<string, string>): string {
  const quoted = (value: string): string =>
    /^[\w@%+=:,./-]+$/.test(value) ? value : `'${value.replaceAll("'", "'\\''")}'`;
  return Object.entries(env)
    .map(([name, value]) => `export ${name}=${quoted(value)}`)
    .join('\n');
}

export async function installCrds(env: NodeJS.ProcessEnv, lifecycles: string[] = []): Promise<void> {
  const kube = await Kube.fromEnvironment(env);
  try {
    for await (const _ of applyManifests(kube, parseManifests(Buffer.from(crdsText(lifecycles)), 'CRDs'), {
      manager: 'slipway-apply',
    }));
  } finally {
    await kube.close();
  }
}
