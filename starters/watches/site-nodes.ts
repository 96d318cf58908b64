import { setTimeout as sleep } from 'node:timers/promises';
import { contextOfCluster, wayOfSite } from '../../activities/site/control-plane.js';
import { refOfSite } from '../../activities/site/object.js';
import { kubeletVersionOf, readinessOf } from '../../activities/host/kube-node.js';
import { defaultBackoff, delayMs } from '../../api/backoff.js';
import { keyOf, type ObjectRef } from '../../api/kubernetes.js';
import { nodes, type KubeNode } from '../../api/node/objects.js';
import type { Site } from '../../api/site/index.js';
import { Kube } from '../../clients/kubernetes/index.js';
import { listAndWatch } from '../../clients/kubernetes/watch.js';

/** All that a machine's row takes from its Node. */
export interface NodeState {
  readiness?: string;
  version?: string;
  cordoned?: boolean;
}

interface Followed {
  /** Changes with the way into the cluster. */
  way: string;
  stop: AbortController;
  /** Undefined while the cluster does not answer. */
  nodes?: Map<string, NodeState>;
}

/** A watch on the Nodes of each Site's cluster, so that a Site with no open run still hears of them. */
export class SiteNodes {
  readonly #followed = new Map<string, Followed>();
  readonly #management: Kube;
  readonly #signal: AbortSignal;
  onChange: (site: ObjectRef) => void = () => undefined;

  constructor(management: Kube, signal: AbortSignal) {
    this.#management = management;
    this.#signal = signal;
    signal.addEventListener('abort', () => this.#followed.forEach(({ stop }) => stop.abort()));
  }

  /** Starts, restarts or ends the Site's watch as needed, and gives what it has seen. */
  of(ref: ObjectRef, site: Site | undefined, way: string): Map<string, NodeState> | undefined {
    const old = this.#followed.get(keyOf(ref));
    const isWanted = site?.spec.controlPlane && site.status?.machines?.some(({ version }) => version);
    if (isWanted && old?.way === way) return old.nodes;
    old?.stop.abort();
    this.#followed.delete(keyOf(ref));
    if (!isWanted || this.#signal.aborted) return undefined;
    const followed = { way, stop: new AbortController() };
    this.#followed.set(keyOf(ref), followed);
    void this.#follow(site, followed);
    return undefined;
  }

  /** After any failure it starts from the Secret again, which may hold a new login by then. The Site's run says why. */
  async #follow(site: Site, followed: Followed): Promise<void> {
    const ref = refOfSite(site);
    const set = (node: KubeNode, state?: NodeState): void => {
      const old = followed.nodes?.get(node.metadata.name);
      if (state) followed.nodes?.set(node.metadata.name, state);
      else followed.nodes?.delete(node.metadata.name);
      if (JSON.stringify(old) !== JSON.stringify(state)) this.onChange(ref);
    };
    for (let failures = 1; !followed.stop.signal.aborted; failures++) {
      const attempt = new AbortController();
      const signal = AbortSignal.any([followed.stop.signal, attempt.signal]);
      let cluster: Kube | undefined;
      try {
        const kube = this.#management.within(signal);
        cluster = Kube.of(await contextOfCluster(kube, ref, await wayOfSite(kube, site), signal));
        await listAndWatch(
          cluster,
          nodes,
          { signal },
          {
            listed: (all) => {
              followed.nodes = new Map(all.map((node) => [node.metadata.name, stateOf(node)]));
              this.onChange(ref);
            },
            changed: (node) => set(node, stateOf(node)),
            deleted: (node) => set(node),
            alive: () => void (failures = Math.min(failures, 3)),
            failed: () => attempt.abort(),
          },
        );
      } catch {
        // The next attempt may find the Secret, or the cluster.
      }
      followed.nodes = undefined;
      await cluster?.close();
      await sleep(delayMs({ ...defaultBackoff, maxMs: 30_000 }, failures), undefined, { ref: false });
    }
  }
}

function stateOf(node: KubeNode): NodeState {
  return { readiness: readinessOf(node), version: kubeletVersionOf(node), cordoned: node.spec?.unschedulable };
}
