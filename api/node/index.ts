import { z } from 'zod';
import type { InstallPhase } from './host.js';
import type { Gone, Seen, WorkflowSpec } from '../runs.js';
import { idOf, isSitePart, namespacedRef, sitePart } from '../targets.js';

const nodeInput = z.union([namespacedRef, sitePart]);

export type NodeInput = z.infer<typeof nodeInput>;

/** A KKInstance, or a machine of a Site, as one pass saw it. */
export interface SeenHost extends Seen {
  target: NodeInput;
  /**
   * - `provision`: take every step that the host still lacks, then look at its Node.
   * - `check`: it has joined, so only look at its Node. The host is not touched.
   * - `clean`: undo the work, and let the host go.
   */
  goal: 'provision' | 'check' | 'clean';
  /** Of a KKInstance that has joined: an in-place upgrade that it has yet to finish, or to come back from. */
  inPlace?: 'asked' | 'withdrawn';
  /** The name of a machine that has only been switched on: it has no cluster, and so no Node to look at. */
  withoutCluster?: string;
}

/** What a host says is left to do. */
export interface RemainingWork {
  /** Files and the like, which come before the phases. */
  settings?: boolean;
  phases: InstallPhase[];
  /** The attempt to join that is to be started or followed. */
  joinAttempt: number;
}

export interface Staged {
  /** The upgrade can be carried out while the Node serves. */
  restartsNothing: boolean;
}

/** What decides the downloads of a host's join. */
export interface HostNeeds {
  arch: string;
  /** Unknown for a host that could not be asked. */
  os?: { id: string; version: string };
  /** It brings no container runtime of its own. */
  runtime: boolean;
}

export interface NodeHealth {
  name: string;
  /** Ready, and under no pressure. A Node without a network plugin has joined, but is not healthy. */
  healthy: boolean;
  kubeletVersion: string;
}

/** Of a machine that has no cluster to join. */
export function withoutNode(name: string): NodeHealth {
  return { name, healthy: false, kubeletVersion: '' };
}

export type NodeResult = { state: 'Ready'; node: NodeHealth; warnings: string[] } | Gone;

export const provisionNodeSpec: WorkflowSpec<NodeInput, NodeResult> = {
  type: 'provisionNode',
  lifecycle: 'node',
  input: nodeInput,
  id: (input) => idOf('node', input),
  summary: (input) => `Make ${isSitePart(input) ? input.part : input.name} a Kubernetes node`,
};
