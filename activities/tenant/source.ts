import type { ProblemFacts } from '../../api/problem.js';
import type { AddonName, SeenTenant, TenantFacts, TenantInput, TenantParameters } from '../../api/tenant/index.js';

/**
 * Where control planes are described, and where the outcome is written down. The steps know nothing else of the object
 * behind one. They ask for the description in every activity, so that the kubeconfig is fresh and stays out of
 * Temporal. Any method may throw a Problem; `fault('Superseded')` says that the object is no longer what the pass saw.
 */
export interface TenantSource {
  /** Undefined if the object is gone. Nothing is then removed from the control plane. */
  read(target: TenantInput, signal: AbortSignal): Promise<SeenTenant | undefined>;
  /** What it throws is recorded as a `problem`, so this is the place to wait for a Secret. */
  describe(tenant: SeenTenant, signal: AbortSignal): Promise<TenantDescription>;
  /** May be told the same thing more than once. Every drift check ends in `ready`: write only what has changed. */
  record(tenant: SeenTenant, event: TenantEvent, signal: AbortSignal): Promise<void>;
}

export type TenantEvent = { type: 'ready'; facts: TenantFacts } | { type: 'problem'; problem: ProblemFacts };

/** A control plane, whichever object it came from. It holds credentials. */
export interface TenantDescription extends TenantParameters {
  /** The cluster's name in `kubeadm-config`. */
  name: string;
  /** An administrator's. `readKubeconfig` makes one of a Secret. */
  kubeconfig: TenantKubeconfig;
  /**
   * For a control plane that somebody else may have set up. What slipway makes there is marked, and what it did not make
   * stays as it is unless this is true. Without it, every object is slipway's to repair.
   */
  takeOver?: boolean;
  /** Only for a TenantControlPlane. Without it the control plane is owned fully. */
  kamaji?: {
    /** `HOST:PORT` that Kamaji assigned. As in Kamaji, `cluster-info` names the kubeconfig's server, not `endpoint`. */
    address: string;
    /** Set while Kamaji runs its own phases: the add-ons that are Kamaji's, and so are never touched. */
    running?: { addons: AddonName[] };
  };
}

export interface TenantKubeconfig {
  bytes: Uint8Array;
  /** For messages, such as `in Secret sites/admin (key value)`. */
  origin: string;
}
