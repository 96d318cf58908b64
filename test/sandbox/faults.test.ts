import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent, request } from 'undici';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startCluster, type Cluster } from '../../sandbox/cluster.js';
import { startApiProxy, type ApiProxy } from '../support/api-proxy.js';
import { startRelay } from '../support/relay.js';

const MAPS = '/api/v1/namespaces/default/configmaps';
const creation = { method: 'POST', path: /configmaps$/ };
const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
let cluster: Cluster;
let proxy: ApiProxy;
let dispatcher: Agent;

beforeAll(async () => {
  cluster = await startCluster({ dir, tokens: [{ token: 'guest-token', user: 'guest', groups: ['a', 'b'] }] });
  proxy = await startApiProxy(cluster);
  dispatcher = new Agent({ connect: { ca: readFileSync(cluster.caFile) } });
});

afterAll(async () => {
  await dispatcher.destroy();
  await proxy.stop();
  await cluster.stop();
  rmSync(dir, { recursive: true });
});

function call(url: string, body?: object, token = cluster.token) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  return request(url, { dispatcher, headers, method: body ? 'POST' : 'GET', body: JSON.stringify(body) });
}
const create = async (name: string) => (await call(proxy.url + MAPS, { metadata: { name } })).statusCode;
const exists = async (name: string) => (await call(`${cluster.url}${MAPS}/${name}`)).statusCode === 200;

test("the proxy passes the caller's identity on", async () => {
  const reply = await call(`${proxy.url}/apis/authentication.k8s.io/v1/selfsubjectreviews`, {}, 'guest-token');
  expect(await reply.body.json()).toMatchObject({
    status: { userInfo: { username: 'guest', groups: ['a', 'b', 'system:authenticated'] } },
  });
});

test('the proxy streams a watch, and logs the writes', async () => {
  proxy.clear();
  const watch = await call(`${proxy.url}${MAPS}?watch=true&fieldSelector=metadata.name=watched`);
  await create('watched');
  expect(String((await watch.body[Symbol.asyncIterator]().next()).value)).toContain('"ADDED"');
  expect(proxy.requests).toHaveLength(2);
  expect(proxy.writes()).toMatchObject([{ method: 'POST', path: MAPS, status: 201 }]);
});

test('a write whose reply is dropped has happened', async () => {
  const fault = proxy.dropReplyOnce({ ...creation, skip: 1 });
  expect([await create('skipped'), fault.fired]).toEqual([201, false]);
  await expect(create('dropped')).rejects.toThrow(/closed|reset/i);
  expect([await create('dropped'), fault.fired]).toEqual([409, true]);
});

test('a failed write has not happened', async () => {
  const fault = proxy.failOnce({ ...creation, status: 503 });
  expect([await create('failed'), await create('failed'), fault.fired]).toEqual([503, 201, true]);
});

test('a held write happens only after its release', async () => {
  const hold = proxy.holdOnce(creation);
  const created = create('held');
  await hold.reached;
  expect(await exists('held')).toBe(false);
  hold.release();
  expect(await created).toBe(201);
});

test('the relay holds bytes while frozen, loses none, and resets connections', async () => {
  const echo = createServer((socket) => socket.on('error', () => {}).pipe(socket));
  await once(echo.listen(0, '127.0.0.1'), 'listening');
  const relay = await startRelay((echo.address() as AddressInfo).port);
  onTestFinished(async () => {
    await relay.stop();
    echo.close();
  });

  relay.freeze();
  let received = '';
  const client = connect(relay.port, '127.0.0.1').on('data', (chunk) => (received += chunk.toString()));
  client.write('hello');
  await expect.poll(() => relay.openConnections()).toBe(1);
  // A whole exchange on another link gives an echo the time to arrive, if it could.
  await exists('anything');
  expect(received).toBe('');
  relay.thaw();
  await expect.poll(() => received).toBe('hello');

  relay.resetAll();
  expect(await once(client, 'error')).toMatchObject([{ code: 'ECONNRESET' }]);
  expect(relay.openConnections()).toBe(0);
});
