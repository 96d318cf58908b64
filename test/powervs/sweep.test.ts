import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import type { Fault, FaultKind } from '../../sandbox/ibmcloud/index.js';
import type { TestWorker } from '../support/stack.js';
import { madeFor, NOTHING, PORTS, provisioned, startPowerStack, type PowerStack, type TestCluster } from './setup.js';

let stack: PowerStack;
let worker: TestWorker;
beforeAll(async () => {
  stack = await startPowerStack();
  worker = await stack.startPowerWorker();
});
beforeEach(() => stack.ibm.reset());
afterAll(() => stack?.stop());

/** Every write, as a pattern that fits both its create and its delete. Internal differs in its DNS writes alone. */
const writes = [
  ...['api', 'api-int'].map((label) => ['External', `dns_records.*${label}\\.NAME\\.`]),
  ...PORTS.map((port) => ['External', `slipway-NAME-x7k2p-tcp-${port}\\b`]),
  ['External', 'slipway-NAME-x7k2p-icmp'],
  ['External', 'slipway-NAME-x7k2p-bootstrap'],
  ['External', 'sshkeys.*NAME-x7k2p-key'],
  ['External', 'NAME-x7k2p-loadbalancer-int/.*/members'],
  ...['api', 'api-int'].map((label) => ['Internal', `resource_records.*${label}\\.NAME\\.`]),
  ['Internal', 'permitted_networks.*NAME-x7k2p'],
] as ['External' | 'Internal', string][];

interface Case {
  cluster: TestCluster;
  pattern: string;
}

/** One cluster for each write. */
function cases(prefix: string): Promise<Case[]> {
  return Promise.all(
    writes.map(async ([publish, pattern], index) => {
      const name = `${prefix}-${String.fromCharCode(97 + index)}`;
      return { cluster: await stack.ready(name, { publish }), pattern: pattern.replace('NAME', name) };
    }),
  );
}

/** Provisions and destroys the clusters side by side, each with the fault at its own write. */
async function sweep(kind: FaultKind, all: Case[], meanwhile?: (faults: Fault[]) => Promise<void>) {
  const { ibm, slipway } = stack;
  async function phase(method: string, run: (cluster: TestCluster) => Promise<unknown>) {
    const faults = all.map(({ pattern }) => ibm.inject(kind, new RegExp(`^${method} .*${pattern}`)));
    await Promise.all([...all.map(({ cluster }) => run(cluster)), meanwhile?.(faults)]);
    expect(faults.filter(({ fired }) => fired !== 1)).toEqual([]);
  }
  await phase('POST', (cluster) => slipway.execute('provisionPowerVS', cluster.provision));
  for (const { cluster } of all) expect(madeFor(ibm, cluster)).toEqual(provisioned(cluster));
  await phase('DELETE', (cluster) =>
    slipway.execute('destroyPowerVS', { ...cluster.input, removePermittedNetwork: true }),
  );
  for (const { cluster } of all) expect(madeFor(ibm, cluster)).toEqual(NOTHING);

  // The simulator refuses a second copy of most things, so the end state alone would hide a blind repeat.
  const refused = ibm.log.filter(({ isWrite, fault, status }) => isWrite && !fault && status! >= 400);
  // These two faults also strike the writes that run beside the chosen one.
  const bystanders = refused.filter(
    ({ status, line }) =>
      (kind === 'revoked-token' && status === 401) || (kind === 'busy' && status === 409 && line.includes('/members')),
  );
  expect(refused).toEqual(bystanders);
}

test('the sweep covers every write', async () => {
  const clusters = [await stack.ready('all'), await stack.ready('all-int', { publish: 'Internal' })];
  for (const cluster of clusters) {
    const made = await stack.writesDuring(() => stack.slipway.execute('provisionPowerVS', cluster.provision));
    const patterns = writes.map(([, pattern]) => new RegExp(pattern.replace('NAME', cluster.input.clusterName)));
    expect(made.map((line) => patterns.filter((pattern) => pattern.test(line)).length)).toEqual(
      Array(cluster.input.publish === 'External' ? 13 : 14).fill(1),
    );
  }
});

test.for(['429', '500', 'html-502', 'busy', 'dropped'] as const)(
  '%s at each write changes nothing in the end',
  async (kind) => {
    await sweep(kind, await cases(`f-${kind}`));
  },
);

test('a revoked token at each write changes nothing in the end', { timeout: 400_000 }, async () => {
  // In turn: the clusters share one token, and two refusals in a row are final.
  for (const each of await cases('revoked')) await sweep('revoked-token', [each]);
});

test('a worker killed at each write changes nothing in the end', { timeout: 400_000 }, async () => {
  await sweep('held', await cases('killed'), async (faults) => {
    await expect.poll(() => faults.every(({ fired }) => fired > 0)).toBe(true);
    await worker.kill();
    worker = await stack.startPowerWorker();
  });
});
