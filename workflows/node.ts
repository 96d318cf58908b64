import type { NodeActivities } from '../activities/node/index.js';
import { provisionNodeSpec, type NodeInput, type NodeResult, type SeenHost } from '../api/node/index.js';
import { blocked, fault, type Problem } from '../api/problem.js';
import { reconcile } from './engine/reconcile.js';
import { activitiesOf } from './engine/run.js';

const steps = activitiesOf<NodeActivities>();

const installSteps = {
  os: ['Prepare the operating system', steps.prepareOperatingSystem],
  packages: ['Install packages', steps.installPackages],
  binaries: ['Install the Kubernetes programs', steps.installKubernetes],
  runtime: ['Install the container runtime', steps.installContainerRuntime],
} as const;

/** Turns an SSH host into a Kubernetes node, or back. The host keeps the record of what has been done to it. */
export function provisionNode(input: NodeInput): Promise<NodeResult> {
  const warnings = new Set<string>();
  let interruptions = 0;

  return reconcile<NodeInput, NodeResult, NodeInput, SeenHost>(provisionNodeSpec, input, {
    report: steps.reportHostProblem,
    // A machine that is booting should not be kept waiting for a whole minute.
    backoff: { initialMs: 1000, factor: 2, maxMs: 20_000 },
    async pass(run, target): Promise<NodeResult> {
      const host = await run.step('Read the host', steps.readHost, target);
      if (!host) return { state: 'Deleted' };
      run.observe(host);

      if (host.goal === 'clean') {
        await run.step('Clean the host', steps.cleanHost, host);
        return { state: 'Deleted' };
      }

      if (host.goal === 'provision') {
        const { phases, joinAttempt } = await run.step('Claim the host', steps.claimHost, host);
        for (const phase of phases) {
          const [name, install] = installSteps[phase];
          for (const warning of await run.step(name, install, host)) warnings.add(warning);
        }

        const join = await run.step('Join the cluster', steps.joinCluster, { host, attempt: joinAttempt });
        if (join.state === 'interrupted') throw interrupted(++interruptions);
        for (const warning of join.failedCommands) warnings.add(warning);
      }

      const node = await run.keepTrying(() => run.step('Check the Node', steps.checkNode, host));
      return { state: 'Ready', node, warnings: [...warnings] };
    },
  });
}

function interrupted(times: number): Problem {
  if (times < 3) return fault('JoinInterrupted', 'The host went down while it was joining, so it is looked at again');
  return blocked('JoinInterrupted', `The host went down ${times} times while it was joining`, {
    fix: 'Check its power and memory, and that no bootstrap command restarts it.',
  });
}
