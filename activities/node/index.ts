import type { HookName } from '../../api/node/host.js';
import type { HostNeeds, NodeHealth, NodeInput, RemainingWork, SeenHost, Staged } from '../../api/node/index.js';
import type { ProblemFacts } from '../../api/problem.js';
import { asActivities, type StepContext } from '../steps.js';
import type { Downloader } from '../host/downloader.js';
import type { JoinEnd } from '../host/join.js';
import { sshOf, type Ssh } from '../host/connect.js';
import { cleanHost, fetchDownloads, rebootHost, runHook, stageKubernetes, upgradeKubelet } from '../host/operations.js';
import { checkNode, claimHost, install, joinCluster, writeHostSettings } from '../host/provision.js';
import type { Step } from '../host/step.js';
import { drainInstance, uncordonInstance } from './in-place.js';
import type { NodeSource } from '../host/source.js';

export { Downloader } from '../host/downloader.js';
export { kkInstanceSource } from './source.js';
export type { HostEvent, NodeSource, TargetCluster } from '../host/source.js';

export interface NodeDependencies extends Partial<Ssh> {
  /** See `kkInstanceSource`. */
  source: NodeSource;
  downloader: Downloader;
}

export type NodeActivities = ReturnType<typeof createNodeActivities>;

// oxlint-disable-next-line typescript/explicit-module-boundary-types -- the type is that of the steps below
export function createNodeActivities(dependencies: NodeDependencies) {
  const { source, downloader } = dependencies;
  const on = (host: SeenHost, context: StepContext): Step => ({
    source,
    downloader,
    ssh: sshOf(dependencies),
    host,
    ...context,
  });

  return asActivities({
    readHost(target: NodeInput, { signal }: StepContext): Promise<SeenHost | undefined> {
      return source.read(target, signal);
    },

    claimHost(host: SeenHost, context: StepContext): Promise<RemainingWork> {
      return claimHost(on(host, context));
    },

    writeHostSettings(host: SeenHost, context: StepContext): Promise<void> {
      return writeHostSettings(on(host, context));
    },

    runHook({ host, name }: { host: SeenHost; name: HookName }, context: StepContext): Promise<void> {
      return runHook(on(host, context), name);
    },

    prepareOperatingSystem(host: SeenHost, context: StepContext): Promise<string[]> {
      return install(on(host, context), 'os');
    },

    installPackages(host: SeenHost, context: StepContext): Promise<string[]> {
      return install(on(host, context), 'packages');
    },

    installKubernetes(host: SeenHost, context: StepContext): Promise<string[]> {
      return install(on(host, context), 'binaries');
    },

    installContainerRuntime(host: SeenHost, context: StepContext): Promise<string[]> {
      return install(on(host, context), 'runtime');
    },

    joinCluster({ host, attempt }: { host: SeenHost; attempt: number }, context: StepContext): Promise<JoinEnd> {
      return joinCluster(on(host, context), attempt);
    },

    checkNode(host: SeenHost, context: StepContext): Promise<NodeHealth> {
      return checkNode(on(host, context));
    },

    fetchDownloads({ host, needs }: { host: SeenHost; needs: HostNeeds }, context: StepContext): Promise<void> {
      return fetchDownloads(on(host, context), needs);
    },

    stageKubernetes(host: SeenHost, context: StepContext): Promise<Staged> {
      return stageKubernetes(on(host, context));
    },

    upgradeKubelet(host: SeenHost, context: StepContext): Promise<void> {
      return upgradeKubelet(on(host, context));
    },

    drainInstance(host: SeenHost, context: StepContext): Promise<void> {
      return drainInstance(on(host, context));
    },

    uncordonInstance(host: SeenHost, context: StepContext): Promise<void> {
      return uncordonInstance(on(host, context));
    },

    rebootHost({ host, id }: { host: SeenHost; id: string }, context: StepContext): Promise<void> {
      return rebootHost(on(host, context), id);
    },

    cleanHost(host: SeenHost, context: StepContext): Promise<void> {
      return cleanHost(on(host, context));
    },

    reportHostProblem(
      { seen, problem }: { seen: SeenHost; problem: ProblemFacts },
      { signal }: StepContext,
    ): Promise<void> {
      return source.record(seen, { type: 'problem', problem }, signal);
    },
  });
}
