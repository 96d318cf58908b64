import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { catalogSource } from '../catalog/support.js';
import type { Stack } from '../support/stack.js';

/** Points `count` CatalogSources at a registry that accepts connections and never answers. */
export async function hangCatalogs(stack: Stack, count: number) {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket.resume());
    socket.on('error', () => undefined).on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  await forEachAtOnce(Array(count).keys(), 8, (index) =>
    stack.apply(catalogSource(`hung-${index}`, `${host}/hung-${index}:1`)),
  );
  return { connections: () => sockets.size };
}
