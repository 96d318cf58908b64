import type { IncomingMessage, ServerResponse } from 'node:http';
import { fetchedConditions } from '../../../activities/pxe/conditions.js';
import { payloadOf } from '../../../activities/pxe/payload.js';
import type { BootSecrets } from '../../../activities/pxe/secrets.js';
import { allowedImage, parseLayerUrl } from '../../../activities/pxe/urls.js';
import { keyOf, withCondition, type Secret } from '../../../api/kubernetes.js';
import { isProblem, messageOf } from '../../../api/problem.js';
import { bootModes, type BootConfig, type BootMode, type PxeSettings } from '../../../api/pxe/index.js';
import { secretValue } from '../../../clients/kubernetes/index.js';
import type { Cluster, WorkerContext } from '../../context.js';
import type { Handler } from '../../http.js';
import { Blobs } from './blobs.js';
import { defaultUki } from './default-uki.js';
import { BootDirectory, type Entry } from './directory.js';
import { canonicalAddress, forwardedFor, peerOf } from './peers.js';
import { notYet, Refusal } from './refusal.js';
import { bootScript, chainScript } from './scripts.js';
import { sendBlob } from './send-blob.js';

interface Content {
  type: string;
  body: string | Buffer;
}

const plain = (body: string | Buffer): Content => ({ type: 'text/plain; charset=utf-8', body });

/** What booting machines, and their DHCP server, call. */
export function bootRoutes(
  context: WorkerContext,
  { kube, stores }: Cluster,
  secrets: BootSecrets,
  settings: PxeSettings,
): Handler {
  const { log, oci } = context;
  const { checkBootPeer, trustedProxies, defaultHttpbootOciImage } = context.settings;
  const directory = new BootDirectory(stores, settings);
  const blobs = new Blobs(context);
  const fallback = defaultHttpbootOciImage ? defaultUki(defaultHttpbootOciImage, oci, settings) : undefined;

  const secretOf = ({ child }: Entry, name = ''): Secret | undefined =>
    secrets.get({ namespace: child.metadata.namespace, name });

  function serviceUrl(): string {
    if (!settings.serviceUrl) throw notYet('The worker was started without --service-url');
    return settings.serviceUrl;
  }

  function entryFor(request: IncomingMessage, uuid: string, modes: BootMode[]): Entry {
    const entry = directory.byUuid(uuid, modes);
    if (!entry) throw new Refusal(404, 'No boot config has this UUID');
    const { systemIPs, networkIdentifiers } = entry.child.spec ?? {};
    // A Server has no addresses until it has booted once for discovery.
    const known = (systemIPs ?? networkIdentifiers ?? []).filter((address) => !/^(\w\w[:-]){5}\w\w$/.test(address));
    if (!checkBootPeer || known.length === 0) return entry;
    if (known.map(canonicalAddress).includes(peerOf(request, trustedProxies))) return entry;
    throw new Refusal(403, 'The request does not come from an address of this machine');
  }

  /** On the side: the machine does not wait for the API server. */
  function noteFetched(
    { method }: IncomingMessage,
    { mode, child }: Entry,
    what: keyof typeof fetchedConditions,
  ): void {
    const condition = { ...fetchedConditions[what], status: 'True' as const };
    const noted = ({ status }: BootConfig): boolean =>
      !!status?.conditions?.some((each) => each.type === condition.type && each.status === 'True');
    if (method !== 'GET') return;
    log.info({ bootConfig: keyOf(child.metadata) }, condition.message);
    if (noted(child)) return;
    const change = (live: BootConfig): { status: object } | undefined =>
      noted(live) || live.metadata.uid !== child.metadata.uid
        ? undefined
        : { status: { conditions: withCondition(live.status?.conditions, condition) } };
    kube
      .update(bootModes[mode].kind, child.metadata, change, { subresource: 'status' })
      .catch((error: unknown) => log.warn(messageOf(error)));
  }

  function script(request: IncomingMessage, uuid: string): Content {
    const entry = entryFor(request, uuid, ['ipxe']);
    const { spec = {} } = entry.child;
    if (spec.ipxeScriptSecretRef?.name) {
      const own = secretValue(secretOf(entry, spec.ipxeScriptSecretRef.name), 'ipxe-script');
      if (!own) throw notYet('The Secret in spec.ipxeScriptSecretRef, or its key "ipxe-script", is missing');
      return plain(own);
    }
    const body = bootScript(spec, serviceUrl());
    noteFetched(request, entry, 'script');
    return plain(body);
  }

  function ignition(request: IncomingMessage, uuid: string): Content {
    const entry = entryFor(request, uuid, ['ipxe', 'http']);
    const name = entry.child.spec?.ignitionSecretRef?.name;
    const { body } = payloadOf({ namespace: entry.child.metadata.namespace, name }, secretOf(entry, name));
    if (body === undefined)
      throw notYet("The Ignition Secret cannot be served; the configuration's conditions say why");
    noteFetched(request, entry, 'ignition');
    return { type: 'application/json', body };
  }

  /** The DHCP server asks on a machine's behalf, so its own address says nothing. */
  async function httpBoot({ headers }: IncomingMessage): Promise<Content> {
    const addresses = forwardedFor(headers['x-forwarded-for']);
    let spec: BootConfig['spec'];
    for (const address of addresses) spec ??= directory.byAddress(address)?.child.spec;
    const url = spec?.ukiURL || (serviceUrl() && (await fallback?.url()));
    if (!url)
      throw new Refusal(500, 'No HTTPBootConfig has an address in X-Forwarded-For, and there is no default image');
    const body = JSON.stringify({ ClientIPs: addresses.join(','), UKIURL: url, SystemUUID: spec?.systemUUID });
    return { type: 'application/json', body };
  }

  async function layer(request: IncomingMessage, response: ServerResponse, type: string): Promise<undefined> {
    const address = parseLayerUrl(request.url ?? '');
    if (!address) throw new Refusal(404, 'The URL names no image and layer');
    allowedImage(address.imageName, settings);
    if (!directory.namesLayer(address) && !(await fallback?.is(address)))
      throw new Refusal(404, 'No boot config names this layer');
    await sendBlob(request, response, { blobs, address, type });
    return undefined;
  }

  /** Undefined when it has answered by itself. */
  async function route(request: IncomingMessage, response: ServerResponse): Promise<Content | undefined> {
    if (request.method !== 'GET' && request.method !== 'HEAD') throw new Refusal(405, 'Only GET and HEAD are answered');
    const [path = ''] = (request.url ?? '').split('?');
    const [, name, rest = ''] = /^\/([^/]*)(?:\/(.*))?$/.exec(path) ?? [];
    if (name === 'ipxe' && !rest) return plain(chainScript(serviceUrl()));
    if (!directory.synced) throw notYet('The worker has not read the boot configs yet');
    if (name === 'ipxe') return script(request, rest);
    if (name === 'ignition' && rest) return ignition(request, rest);
    if (name === 'image') return layer(request, response, 'application/octet-stream');
    if (name === 'httpboot') return rest ? layer(request, response, 'application/efi') : httpBoot(request);
    throw new Refusal(404, 'Try /ipxe/, /ipxe/UUID, /ignition/UUID, /image or /httpboot');
  }

  return async (request, response) => {
    try {
      const content = await route(request, response);
      if (content) send(response, 200, content);
    } catch (error) {
      const refusal = refusalOf(error);
      if (!refusal || response.headersSent) throw error;
      log[isProblem(error) ? 'warn' : 'debug'](
        { url: request.url?.slice(0, 500), status: refusal.status },
        messageOf(error),
      );
      if (refusal.status === 503) response.setHeader('retry-after', 2);
      if (refusal.status === 405) response.setHeader('allow', 'GET, HEAD');
      send(response, refusal.status, plain(`${refusal.message}\n`));
    }
  };
}

function send(response: ServerResponse, status: number, { type, body }: Content): void {
  const headers = { 'content-type': type, 'content-length': Buffer.byteLength(body), 'cache-control': 'no-store' };
  response.writeHead(status, headers).end(body);
}

/** A Problem's text may name the worker's files and hosts, so it stays in the log. */
function refusalOf(error: unknown): Refusal | undefined {
  if (error instanceof Refusal) return error;
  if (!isProblem(error)) return undefined;
  const { kind, reason, message } = error.facts;
  if (reason === 'RegistryNotAllowed') return new Refusal(403, message);
  const status = kind === 'fault' ? 503 : reason === 'BlobNotFound' ? 404 : 502;
  return new Refusal(status, `The image cannot be fetched (${reason}); the worker's log says more`);
}
