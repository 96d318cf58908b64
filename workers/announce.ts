import type { Logger } from 'pino';
import { refOf, timestamp, type Kind, type KubeObject, type Manifest } from '../api/kubernetes.js';
import { explain, messageOf } from '../api/problem.js';
import { shorten } from '../api/runs.js';
import { hashOf } from '../clients/hash.js';
import { hasStatus } from '../clients/kubernetes/index.js';
import { rowOf, type StatusRow } from '../starters/status.js';
import type { Watched } from '../starters/watches/watched.js';
import type { Cluster } from './context.js';

const events: Kind = { apiVersion: 'v1', kind: 'Event', plural: 'events', namespaced: true };

/** Logs each change of an object's state, and tells `kubectl describe` of the ones that end a pass. */
export function announceChanges(lifecycle: Watched, { kube, stores }: Cluster, log: Logger): void {
  stores.of(lifecycle.kind).onChange((object, old) => {
    if (!object || !old) return;
    const [row, before] = [rowOf(lifecycle, object), rowOf(lifecycle, old)];
    if (row.state === before.state && row.reason === before.reason) return;
    const trouble = ['Waiting', 'Retrying', 'Failed'].includes(row.state);
    log[trouble ? 'warn' : 'info']({ workflowId: row.id, state: row.state, reason: row.reason }, explain(row));
    if (!trouble && row.state !== 'Ready') return;
    // Events are a courtesy: one that is lost stops nothing.
    kube.create(events, eventOf(object, row, trouble), { metadataOnly: true }).catch((error: unknown) => {
      if (!hasStatus(error, 409)) log.debug({ workflowId: row.id }, messageOf(error));
    });
  });
}

/** Every replica sees the change. They agree on the name, so one Event is made. */
function eventOf(object: KubeObject, row: StatusRow, trouble: boolean): Manifest {
  const { apiVersion, kind, metadata } = object;
  const now = timestamp();
  return {
    apiVersion: events.apiVersion,
    kind: events.kind,
    metadata: {
      namespace: metadata.namespace ?? 'default',
      name: `slipway.${hashOf([metadata.uid, metadata.resourceVersion], 24)}`,
    },
    involvedObject: { apiVersion, kind, ...refOf(object), uid: metadata.uid },
    type: trouble ? 'Warning' : 'Normal',
    reason: row.reason ?? row.state,
    message: shorten(explain(row), 1000),
    source: { component: 'slipway' },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
}
