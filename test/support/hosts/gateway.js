// Runs inside a test network and relays TCP across its border. A socket stays in the namespace where it was made, so
// a listener that is handed over from the other side needs no route, and the machine's own network is never changed.
import { connect, createServer } from 'node:net';

const relays = new Map();

function relay(server, host, port) {
  const state = { server, sockets: new Set(), bytesUntilCut: Infinity, cuts: 0 };
  server.on('connection', (near) => {
    const far = connect({ host, port });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      state.sockets.add(from);
      from.setNoDelay(true);
      from.on('error', () => to.destroy());
      from.on('close', () => state.sockets.delete(from));
      from.pipe(to);
    }
    near.on('data', (chunk) => {
      state.bytesUntilCut -= chunk.length;
      if (state.bytesUntilCut <= 0) cut(state);
    });
  });
  relays.set(host, state);
}

function cut(state) {
  state.bytesUntilCut = Infinity;
  if (state.sockets.size > 0) state.cuts += 1;
  for (const socket of state.sockets) socket.destroy();
}

const commands = {
  relay: ({ host, port }, server) => relay(server, host, port),
  cut: ({ host }) => cut(relays.get(host)),
  cutAfter: ({ host, bytes }) => void (relays.get(host).bytesUntilCut = bytes),
  cuts: ({ host }) => relays.get(host).cuts,
};

process.on('message', (message, handle) => {
  if (message.command === 'listen') {
    const server = createServer().listen(message.port, message.host, () =>
      process.send({ id: message.id }, server, () => server.close()),
    );
  } else {
    process.send({ id: message.id, result: commands[message.command](message, handle) });
  }
});
process.on('disconnect', () => process.exit());
process.send({ id: 0 });
