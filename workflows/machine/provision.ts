import type { SeenHost } from '../../api/node/index.js';
import { blocked, fault, type Problem } from '../../api/problem.js';
import { isSeenMachine } from '../../api/site/machine.js';
import type { Run } from '../engine/run.js';
import { runHook } from './hooks.js';
import { steps } from './steps.js';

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

  /** Returns the attempt to join that is next. */
  async install(run: Run<SeenHost>, host: SeenHost): Promise<number> {
    const { settings, phases, joinAttempt } = await run.step('Claim the host', steps.claimHost, host);
    if (settings) await run.step('Write the files', steps.writeHostSettings, host);
    await runHook(run, host, 'beforeJoin');
    for (const phase of phases) {
      const [name, install] = installSteps[phase];
      for (const warning of await run.step(name, install, host)) this.#warnings.add(warning);
    }
    return joinAttempt;
  }

  async provision(run: Run<SeenHost>, host: SeenHost): Promise<void> {
    const attempt = await this.install(run, host);
    if (isSeenMachine(host) && host.role) await run.step('Wait for the first member', steps.awaitFounding, host);
    const join = await run.step('Join the cluster', steps.joinCluster, { host, attempt });
    if (join.state === 'interrupted') throw interrupted(++this.#interruptions);
    for (const warning of join.failedCommands) this.#warnings.add(warning);
    await runHook(run, host, 'afterJoin');
  }
}

function interrupted(times: number): Problem {
  if (times < 3) return fault('JoinInterrupted', 'The host went down while it was joining, so it is looked at again');
  return blocked('JoinInterrupted', `The host went down ${times} times while it was joining`, {
    fix: 'Check its power and memory, and that no bootstrap command restarts it.',
  });
}
