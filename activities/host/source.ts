import type { HookName, Phase } from '../../api/node/host.js';
import type { KubeNode } from '../../api/node/objects.js';
import type { NodeInput, SeenHost } from '../../api/node/index.js';
import type { ProblemFacts } from '../../api/problem.js';
import type { KubeContext } from '../../clients/kubernetes/index.js';
import type { HostKey } from '../../clients/ssh/host-keys.js';
import type { HostAccess, HostDescription } from './description.js';
import type { CleanOptions } from './clean.js';
import type { Hook } from './hooks.js';
import type { Surroundings } from './plan/fitness.js';

/**
 * Where hosts are described, and where what happens to them is written down. The steps know nothing else of the object
 * behind a host. They ask again in every activity, so that secrets are fresh and stay out of Temporal. Any method may
 * throw a Problem; `fault('Superseded')` says that the object is no longer what the pass saw.
 */
export interface NodeSource {
  /** Undefined if there is nothing left to do, because the object is gone. It should throw nothing that lasts. */
  read(target: NodeInput, signal: AbortSignal): Promise<SeenHost | undefined>;
  /** For the goal `provision`. What it refuses is refused before the host is touched. */
  describe(host: SeenHost, signal: AbortSignal): Promise<HostDescription>;
  /** For the goal `clean`. Undefined if the host is to be left alone: it was never touched, or is abandoned. */
  access(host: SeenHost, signal: AbortSignal): Promise<(HostAccess & CleanOptions) | undefined>;
  /** The cluster that the host joins. Asked at join time and after it, so hosts can be prepared before it is up. */
  cluster(host: SeenHost, signal: AbortSignal): Promise<TargetCluster>;
  /** Throws unless the object asks for this just now. A source that has no such operations leaves it out. */
  permit?(host: SeenHost, action: 'upgrade' | 'reboot', signal: AbortSignal): Promise<void>;
  /** For the check before a host is claimed. What cannot be found out just now is left out. */
  surroundings?(host: SeenHost, machineId: string, signal: AbortSignal): Promise<Surroundings>;
  /** Throws unless the object asks for it just now. Undefined if the host is to be left alone. */
  hook?(host: SeenHost, name: HookName, signal: AbortSignal): Promise<(HostAccess & Hook) | undefined>;
  /** For hosts that no planner admits: throws until it is this one's turn. Undefined if no upgrade is asked for. */
  awaitTurn?(host: SeenHost, signal: AbortSignal): Promise<Turn | undefined>;
  /** May be told the same thing more than once. */
  record(host: SeenHost, event: HostEvent, signal: AbortSignal): Promise<void>;
}

export interface Turn {
  version: string;
  drains: boolean;
  isControlPlane: boolean;
}

export interface TargetCluster {
  /** An administrator's. */
  context: KubeContext;
  nodeName: string;
  /** Finds a Node that has another name. */
  providerId?: string;
  /** Whether the run stays open until the Node is healthy. Otherwise it ends once the Node exists. */
  waitUntilHealthy: boolean;
  /** A power cut leaves the host blank, so it is looked at again while its Node has not appeared. Default: false. */
  runsFromMemory?: boolean;
}

export type HostEvent =
  /** The host or its bastion showed this key while none was trusted. From now on it must be in its `hostKeys`. */
  | { type: 'hostKey'; key: HostKey; where: string }
  /** The login works, and the first change to the host comes next. From now on it needs cleaning. */
  | { type: 'claiming' }
  /** All the phases that the host has finished. The list shrinks if the host comes back blank. */
  | { type: 'progress'; finished: Phase[]; machineId?: string; revision?: string }
  | { type: 'joined'; failedCommands: string[] }
  /** The last event of a pass that succeeds. */
  | { type: 'ready'; node: KubeNode; healthy: boolean }
  /** The Node exists, and the run goes on waiting for its health. A `problem` follows. */
  | { type: 'registered'; node: KubeNode }
  /** The programs of an upgrade are on the host. */
  | { type: 'staged' }
  /** From now on the host is between what it had and what it is to get. */
  | { type: 'upgrading' }
  /** For a source with `awaitTurn`: the host is back in service, with the new version. */
  | { type: 'upgraded'; node: KubeNode }
  | { type: 'cleaning' }
  /** The host is no longer ours. Its Node is neither drained nor deleted: that is up to the source. */
  | { type: 'released' }
  | { type: 'problem'; problem: ProblemFacts };
