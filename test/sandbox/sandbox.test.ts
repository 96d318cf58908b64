import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { findProgram, pushCatalog, startCluster, startRegistry, startSandbox } from '../../sandbox/index.js';
import type { ProgramName, Sandbox } from '../../sandbox/index.js';
import { freePort, retryOnPortRace } from '../../sandbox/ports.js';
import { answersOk } from '../../sandbox/probe.js';
import { startServer } from '../../sandbox/process.js';
import { processesNaming, scratch } from './machine.js';

const exec = promisify(execFile);

async function run(line: string, env: Partial<Sandbox['env']> = {}) {
  const [name, ...args] = line.split(' ');
  const { stdout } = await exec(await findProgram(name as ProgramName), args, { env: { HOME: scratch(), ...env } });
  return stdout.trim();
}

async function start(dir?: string) {
  const sandbox = await startSandbox({ dir });
  onTestFinished(() => sandbox.stop());
  return sandbox;
}

function catalog(text: string) {
  const folder = scratch();
  writeFileSync(join(folder, 'catalog.yaml'), text);
  return folder;
}

async function occupy(port: number) {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

test('a sandbox serves the real tools, survives restarts of its parts, and leaves nothing behind', async () => {
  const sandbox = await start();
  const { env } = sandbox;
  expect(await (await fetch(env.SLIPWAY_UI_URL)).text()).toContain('<html');
  expect(statSync(env.KUBECONFIG).mode & 0o777).toBe(0o600);
  await run('kubectl create serviceaccount robot', env);
  const token = await run('kubectl create token robot', env);
  await run('temporal workflow start --type probe --task-queue probe --workflow-id kept', env);

  await Promise.all([sandbox.temporal.restart(), sandbox.cluster.restart()]);
  expect(await run('temporal workflow describe --workflow-id kept', env)).toContain('probe');
  await expect(run(`kubectl --token ${token} get secrets`, env)).rejects.toThrow(/default:robot" cannot list/);

  await sandbox.temporal.restart({ empty: true });
  await expect(run('temporal workflow describe --workflow-id kept', env)).rejects.toThrow(/not found/);

  expect(processesNaming(sandbox.dir)).not.toEqual([]);
  await sandbox.stop();
  expect(existsSync(sandbox.dir)).toBe(false);
  await expect.poll(() => processesNaming(sandbox.dir)).toEqual([]);
});

/** A program of its own that runs a sandbox from the build, in a process group like a terminal's foreground job. */
async function startOwner(dir: string) {
  const source = `
    const { startSandbox } = await import(${JSON.stringify(new URL('../../dist/sandbox/index.js', import.meta.url))});
    const sandbox = await startSandbox({ dir: process.env.STATE });
    process.on('SIGINT', async () => {
      const stillServing = (await fetch(sandbox.env.SLIPWAY_UI_URL)).ok;
      await sandbox.stop();
      process.exitCode = stillServing ? 0 : 1;
    });
    console.log(JSON.stringify(sandbox.env));`;
  const owner = spawn(process.execPath, ['--input-type=module', '--eval', source], {
    detached: true,
    env: { ...process.env, STATE: dir },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void owner.kill('SIGKILL'));
  const exited = once(owner, 'exit');
  const [line] = await Promise.race([once(owner.stdout, 'data'), exited]);
  return { pid: owner.pid!, exited, env: JSON.parse(String(line)) as Sandbox['env'] };
}

test('a kept folder has one owner, and keeps state and ports through SIGKILL and Ctrl-C', async () => {
  const dir = join(scratch(), "état d'essai $HOME");
  const first = await startOwner(dir);
  const { env } = first;
  await run('kubectl create configmap kept', env);
  await run('temporal workflow start --type probe --task-queue probe --workflow-id kept', env);
  const digest = await pushCatalog({ host: env.SLIPWAY_REGISTRY, repository: 'kept', tag: '1', folder: catalog('a') });
  await expect.poll(() => readFileSync(join(dir, 'registry/manifests.json'), 'utf8')).toContain(digest);
  await expect(startSandbox({ dir })).rejects.toThrow(`Another sandbox (process ${first.pid}) is using ${dir}`);

  process.kill(first.pid, 'SIGKILL');
  await first.exited;
  await expect.poll(() => processesNaming(join(dir, '..'))).toEqual([]);

  const second = await startOwner(dir);
  expect(second.env).toEqual(env);
  expect(await run('kubectl get configmap kept -o name', env)).toBe('configmap/kept');
  expect(await run('temporal workflow describe --workflow-id kept', env)).toContain('probe');
  expect(await run(`crane digest ${env.SLIPWAY_REGISTRY}/kept:1`)).toBe(digest);

  expect(processesNaming(join(dir, '..')).map(({ group }) => group)).not.toContain(second.pid);
  process.kill(-second.pid, 'SIGINT');
  expect(await second.exited).toEqual([0, null]);
  await expect.poll(() => processesNaming(join(dir, '..'))).toEqual([]);
});

test('a program that cannot start is reported with the end of its log, and its companions are stopped', async () => {
  const dir = scratch();
  await expect(startCluster({ dir, flags: { 'no-such-flag': '1' } })).rejects.toThrow(
    /kube-apiserver ended while starting.*unknown flag: --no-such-flag/s,
  );
  await expect.poll(() => processesNaming(dir)).toEqual([]);
});

test('a server that loses the race for its port starts on another', async () => {
  const ports = [await occupy(0), await freePort()];
  const command = { program: await findProgram('crane'), logFile: join(scratch(), 'log') };
  const server = await retryOnPortRace(() => {
    const host = `127.0.0.1:${ports.shift()}`;
    return startServer({ ...command, args: ['registry', 'serve', '--address', host] }, () =>
      answersOk(`http://${host}/v2/`),
    );
  });
  await server.kill();
  expect(ports).toEqual([]);
});

test('the registry brings back what anyone pushed, on a new port if the old one is taken', async () => {
  const dir = scratch();
  const first = await startRegistry({ dir });
  onTestFinished(() => first.stop());
  const { host } = first;
  const old = await pushCatalog({ host, repository: 'a/b', tag: 'old', folder: catalog('old') });
  await run(`crane index append -m ${host}/a/b:old -t ${host}/index:1`);
  await run(`crane tag ${host}/a/b:old moved`);
  const current = await pushCatalog({ host, repository: 'a/b', tag: 'moved', folder: catalog('new') });
  await run(`crane delete ${host}/a/b:old`);
  await first.stop();
  await occupy(Number(host.split(':')[1]));

  const second = await startRegistry({ dir });
  onTestFinished(() => second.stop());
  expect(await run(`crane ls ${second.host}/a/b`)).toBe('moved');
  expect(await run(`crane digest ${second.host}/a/b:moved`)).toBe(current);
  expect(await run(`crane validate --remote ${second.host}/index:1`)).toContain('PASS');
  expect(await run(`crane manifest ${second.host}/index:1`)).toContain(old);
});

test("a catalog folder becomes a labelled image whose digest ignores the files' times", async () => {
  const registry = await startRegistry({ dir: scratch() });
  onTestFinished(() => registry.stop());
  const to = { host: registry.host, repository: 'catalog', tag: '1' };
  const aged = catalog('schema: olm.package');
  utimesSync(join(aged, 'catalog.yaml'), 1000, 1000);

  const digest = await pushCatalog({ ...to, folder: aged });
  expect(await pushCatalog({ ...to, folder: catalog('schema: olm.package') })).toBe(digest);
  expect(JSON.parse(await run(`crane config ${to.host}/catalog:1`)).config.Labels).toEqual({
    'operators.operatorframework.io.index.configs.v1': '/configs',
  });
  expect(await run(`crane export ${to.host}/catalog:1 -`)).toMatch(/configs\/catalog\.yaml.*schema: olm\.package/s);
  await expect(pushCatalog({ ...to, folder: join(aged, 'absent') })).rejects.toThrow(/Cannot read the catalog folder/);
});
