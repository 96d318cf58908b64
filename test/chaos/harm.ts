/** What promise 6 is checked by: things that are not slipway's, and every change of a Site's Nodes. */
import { expect } from 'vitest';
import { readinessOf } from '../../activities/host/kube-node.js';
import type { Kind, Manifest } from '../../api/kubernetes.js';
import { nodes } from '../../api/node/objects.js';
import { Store, type Kube } from '../../clients/kubernetes/index.js';
import type { Guest } from '../support/hosts/index.js';
import type { Journal } from './journal.js';

/** In folders where slipway writes and cleans. */
const FOREIGN_FILES = '/usr/local/bin/theirs /etc/sysctl.d/theirs.conf /etc/systemd/system/theirs.service';
/** The default of `rollout.maxUnavailable`. */
const MOST_OUT = 1;

export function startHarmWatch(journal: Journal) {
  const foreign: { name: string; read: () => Promise<unknown>; first: unknown }[] = [];
  const watches: Store<any>[] = [];
  const excesses: string[] = [];
  let outages = 0;

  /** `read` gives something that any write changes. */
  const keep = async (name: string, read: () => Promise<unknown>) =>
    void foreign.push({ name, read, first: await read() });

  return {
    keep,
    async plantObject(kube: Kube, kind: Kind<any>, rest: Partial<Manifest> & Record<string, unknown> = {}) {
      const metadata = { name: 'theirs', namespace: kind.namespaced ? 'default' : undefined, ...rest.metadata };
      await kube.create(kind, { apiVersion: kind.apiVersion, kind: kind.kind, ...rest, metadata });
      await keep(`${kind.kind} ${metadata.name}`, async () => {
        const live = await kube.get(kind, metadata);
        if (kind !== nodes || !live) return live?.metadata.resourceVersion;
        // Kubernetes itself taints a Node that has no kubelet, and writes its conditions.
        return [live.metadata.uid, live.metadata.labels, live.metadata.annotations, live.spec?.unschedulable];
      });
    },
    async plantFiles(this: void, guest: Guest) {
      await guest.sh(`for file in ${FOREIGN_FILES}; do mkdir -p "\${file%/*}"; echo '# theirs' >"$file"; done`);
      await keep(`files on ${guest.internalAddress}`, () => guest.sh(`stat -c '%n %a %s %y' ${FOREIGN_FILES} || :`));
    },

    /**
     * A machine is out from its cordon, or the loss of its Node, until a Node of its name serves or it has left the
     * Site. `isListed` gives nothing for a Node that is no machine.
     */
    watchNodes(kube: Kube, isListed: (name: string) => boolean | undefined) {
      const out = new Set<string>();
      const store = new Store(kube, nodes, { signal: journal.signal });
      watches.push(store);
      store.onChange((node, old) => {
        const { name } = (node ?? old)!.metadata;
        if (isListed(name) === undefined) return;
        if (node ? node.spec?.unschedulable : isListed(name)) {
          if (out.has(name)) return;
          out.add(name);
          outages++;
          journal.note(`out of service: ${[...out].join(', ')}`);
          if (out.size > MOST_OUT) excesses.push([...out].join(' and '));
        } else if (!node || readinessOf(node) === 'True') out.delete(name);
      });
    },

    async check(this: void) {
      expect(excesses, 'machines out of service together').toEqual([]);
      expect(watches.filter(({ synced }) => !synced).length, 'clusters whose Nodes were never seen').toBe(0);
      for (const { name, read, first } of foreign) expect(await read(), `the foreign ${name}`).toEqual(first);
      return { outages, foreign: foreign.length };
    },
  };
}
