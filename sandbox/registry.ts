import { mkdir, readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { keepManifests } from './manifests.js';
import { LOOPBACK, rememberedPort, retryOnPortRace } from './ports.js';
import { answersOk } from './probe.js';
import { startServer } from './process.js';
import { findProgram } from './programs.js';

export interface Registry {
  /** `HOST:PORT`, plain HTTP, no credentials. */
  host: string;
  stop(): Promise<void>;
}

/** An OCI registry whose content is kept in `dir`. */
export async function startRegistry(options: { dir: string }): Promise<Registry> {
  const dir = resolve(options.dir);
  const program = await findProgram('crane');
  const blobs = join(dir, 'blobs');
  const logFile = join(dir, 'registry.log');
  await mkdir(blobs, { recursive: true });

  const { host, server } = await retryOnPortRace(async () => {
    const host = `${LOOPBACK}:${await rememberedPort(dir, 'registry')}`;
    const args = ['registry', 'serve', '--address', host, '--disk', blobs];
    // The log shows that the answer came from this registry, not from one that won the port.
    const isReady = async (): Promise<boolean> =>
      (await answersOk(`http://${host}/v2/`)) && (await readFile(logFile, 'utf8')).includes('GET /v2/');
    return { host, server: await startServer({ program, args, logFile }, isReady) };
  });

  try {
    const keeper = await keepManifests({ host, logFile, file: join(dir, 'manifests.json') });
    let stopping: Promise<void> | undefined;
    return { host, stop: () => (stopping ??= keeper.stop().finally(() => server.kill())) };
  } catch (error) {
    await server.kill();
    throw error;
  }
}
