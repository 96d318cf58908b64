import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { ipxeBootConfigs, serverBootConfigurations, servers } from '../../api/pxe/index.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import {
  hasDockerRegistry,
  NO_DOCKER_REGISTRY,
  startDockerRegistry,
  type DockerRegistry,
} from '../support/registry.js';
import { startStack, type Stack } from '../support/stack.js';
import {
  configuration,
  idOf,
  machine,
  pushOs,
  refTo,
  secret,
  server,
  statusOf,
  untilReady,
  workerArgs,
} from './site.js';

let stack: Stack;
let registry: DockerRegistry;

beforeAll(async () => {
  if (hasDockerRegistry) [stack, registry] = await Promise.all([startStack({ crds: ['pxe'] }), startDockerRegistry()]);
});
beforeEach(({ skip }) => skip(!hasDockerRegistry, NO_DOCKER_REGISTRY));
afterAll(() => Promise.all([stack?.stop(), registry?.stop()]));

test('a worker without a service URL says so, and one that has it heals the configuration', async () => {
  const lacking = await stack.startWorker('pxe');
  await stack.apply(...machine('first', (await pushOs(registry, 'os/first:v1')).image));
  await stack.untilState(idOf('first'), 'Failed');
  expect(await statusOf(stack, 'first')).toMatchObject({
    state: 'Pending',
    message: expect.stringContaining('--service-url'),
  });
  expect((await fetch(`${lacking.bootUrl}/ipxe/`)).status).toBe(503);
  await lacking.kill('SIGTERM');

  const worker = await stack.startWorker('pxe', { args: workerArgs(registry) });
  await untilReady(stack, 'first');
  await worker.kill('SIGTERM');
});

test(
  'a restart over 500 settled configurations only repairs the child that was deleted',
  { timeout: 1_200_000 },
  async () => {
    const { image } = await pushOs(registry, 'os/fleet:v1');
    await stack.apply(secret('fleet'));
    await forEachAtOnce(
      Array.from({ length: 500 }, (_, index) => `m${index}`),
      16,
      async (name) => {
        await stack.kube.create(servers, server(name));
        await stack.kube.create(
          serverBootConfigurations,
          configuration(name, image, { ignitionSecretRef: { name: 'fleet' } }),
        );
      },
    );
    registry.requests.length = 0;
    const first = await stack.startWorker('pxe', { args: workerArgs(registry) });
    const count = async (query = '') => (await stack.client.workflow.count(query)).count;
    const completed = () => count("WorkflowId STARTS_WITH 'pxe/default/m' AND ExecutionStatus = 'Completed'");
    await expect.poll(completed, { timeout: 1_000_000, interval: 1000 }).toBeGreaterThanOrEqual(500);
    await expect.poll(() => count("ExecutionStatus = 'Running'")).toBe(0);
    expect(new Set((await stack.kube.list(serverBootConfigurations)).map(({ status }) => status?.state))).toEqual(
      new Set(['Ready']),
    );
    expect(registry.requests.filter(({ kind }) => kind === 'manifest').length).toBeLessThanOrEqual(20);
    await first.kill('SIGTERM');

    const runsBefore = await count();
    const { spec } = (await stack.kube.get(ipxeBootConfigs, refTo('m499')))!;
    await stack.kube.delete(ipxeBootConfigs, refTo('m499'));
    await pushOs(registry, 'os/fleet:v1', 'moved');
    await stack.startWorker('pxe', { args: workerArgs(registry, '--sweep-interval', '1s'), viaProxy: true });

    await expect
      .poll(() => stack.kube.get(ipxeBootConfigs, refTo('m499')))
      .toMatchObject({ spec, status: { state: 'Ready' } });
    await untilReady(stack, 'm499');
    await expect.poll(count).toBe(runsBefore + 1);
    expect(stack.writes().map(({ path }) => path.split('/default/')[1])).toEqual([
      'ipxebootconfigs/m499',
      'ipxebootconfigs/m499/status',
    ]);
  },
);
