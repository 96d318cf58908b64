import { StringDecoder } from 'node:string_decoder';
import { setTimeout as sleep } from 'node:timers/promises';
import { delayMs } from '../../api/backoff.js';
import type { Kind, KubeObject } from '../../api/kubernetes.js';
import { fault, messageOf } from '../../api/problem.js';
import { partial, pathOf, tidy, type Kube, type ListOptions } from './client.js';
import { mostAnswerBytes } from './connection.js';
import { answerTooLarge, hasStatus, kubeError } from './errors.js';

export interface WatchHandlers<T> {
  /** A complete list, which replaces all that came before. */
  listed(objects: T[]): void;
  changed(object: T): void;
  deleted(object: T): void;
  /** The API server has just been heard from. */
  alive(): void;
  /** The loop will try again. */
  failed(message: string): void;
}

type WatchEvent<T> =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: { code: number } };

const backoff = { initialMs: 250, factor: 2, maxMs: 5000 };

/** Lists, then watches, until the signal ends it. No failure does. */
export async function listAndWatch<T extends KubeObject>(
  kube: Kube,
  kind: Kind<T>,
  options: ListOptions & { signal: AbortSignal },
  handlers: WatchHandlers<T>,
): Promise<void> {
  const { signal } = options;
  const client = kube.within(signal);
  let version: string | undefined;
  let failures = 0;
  while (!signal.aborted) {
    const startedAt = Date.now();
    try {
      if (version === undefined) {
        const snapshot = await client.snapshot(kind, options);
        handlers.listed(snapshot.items);
        version = snapshot.version;
      }
      for await (const event of events(client, kind, { ...options, version }, () => handlers.alive())) {
        if (event.type === 'ERROR') {
          const body = JSON.stringify(event.object);
          throw kubeError({ action: `watch ${kind.plural}`, status: event.object.code, body, confidential: false });
        }
        if (event.type === 'DELETED') handlers.deleted(tidy(kind, event.object));
        else if (event.type !== 'BOOKMARK') handlers.changed(tidy(kind, event.object));
        version = event.object.metadata.resourceVersion;
        handlers.alive();
      }
    } catch (error) {
      if (signal.aborted) return;
      // 410: the version is too old. 504: it is ahead of the server's, as after a restore. 404: the CRD was removed.
      if (hasStatus(error, 404, 410, 504)) version = undefined;
      if (!hasStatus(error, 410)) handlers.failed(messageOf(error));
    }
    failures = Date.now() - startedAt > 10_000 ? 1 : failures + 1;
    await sleep(delayMs(backoff, failures), undefined, { signal }).catch(() => undefined);
  }
}

async function* events<T extends KubeObject>(
  kube: Kube,
  kind: Kind<T>,
  { namespace, labelSelector, fieldSelector, metadataOnly, version }: ListOptions & { version: string },
  onAccepted: () => void,
): AsyncGenerator<WatchEvent<T>> {
  // The server ends the watch first. If it has not, the link is dead, and our own deadline notices.
  const timeoutSeconds = 30 + Math.floor(Math.random() * 15);
  const request = {
    action: `watch ${kind.plural}`,
    path: pathOf(kind, { namespace }),
    query: {
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: version,
      timeoutSeconds: String(timeoutSeconds),
      labelSelector,
      fieldSelector,
    },
    accept: metadataOnly ? partial('PartialObjectMetadata') : undefined,
    timeoutMs: (timeoutSeconds + 10) * 1000,
    maxBytes: Infinity,
  };
  const decoder = new StringDecoder();
  let rest = '';
  for await (const chunk of kube.stream(request, onAccepted)) {
    const lines = decoder.write(chunk).split('\n');
    lines[0] = rest + (lines[0] ?? '');
    rest = lines.pop() ?? '';
    if (rest.length > mostAnswerBytes) throw answerTooLarge(request.action, mostAnswerBytes);
    for (const line of lines) yield parseEvent(line, kind);
  }
}

function parseEvent<T>(line: string, kind: Kind): WatchEvent<T> {
  try {
    return JSON.parse(line) as WatchEvent<T>;
  } catch {
    throw fault('KubernetesUnavailable', `Cannot watch ${kind.plural}: an event is not JSON`);
  }
}
