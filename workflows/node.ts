import type { NodeActivities } from '../activities/node/index.js';
import { provisionNodeSpec, withoutNode, type NodeInput, type NodeResult, type SeenHost } from '../api/node/index.js';
import { isSeenMachine } from '../api/site/machine.js';
import { activitiesOf } from './engine/activities.js';
import { reconcile } from './engine/reconcile.js';
import { operate } from './machine/index.js';
import { Provisioner } from './machine/provision.js';

const steps = activitiesOf<NodeActivities>();

/** Turns an SSH host into a Kubernetes node, or back. The host keeps the record of what has been done to it. */
export function provisionNode(input: NodeInput): Promise<NodeResult> {
  const provisioner = new Provisioner();

  return reconcile<NodeInput, NodeResult, NodeInput, SeenHost>(provisionNodeSpec, input, {
    report: steps.reportHostProblem,
    // A machine that is booting should not be kept waiting for a whole minute.
    backoff: { initialMs: 1000, factor: 2, maxMs: 10_000 },
    async pass(run, target): Promise<NodeResult> {
      const host = await run.step('Read the host', steps.readHost, target);
      if (!host) return { state: 'Deleted' };
      run.observe(host);
      if (isSeenMachine(host)) return operate(run, host, provisioner);
      if (host.withoutCluster) return { state: 'Ready', node: withoutNode(host.withoutCluster), warnings: [] };

      if (host.goal === 'clean') {
        await run.step('Clean the host', steps.cleanHost, host);
        return { state: 'Deleted' };
      }
      if (host.goal === 'provision') await provisioner.provision(run, host);
      if (host.inPlace === 'asked') {
        await run.step('Stage the new programs', steps.stageKubernetes, host);
        await run.step('Drain the Node', steps.drainInstance, host);
        await run.step('Upgrade the kubelet', steps.upgradeKubelet, host);
      }
      if (host.inPlace) await run.step('Uncordon the Node', steps.uncordonInstance, host);
      const node = await run.keepTrying(() => run.step('Check the Node', steps.checkNode, host));
      return { state: 'Ready', node, warnings: provisioner.warnings };
    },
  });
}
