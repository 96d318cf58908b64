/** The embedded stack: Temporal, an API server and a Site worker, with all that they know in one private folder. */
import { existsSync } from 'node:fs';
import { chmod, mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { blocked, messageOf } from '../api/problem.js';
import { startCluster } from './cluster.js';
import { writeWhole } from './files.js';
import { pathWithHelm } from './helm.js';
import { tryLock } from './lock.js';
import { freePort, LOOPBACK, retryOnPortRace } from './ports.js';
import { answersOk } from './probe.js';
import { startServer } from './process.js';
import { findProgram, type Progress } from './programs.js';
import { cliPath, installCrds, withoutCredentials } from './stack.js';
import { startTemporal, TEMPORAL_NAMESPACE } from './temporal.js';

export interface StateOptions extends Progress {
  dir: string;
  /** Make the folder if it is new. Default: false. */
  create?: boolean;
}

export interface State {
  /** In place of the process's own: the variables that lead to this stack, and to no other. */
  env: NodeJS.ProcessEnv;
  /** It was not running, so it runs only until `close`. */
  isStarted: boolean;
  close(): Promise<void>;
}

const LOCK = 'lock';

/** Starts the stack, unless another command is running it. */
export async function openState({ dir: given, create, onProgress }: StateOptions): Promise<State> {
  const dir = resolve(given);
  await claimFolder(dir, create);
  for (; ; await sleep(200 + Math.random() * 200)) {
    const lock = tryLock(join(dir, LOCK));
    if ('release' in lock) return start(dir, lock.release, { onProgress });
    // It is written once that process has the stack up.
    const addresses = await readFile(addressesOf(dir, lock.heldBy), 'utf8').catch(() => undefined);
    if (addresses === undefined) continue;
    return {
      env: environmentWith(JSON.parse(addresses) as NodeJS.ProcessEnv),
      isStarted: false,
      close: () => Promise.resolve(),
    };
  }
}

const addressesOf = (dir: string, pid: number): string => join(dir, 'running', `${pid}.json`);

function environmentWith(addresses: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { ...withoutCredentials(process.env), ...addresses };
}

async function claimFolder(dir: string, create = false): Promise<void> {
  if (!existsSync(join(dir, LOCK))) {
    if (!create)
      throw blocked('InvalidInput', `${dir} holds no state of slipway's`, {
        fix: 'Give the folder that `slipway up` made.',
      });
    if ((await readdir(dir).catch(() => [])).length > 0)
      throw blocked('InvalidInput', `${dir} holds other files`, { fix: 'Give --state a new or an empty folder.' });
  }
  try {
    await mkdir(join(dir, LOCK), { recursive: true, mode: 0o700 });
    await chmod(dir, 0o700);
  } catch (error) {
    throw blocked('InvalidInput', `Cannot keep the state in ${dir}: ${messageOf(error)}`, {
      fix: 'Choose a folder of your own.',
    });
  }
}

async function start(dir: string, unlock: () => void, { onProgress }: Progress): Promise<State> {
  const stops: (() => Promise<void>)[] = [];
  const close = async (): Promise<void> => {
    await rm(join(dir, 'running'), { recursive: true, force: true });
    for (const stop of stops) await stop();
    unlock();
  };
  try {
    await rm(join(dir, 'running'), { recursive: true, force: true });
    for (const name of ['temporal', 'etcd', 'kube-apiserver'] as const) await findProgram(name, { onProgress });
    const PATH = await pathWithHelm({ onProgress });
    onProgress?.(`Starting slipway's own Temporal and API server in ${dir}`);
    const starting = [
      startTemporal({ dir: join(dir, 'temporal') }),
      startCluster({ dir: join(dir, 'cluster'), keepsSecrets: true }),
    ] as const;
    for (const part of await Promise.allSettled(starting))
      if (part.status === 'fulfilled') stops.push(() => part.value.stop());
    const [temporal, cluster] = await Promise.all(starting);
    const addresses = { TEMPORAL_ADDRESS: temporal.address, TEMPORAL_NAMESPACE, KUBECONFIG: cluster.kubeconfig, PATH };
    const env = environmentWith(addresses);
    await installCrds(env, ['site']);

    const worker = await retryOnPortRace(async () => {
      const health = `${LOOPBACK}:${await freePort()}`;
      const args = [cliPath, 'worker', '--lifecycles', 'site', '--health-listen', health];
      return startServer({ program: process.execPath, args, logFile: join(dir, 'worker.log'), env }, () =>
        answersOk(`http://${health}/readyz`),
      );
    });
    stops.unshift(() => worker.kill());
    await mkdir(join(dir, 'running'));
    await writeWhole(addressesOf(dir, process.pid), JSON.stringify(addresses));
    return { env, isStarted: true, close };
  } catch (error) {
    await close();
    throw error;
  }
}
