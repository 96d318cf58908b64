import type { Kind, KubeObject, ObjectRef } from '../../api/kubernetes.js';
import type { Summary, Verdict } from '../../api/outcome.js';
import type { RunRequest } from '../../api/runs.js';
import type { Kube, Stores } from '../../clients/kubernetes/index.js';
import type { OciClient } from '../../clients/oci/index.js';

/** A lifecycle that has a Kubernetes object, as commands see it. */
export interface Watched<T extends KubeObject = KubeObject> {
  kind: Kind<T>;
  /** The run that works on an object. */
  request(this: void, ref: ObjectRef): RunRequest;
  /** The object's row in `slipway status`. */
  summarize(this: void, object: T): Summary;
  /** What applying the object would set in motion, for `slipway apply --dry-run`. */
  plan?(this: void, object: T, kube: Kube): Promise<string[]>;
  /** Notes on the object that a person has asked for a run. */
  beforeSync?(this: void, object: T, kube: Kube): Promise<void>;
}

export interface WatchContext {
  stores: Stores;
  oci: OciClient;
  signal: AbortSignal;
}

/** A lifecycle's view of the stored objects. All but `recheck` answer from memory. */
export interface Watch {
  request(this: void, ref: ObjectRef): RunRequest;
  /** Nothing is judged before this resolves: an object absent from an unfilled store is not gone. */
  ready: Promise<unknown>;
  /** Every object to judge, deleted ones that left something behind included. */
  refs(): ObjectRef[];
  /** Has `touch` called for each object whose verdict may have changed. */
  onChange(touch: (ref: ObjectRef) => void): void;
  judge(ref: ObjectRef): Verdict;
  /** How often a Schedule should run the object. */
  intervalMs?(ref: ObjectRef): number | undefined;
  /** Asked every minute of a settled object: has something outside Kubernetes changed that calls for a run? */
  recheck?(ref: ObjectRef): Promise<boolean>;
}
