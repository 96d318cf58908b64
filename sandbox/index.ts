import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { blocked, messageOf } from '../api/problem.js';
import { startCluster, type Cluster } from './cluster.js';
import { tryLock } from './lock.js';
import { findProgram, type Progress } from './programs.js';
import { startRegistry, type Registry } from './registry.js';
import { startTemporal, TEMPORAL_NAMESPACE, type TemporalServer } from './temporal.js';

export { startCluster, type Cluster, type ClusterOptions } from './cluster.js';
export { findProgram, type ProgramName } from './programs.js';
export { pushCatalog, pushImage } from './push.js';
export { startRegistry, type Registry } from './registry.js';
export { startTemporal, type TemporalServer } from './temporal.js';

export interface SandboxOptions extends Progress {
  /** Keeps the state between runs. Default: a temporary folder, removed at stop. */
  dir?: string;
}

export interface Sandbox {
  dir: string;
  temporal: TemporalServer;
  cluster: Cluster;
  registry: Registry;
  /** The variables that point slipway, kubectl and Temporal's CLI at this sandbox. */
  env: Record<'TEMPORAL_ADDRESS' | 'TEMPORAL_NAMESPACE' | 'KUBECONFIG' | 'SLIPWAY_UI_URL' | 'SLIPWAY_REGISTRY', string>;
  stop(): Promise<void>;
}

/** Starts Temporal with its UI, a Kubernetes API server and a registry. If one fails, nothing is left running. */
export async function startSandbox({ dir: keptDir, onProgress }: SandboxOptions = {}): Promise<Sandbox> {
  for (const name of ['temporal', 'etcd', 'kube-apiserver', 'crane'] as const) await findProgram(name, { onProgress });

  const { dir, release } = keptDir === undefined ? await temporaryFolder() : await claimFolder(resolve(keptDir));
  onProgress?.('Starting Temporal, a Kubernetes API server and a registry');
  const starting = [
    startTemporal({ dir: join(dir, 'temporal'), ui: true }),
    startCluster({ dir: join(dir, 'cluster') }),
    startRegistry({ dir: join(dir, 'registry') }),
  ] as const;
  const started = (await Promise.allSettled(starting)).flatMap((part) =>
    part.status === 'fulfilled' ? part.value : [],
  );

  async function stopAll(): Promise<void> {
    const stops = started.map((part) => part.stop());
    await Promise.allSettled(stops);
    await release();
    await Promise.all(stops);
  }
  let stopping: Promise<void> | undefined;
  const stop = (): Promise<void> => (stopping ??= stopAll());

  if (started.length < starting.length) await stop();
  const [temporal, cluster, registry] = await Promise.all(starting);
  const env = {
    TEMPORAL_ADDRESS: temporal.address,
    TEMPORAL_NAMESPACE,
    KUBECONFIG: cluster.kubeconfig,
    SLIPWAY_UI_URL: temporal.uiUrl ?? '',
    SLIPWAY_REGISTRY: registry.host,
  };
  return { dir, temporal, cluster, registry, env, stop };
}

interface Folder {
  dir: string;
  release: () => Promise<void>;
}

async function temporaryFolder(): Promise<Folder> {
  const dir = await mkdtemp(join(tmpdir(), 'slipway-sandbox-'));
  return { dir, release: () => rm(dir, { recursive: true, force: true, maxRetries: 3 }) };
}

async function claimFolder(dir: string): Promise<Folder> {
  const lockFolder = join(dir, 'sandbox.lock');
  await mkdir(lockFolder, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw blocked('SandboxFolderUnusable', `Cannot keep the sandbox in ${dir}: ${messageOf(error)}`, {
      fix: 'Choose a folder that you can write to.',
    });
  });
  const lock = tryLock(lockFolder);
  if ('heldBy' in lock) {
    throw blocked('SandboxInUse', `Another sandbox (process ${lock.heldBy}) is using ${dir}`, {
      fix: `Stop it or choose another folder. If that process is no sandbox, delete ${lockFolder}.`,
    });
  }
  return { dir, release: async () => lock.release() };
}
