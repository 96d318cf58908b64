import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server } from 'node:net';
import { run, scriptPath } from './root.js';

/** How guests reach whatever `expose` offers them. */
export const GATEWAY_ADDRESS = '10.0.2.100';

export type TestNetwork = Awaited<ReturnType<typeof startNetwork>>;

/**
 * A bridge in a network namespace that has no name and ends with this process, so any number can exist at once.
 * Servers, workers and tests stay on the machine's loopback: `publish` and `expose` carry connections across.
 */
export async function startNetwork() {
  const gateway = spawn('unshare', ['--net', process.execPath, scriptPath('gateway.js')], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  const replies = new Map<number, (reply: any) => void>();
  let lastId = 0;
  const reply = (id: number) =>
    new Promise<any>((resolve, reject) => {
      const fail = () => reject(new Error('The gateway of the test network has ended'));
      gateway.once('exit', fail);
      replies.set(id, (answer) => {
        gateway.off('exit', fail);
        resolve(answer);
      });
    });
  const ask = (message: object, server?: Server) => {
    gateway.send({ ...message, id: ++lastId }, server);
    return reply(lastId);
  };
  gateway.on('message', ({ id, result }: any, handle) => replies.get(id)?.(handle ?? result));
  await reply(0);

  /** Arguments of `nsenter` that run a program inside the network. */
  const inside = (...argv: string[]) => ['--target', String(gateway.pid), '--net', ...argv];
  await run('nsenter', inside('ip', 'link', 'add', 'bridge0', 'up', 'type', 'bridge'));
  await run('nsenter', inside('ip', 'address', 'add', `${GATEWAY_ADDRESS}/24`, 'dev', 'bridge0'));
  await run('nsenter', inside('ip', 'link', 'set', 'lo', 'up'));

  const exposed: Server[] = [];
  let lastHost = 10;

  return {
    inside,

    /** Takes the next free address, and makes its SSH port reachable on a loopback address of its own. */
    async publish() {
      const number = ++lastHost;
      const [internalAddress, address] = [`10.0.2.${number}`, `127.0.2.${number}`];
      const server = createServer().listen(0, address);
      await once(server, 'listening');
      const { port } = server.address() as AddressInfo;
      await ask({ command: 'relay', host: internalAddress, port: 22 }, server);
      server.close();
      return {
        link: `guest${number}`,
        internalAddress,
        address,
        port,
        /** Drops the SSH connections that are open now. */
        cutConnections: (): Promise<void> => ask({ command: 'cut', host: internalAddress }),
        /** Drops them once this many more bytes have been sent to the host. */
        cutAfter: (bytes: number): Promise<void> => ask({ command: 'cutAfter', host: internalAddress, bytes }),
        /** How many cuts have hit an open connection. */
        cuts: (): Promise<number> => ask({ command: 'cuts', host: internalAddress }),
      };
    },

    /** Makes a port of any address in the network reachable on this machine's loopback, and gives the port there. */
    async reach(host: string, port: number) {
      const server = createServer().listen(0, '127.0.0.1');
      await once(server, 'listening');
      const { port: near } = server.address() as AddressInfo;
      await ask({ command: 'relay', host, port }, server);
      server.close();
      return near;
    },

    /** Lets guests reach a port of this machine's loopback as `GATEWAY_ADDRESS:port`. */
    async expose(port: number, loopbackPort: number) {
      const server: Server = await ask({ command: 'listen', host: GATEWAY_ADDRESS, port });
      exposed.push(server.unref());
      server.on('connection', (near) => {
        const far = connect({ host: '127.0.0.1', port: loopbackPort });
        near.on('error', () => far.destroy()).unref();
        far.on('error', () => near.destroy()).unref();
        near.setNoDelay(true).pipe(far.setNoDelay(true)).pipe(near);
      });
    },

    async stop() {
      for (const server of exposed) server.close();
      const exited = once(gateway, 'exit');
      if (gateway.kill()) await exited;
    },
  };
}
