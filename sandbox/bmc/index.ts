/** A simulated BMC on loopback. It speaks enough Redfish to switch one machine and set its boot source. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { Account } from './account.js';
import { refusal, type Answer, type BmcFaults, type Call } from './faults.js';
import type { SimulatedMachine } from './machine.js';
import { SimulatedService, type ServiceOptions } from './service.js';

export { refusal, type Answer, type BmcFaults, type Call } from './faults.js';
export { readMockup, simulatedResources, type Resources } from './resources.js';

/** Of the sandbox's BMC. */
export const SIMULATED_LOGIN = { username: 'admin', password: 'simulated' };

export interface BmcOptions extends ServiceOptions {
  /** Default: plain HTTP. */
  tls?: { cert: string | Buffer; key: string | Buffer };
  /** Default: a free one. */
  port?: number;
}

export interface SimulatedBmc {
  address: string;
  systemPath: string;
  machine: SimulatedMachine;
  account: Account;
  faults: BmcFaults;
  /** The last thousand. */
  calls: Call[];
  /** The most calls that were open at one time. */
  mostAtOnce: number;
  /** Stands before the service, which `answer` asks. `drop` cuts the connection, before or after the call took effect. */
  intercept?(call: Call, answer: () => Promise<Answer>): Answer | 'drop' | Promise<Answer | 'drop'>;
  stop(): Promise<void>;
}

export async function startBmc({ tls, port = 0, ...options }: BmcOptions): Promise<SimulatedBmc> {
  const service = new SimulatedService(options);
  let open = 0;

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    bmc.mostAtOnce = Math.max(bmc.mostAtOnce, ++open);
    const { method = '', url = '', headers } = request;
    const call = { method, path: url.replace(/\/$/, ''), headers, body: await json(request).catch(() => undefined) };
    if (bmc.calls.push(call) > 1000) bmc.calls.shift();
    const ask = (): Promise<Answer> => service.answer(call).catch(() => refusal(500, 'InternalError'));
    const answer = await (bmc.intercept?.(call, ask) ?? ask());
    open--;
    if (answer === 'drop') return void response.destroy();
    const usual = { server: 'slipway simulated BMC', 'content-type': 'application/json', 'odata-version': '4.0' };
    response.writeHead(answer.status, { ...usual, ...answer.headers }).end(JSON.stringify(answer.body));
  }

  const server = tls ? createTlsServer(tls) : createServer();
  server.on('request', (request, response) => void handle(request, response).catch(() => response.destroy()));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const { systemPath, machine, account, faults } = service;
  const bmc: SimulatedBmc = {
    address: `${tls ? 'https' : 'redfish+http'}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    systemPath,
    machine,
    account,
    faults,
    calls: [],
    mostAtOnce: 0,
    async stop() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
  return bmc;
}
