import { randomInt } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { blocked, isProblem } from '../api/problem.js';

export const LOOPBACK = '127.0.0.1';

// Below the range that Linux and macOS hand to outgoing connections, so none takes a port while its server restarts.
const FIRST_PORT = 20_000;
const LAST_PORT = 32_000;
const START_ATTEMPTS = 5;

export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    if (await isFree(port)) return port;
  }
  throw blocked('NoFreePort', `Cannot listen on ${LOOPBACK} between ports ${FIRST_PORT} and ${LAST_PORT}`, {
    fix: 'Check that the loopback interface is up and that this user may listen on it.',
  });
}

/** The port that `name` last had in this folder, if it is free; else a new one, remembered in its place. */
export async function rememberedPort(dir: string, name: string): Promise<number> {
  const file = join(dir, `${name}.port`);
  const last = Number(await readFile(file, 'utf8').catch(() => ''));
  if (Number.isInteger(last) && last > 0 && last < 65_536 && (await isFree(last))) return last;
  const port = await freePort();
  await writeFile(file, `${port}\n`);
  return port;
}

/** Another process can take a port between our look and the server's start. */
export async function retryOnPortRace<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (attempt === START_ATTEMPTS || !isProblem(error, 'PortTaken')) throw error;
      await sleep(100 * attempt);
    }
  }
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.once('error', () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}
