import { execFile, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { findProgram, startTemporal } from '../../sandbox/index.js';
import { scratch } from './machine.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const required = { POSTGRES_PASSWORD: 'example', SLIPWAY_LIFECYCLES: 'catalog,pxe', SLIPWAY_KUBECONFIG: '/srv/config' };

function config(variables: Record<string, string> = required) {
  const args = ['--file', 'docker-compose.yml', '--env-file', '/dev/null', 'config', '--format', 'json'];
  const env = { PATH: process.env.PATH, HOME: scratch(), ...variables };
  return spawnSync('docker-compose', args, { cwd: root, env, encoding: 'utf8' });
}
const services = (): Record<string, any> => JSON.parse(config().stdout).services;

describe('docker-compose.yml', () => {
  beforeEach(({ skip }) => {
    const isAbsent = spawnSync('docker-compose', ['version']).error !== undefined;
    skip(isAbsent && !process.env.CI, 'docker-compose is not on PATH');
  });

  test('publishes only Temporal and its UI, on loopback', () => {
    const published = Object.entries(services()).flatMap(([name, { ports = [] }]) =>
      ports.map((port: any) => `${name} ${port.host_ip}:${port.published}`),
    );
    expect(published).toEqual(['temporal 127.0.0.1:7233', 'ui 127.0.0.1:8233']);
  });

  test('starts each service after what it needs', () => {
    expect(services()).toMatchObject({
      schema: { depends_on: { postgres: { condition: 'service_healthy' } } },
      temporal: { depends_on: { schema: { condition: 'service_completed_successfully' } } },
      namespace: { depends_on: { temporal: { condition: 'service_healthy' } } },
      worker: { depends_on: { namespace: { condition: 'service_completed_successfully' } } },
    });
  });

  test('runs the chosen lifecycles with the kubeconfig mounted read-only, and keeps the database', () => {
    const { worker, postgres } = services();
    expect(worker.command.join(' ')).toBe('worker --lifecycles catalog,pxe --health-listen 127.0.0.1:8081');
    expect(worker.volumes).toMatchObject([
      { source: '/srv/config', target: worker.environment.KUBECONFIG, read_only: true },
    ]);
    expect(postgres.volumes).toMatchObject([{ type: 'volume', source: 'postgres' }]);
  });

  test('mounts every file that a service names', () => {
    const { schema, namespace, temporal } = services();
    const named = [
      [schema, schema.entrypoint[1]],
      [namespace, namespace.entrypoint[1]],
      [temporal, temporal.environment.DYNAMIC_CONFIG_FILE_PATH],
    ];
    const onHost = named.map(([{ volumes }, file]) => file.replace(volumes[0].target, volumes[0].source));
    expect(onHost.filter((file) => !existsSync(file))).toEqual([]);
  });

  test.for(Object.keys(required))('refuses to start without %s', (name) => {
    const { status, stderr } = config({ ...required, [name]: '' });
    expect(status).not.toBe(0);
    expect(stderr).toContain(name);
  });
});

test('the namespace script creates the namespace, and is safe to repeat', async () => {
  const temporal = await startTemporal({ dir: scratch() });
  onTestFinished(() => temporal.stop());
  const program = await findProgram('temporal');
  const env = {
    PATH: dirname(program) + delimiter + process.env.PATH,
    HOME: scratch(),
    TEMPORAL_ADDRESS: temporal.address,
    TEMPORAL_NAMESPACE: 'made',
  };
  const exec = promisify(execFile);
  for (let run = 0; run < 2; run++) await exec('/bin/sh', [join(root, 'deploy/compose/namespace.sh')], { env });

  const { stdout } = await exec(program, ['operator', 'namespace', 'describe', '-n', 'made', '-o', 'json'], { env });
  expect(JSON.parse(stdout).config.workflowExecutionRetentionTtl).toBe(`${30 * 24 * 3600}s`);
});
