import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, request, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { baseUrls } from '../../clients/ibmcloud/endpoints.js';
import { IbmAccount, resourceIds, type IbmAccountOptions } from '../../clients/ibmcloud/index.js';
import { addInstance, addZone, IbmCloudSimulator, seedCluster } from '../../sandbox/ibmcloud/index.js';
import { makeCertificate } from '../support/certificates.js';

const place = { vpcRegion: 'us-south', zone: 'dal10' };
let ibm: IbmCloudSimulator;
beforeAll(async () => void (ibm = await IbmCloudSimulator.start()));
beforeEach(() => ibm.reset());
afterAll(() => ibm.stop());

function cloud({ endpoints, ...options }: Partial<IbmAccountOptions> = {}) {
  const account = new IbmAccount({
    apiKey: ibm.apiKey,
    env: {},
    ...options,
    endpoints: { ...ibm.endpoints, ...endpoints },
  });
  onTestFinished(() => account.close());
  return account.at(place, new AbortController().signal);
}

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return (server.address() as AddressInfo).port;
}
const serve = async (listener: RequestListener) => `http://127.0.0.1:${await listen(createServer(listener))}`;

test('reads every list to its end, also when the last page is full', async () => {
  const zones = { cis: addInstance(ibm.account, 'internet-svcs', 'c'), dns: addInstance(ibm.account, 'dns-svcs', 'd') };
  for (const name of 'abcdef') {
    seedCluster(ibm.account, { infraID: name, baseDomain: 'example.com' });
    for (const instance of Object.values(zones)) addZone(ibm.account, instance, `${name}.example`);
  }
  const { vpc, cis, dnsServices, resources } = cloud();
  const lists = await Promise.all([
    vpc.vpcs(),
    vpc.loadBalancers(),
    cis.zones(zones.cis.crn),
    dnsServices.zones(zones.dns.crn),
    resources.instances({ resource_id: resourceIds.Power }),
  ]);
  expect(lists.map((list) => new Set(list.map(({ name }) => name)).size)).toEqual([6, 12, 6, 6, 6]);
  expect(ibm.log.filter(({ line }) => line.includes('/identity/token'))).toHaveLength(1);
});

test.for([
  ['429', { kind: 'fault', reason: 'RateLimited', retryAfterMs: 1000 }],
  ['500', { kind: 'fault', message: expect.stringContaining('internal_error') }],
  ['html-502', { kind: 'fault', message: expect.stringMatching(/answered 502$/) }],
  ['dropped', { kind: 'fault', reason: 'IBMCloudUnreachable' }],
  ['403', { kind: 'blocked', reason: 'AccessDenied' }],
] as const)('classes %s, and sends the write once', async ([kind, facts]) => {
  const { vpc } = seedCluster(ibm.account, { infraID: 'a', baseDomain: 'example.com' });
  ibm.inject(kind, /^POST \/vpc/);
  await expect(
    cloud().vpc.createRule(vpc.default_security_group, { direction: 'inbound', protocol: 'icmp' }),
  ).rejects.toMatchObject({ facts });
  expect(ibm.log.filter(({ isWrite }) => isWrite)).toHaveLength(1);
});

test('replaces a revoked token once, and takes a second refusal as final', async () => {
  const { vpc } = cloud();
  ibm.inject('revoked-token', /vpcs/);
  expect(await vpc.vpcs()).toEqual([]);
  ibm.inject('revoked-token', /vpcs/, 2);
  await expect(vpc.vpcs()).rejects.toMatchObject({ facts: { kind: 'blocked', reason: 'AccessDenied' } });
});

test('does not take an outage of IAM for a wrong key', async () => {
  const { vpc } = cloud();
  ibm.inject('html-502', /identity/);
  await expect(vpc.vpcs()).rejects.toMatchObject({ facts: { kind: 'fault' } });
  expect(await vpc.vpcs()).toEqual([]);
});

test("does not take a portal's page for an empty list", async () => {
  const VPC = await serve((_, response) => response.end('<html>Sign in to the guest network</html>'));
  await expect(cloud({ endpoints: { VPC } }).vpc.vpcs()).rejects.toMatchObject({
    facts: { kind: 'fault', reason: 'UnexpectedAnswer' },
  });
});

test('keeps the key and the token out of errors, even if the server repeats them', async () => {
  const echo = await serve((incoming, response) => {
    void text(incoming).then((body) =>
      response
        .writeHead(400, { 'Content-Type': 'application/json' })
        .end(JSON.stringify({ message: `${incoming.headers.authorization} ${body}` })),
    );
  });
  for (const endpoints of [{ IAM: echo }, { VPC: echo }]) {
    const shown = inspect(
      await cloud({ endpoints })
        .vpc.vpcs()
        .catch((error) => error),
      { depth: 10 },
    );
    expect(shown).toContain('[hidden]');
    expect([ibm.apiKey, ...ibm.tokens.keys()].filter((secret) => shown.includes(secret))).toEqual([]);
  }
});

test('follows no redirect with the key', async () => {
  const IAM = await serve((_, response) =>
    response.writeHead(307, { Location: `${ibm.endpoints.IAM}/identity/token` }).end(),
  );
  await expect(cloud({ endpoints: { IAM } }).iam.token()).rejects.toThrow(/answered 307/);
  expect(ibm.log).toEqual([]);
});

test('goes through HTTPS_PROXY and trusts the CA file, but never takes a proxy to loopback', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-ibm-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const { certFile: caFile, key, cert } = makeCertificate(dir, 'iam.test');
  const tlsPort = await listen(
    createTlsServer({ key, cert }, (incoming, response) => {
      const { method, headers, url } = incoming;
      incoming.pipe(
        request(ibm.endpoints.IAM + url, { method, headers }, (answer) =>
          answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
        ),
      );
    }),
  );
  const asked: string[] = [];
  const proxy = createServer((incoming) => asked.push(incoming.url!)).on('connect', ({ url }, socket) => {
    asked.push(url!);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const onward = connect(tlsPort, '127.0.0.1').on('error', () => socket.destroy());
    socket
      .on('error', () => onward.destroy())
      .pipe(onward)
      .pipe(socket);
  });
  const url = `http://127.0.0.1:${await listen(proxy)}`;
  const options = { env: { HTTPS_PROXY: url, HTTP_PROXY: url }, endpoints: { IAM: 'https://iam.test' } };

  await expect(cloud(options).vpc.vpcs()).rejects.toThrow(/--ca-file/);
  expect(await cloud({ ...options, caFile }).vpc.vpcs()).toEqual([]);
  expect(new Set(asked)).toEqual(new Set(['iam.test:443']));
});

describe('base URLs', () => {
  test('follow the region and zone, and get their version once', () => {
    const requested = { DNSServices: 'https://api.private.dns-svcs.cloud.ibm.com/v1/' };
    expect(baseUrls({ vpcRegion: 'eu-de', zone: 'eu-de-1', requested }, {})).toMatchObject({
      VPC: 'https://eu-de.iaas.cloud.ibm.com/v1',
      Power: 'https://eu-de.power-iaas.cloud.ibm.com',
      DNSServices: 'https://api.private.dns-svcs.cloud.ibm.com/v1',
    });
  });

  test.for([
    'http://iam.cloud.ibm.com',
    'https://iam.cloud.ibm.com.example.test',
    'https://notcloud.ibm.com',
    'https://example.test/.cloud.ibm.com',
    'https://example.test\\.cloud.ibm.com',
    'https://iam.cloud.ibm.com@example.test',
    'iam',
  ])('refuse %s from input', (IAM) => {
    expect(() => baseUrls({ ...place, requested: { IAM } }, {})).toThrow(/not an HTTPS URL under cloud.ibm.com/);
  });

  test('refuse a region that would change the host', () => {
    expect(() => baseUrls({ ...place, vpcRegion: 'example.test/' }, {})).toThrow(/VPC endpoint/);
  });
});

test('the simulator refuses what it does not know, and accepts an equal rule twice', async () => {
  const { vpc } = seedCluster(ibm.account, { infraID: 'a', baseDomain: 'example.com' });
  const headers = { Authorization: `Bearer ${await cloud().iam.token()}`, 'Content-Type': 'application/json' };
  const status = async (url: string, more = {}) => (await fetch(url, { headers, ...more })).status;
  const rules = `${ibm.endpoints.VPC}/v1/security_groups/${vpc.default_security_group.id}/rules`;
  const versioned = `${rules}?version=2026-03-24&generation=2`;
  const post = (more = {}) =>
    status(versioned, { method: 'POST', body: JSON.stringify({ direction: 'inbound', protocol: 'icmp', ...more }) });

  expect([await post(), await post(), await post({ colour: 'red' })]).toEqual([201, 201, 400]);
  expect([await status(rules), await status(`${versioned}&x=1`), await status(versioned, { method: 'PATCH' })]).toEqual(
    [400, 400, 400],
  );
  expect(await status(versioned, { headers: {} })).toBe(401);
  await expect(cloud().keys.find('crn:unknown', 'key')).rejects.toThrow(/CRN header/);
});
