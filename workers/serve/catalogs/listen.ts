import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { createSecureContext } from 'node:tls';
import type { Logger } from 'pino';
import { blocked, messageOf } from '../../../api/problem.js';
import { networkErrorCode } from '../../../clients/http.js';
import type { Settings } from '../../flags/index.js';
import { listen, type Handler, type Listener } from '../../http.js';

interface KeyPair {
  cert: string;
  key: string;
}

/** The files are read, not watched: the kubelet replaces a mounted Secret by swapping a link above them. */
const reloadMs = 1000;

export async function listenForCatalogs(settings: Settings, handle: Handler, log: Logger): Promise<Listener> {
  const { catalogListen, catalogTlsCert: cert, catalogTlsKey: key } = settings;
  if (!cert && !key) return listen(catalogListen, '--catalog-listen', handle, log);
  if (!cert || !key) throw blocked('InvalidInput', '--catalog-tls-cert and --catalog-tls-key go together');

  let pair = await readPair({ cert, key });
  const server = createServer(pair, (request, response) => {
    handle(request, response).catch((error: unknown) => {
      log.warn({ error: messageOf(error) }, 'A catalog could not be sent');
      response.destroy();
    });
  });
  const { host = '', port } = catalogListen;
  await once(server.listen(port, host || undefined), 'listening').catch((error: unknown) => {
    throw blocked('CannotListen', `Cannot listen on ${host}:${port} (${networkErrorCode(error)})`, {
      fix: 'Choose another address with --catalog-listen.',
    });
  });

  let complaint: string | undefined;
  const reload = async (): Promise<void> => {
    try {
      const next = await readPair({ cert, key }, pair);
      if (next !== pair) server.setSecureContext((pair = next));
      complaint = undefined;
    } catch (error) {
      if (complaint !== messageOf(error)) log.warn(`${messageOf(error)} The last certificate stays in use.`);
      complaint = messageOf(error);
    }
  };
  const reloading = setInterval(() => void reload(), reloadMs);
  return {
    address: `${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      clearInterval(reloading);
      setTimeout(() => server.closeAllConnections(), 10_000).unref();
      await once(server.close(), 'close');
    },
  };
}

/** Gives `last` itself if the files still hold it. */
async function readPair(files: KeyPair, last?: KeyPair): Promise<KeyPair> {
  try {
    const [cert, key] = await Promise.all([readFile(files.cert, 'utf8'), readFile(files.key, 'utf8')]);
    if (cert === last?.cert && key === last.key) return last;
    // Node takes empty text for no certificate at all.
    createSecureContext({ cert: cert || ' ', key: key || ' ' });
    return { cert, key };
  } catch (error) {
    throw blocked(
      'InvalidInput',
      `Cannot use the certificate ${files.cert} with the key ${files.key} (${networkErrorCode(error)})`,
      {
        fix: 'Name a PEM certificate and its own key, without a passphrase.',
      },
    );
  }
}
