import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { askLoopback } from '../../clients/ssh/https.js';
import { makeCertificate } from '../support/certificates.js';

test("an answer from a host's loopback is read up to its limit", async () => {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-test-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const { cert } = makeCertificate(dir, 'localhost');
  const key = readFileSync(join(dir, 'localhost.key'));
  const server = createServer({ cert, key }, ({ url }, reply) => reply.end('x'.repeat(Number(url!.slice(1)))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const session: any = { where: 'host', forward: async (port: number) => connect(port, '127.0.0.1') };
  const ask = (bytes: number) =>
    askLoopback(session, {
      port: (server.address() as any).port,
      path: `/${bytes}`,
      tls: { ca: cert, host: 'localhost' },
    });

  expect((await ask(2 ** 20)).text).toHaveLength(2 ** 20);
  await expect(ask(2 ** 20 + 1)).rejects.toThrow('past the limit of 1 MiB');
});
