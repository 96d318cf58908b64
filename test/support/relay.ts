import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

export type Relay = Awaited<ReturnType<typeof startRelay>>;

/** A TCP relay to a loopback port, which can break the link in the two ways that networks do. */
export async function startRelay(targetPort: number, accepts = () => true) {
  const links = new Set<{ client: Socket; target: Socket }>();
  const sockets = () => [...links].flatMap(({ client, target }) => [client, target]);
  let frozen = false;
  let heldBack: (() => void)[] = [];
  const unlessFrozen = (action: () => void) => (frozen ? heldBack.push(action) : action());

  function forward(from: Socket, to: Socket) {
    from.on('data', (chunk) =>
      unlessFrozen(() => {
        if (to.writable && !to.write(chunk)) from.pause();
      }),
    );
    to.on('drain', () => from.resume());
    from.on('end', () => unlessFrozen(() => to.end()));
    from.on('error', () => unlessFrozen(() => to.destroy()));
  }

  const server = createServer({ noDelay: true }, (client) => {
    if (!accepts()) return void client.destroy();
    const link = { client, target: connect({ port: targetPort, host: '127.0.0.1', noDelay: true }) };
    links.add(link);
    forward(client, link.target);
    forward(link.target, client);
    client.on('close', () => {
      links.delete(link);
      unlessFrozen(() => link.target.destroySoon());
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  function thaw() {
    const actions = heldBack;
    frozen = false;
    heldBack = [];
    for (const action of actions) action();
  }

  return {
    port: (server.address() as AddressInfo).port,
    /** Resets every open connection. New ones are still accepted. */
    resetAll() {
      for (const { client, target } of links) {
        // A socket that is already shutting down cannot be reset.
        if (client.writable) client.resetAndDestroy();
        else client.destroy();
        target.destroy();
      }
      links.clear();
    },
    /** Open and new connections stay up, but nothing passes, not even a close. */
    freeze() {
      frozen = true;
    },
    /** Delivers what was held back, and goes on. */
    thaw,
    /** The connections that clients hold open. */
    openConnections: () => links.size,
    async stop() {
      for (const socket of sockets()) socket.destroy();
      thaw();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
