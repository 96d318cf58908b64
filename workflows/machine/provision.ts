import type { NodeActivities } from '../../activities/node/index.js';
import type { SeenHost } from '../../api/node/index.js';
import { blocked, fault, type Problem } from '../../api/problem.js';
import { activitiesOf, type Run } from '../engine/run.js';

const steps = activitiesOf<NodeActivities>();

const installSteps = {
  os: ['Prepare the operating system', steps.prepareOperatingSystem],
  packages: ['Install packages', steps.installPackages],
  binaries: ['Install the Kubernetes programs', steps.installKubernetes],
  runtime: ['Install the container runtime', steps.installContainerRuntime],
} as const;

/** Takes the steps that a host still lacks to be a node, and remembers what came of them from one pass to the next. */
export class Provisioner {
  readonly #warnings = new Set<string>();
  #interruptions = 0;

  get warnings(): string[] {
    return [...this.#warnings];
  }

  async provision(run: Run<SeenHost>, host: SeenHost): Promise<void> {
    const { phases, joinAttempt } = await run.step('Claim the host', steps.claimHost, host);
    for (const phase of phases) {
      const [name, install] = installSteps[phase];
      for (const warning of await run.step(name, install, host)) this.#warnings.add(warning);
    }

    const join = await run.step('Join the cluster', steps.joinCluster, { host, attempt: joinAttempt });
    if (join.state === 'interrupted') throw interrupted(++this.#interruptions);
    for (const warning of join.failedCommands) this.#warnings.add(warning);
  }
}

function interrupted(times: number): Problem {
  if (times < 3) return fault('JoinInterrupted', 'The host went down while it was joining, so it is looked at again');
  return blocked('JoinInterrupted', `The host went down ${times} times while it was joining`, {
    fix: 'Check its power and memory, and that no bootstrap command restarts it.',
  });
}
