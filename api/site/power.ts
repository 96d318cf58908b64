/** What is known of a machine's power. It is kept on the SiteMachine, and holds no secret. */
import type { Machine } from './index.js';

export type PowerAction = 'on' | 'off' | 'cycle';

export interface PowerOperation {
  id: string;
  /** Each of the first two is recorded before its request is sent. */
  phase: 'SwitchingOff' | 'SwitchingOn' | 'SwitchedOff' | 'SwitchedOn' | 'FoundOn';
  since: string;
}

/** All of a BMC that must outlive a worker. */
export interface PowerRecord {
  certificate?: { origin: string; fingerprint: string };
  refusedLogin?: { origin: string; revision: string };
  operation?: PowerOperation;
}

export interface MachinePower extends PowerRecord {
  /** The machine that was last switched, and the address of its BMC. */
  system?: { address: string; uuid: string };
  /** The last switching of the Site's own that has ended, or that a person has taken over. It is never repeated. */
  settled?: string;
  /** From a start until the host answers. */
  booting?: boolean;
}

/** Whether slipway can switch it. */
export function hasPower({ bmc, boot }: Machine): boolean {
  return bmc !== undefined || boot?.claim === true;
}

/** Its boot configuration cannot be Ready until its own run has made its Server or its claim. */
export function preparesOwnBoot({ boot }: Machine): boolean {
  return boot !== undefined && (boot.claim === true || boot.server === undefined);
}

export function isUnderWay({ phase }: PowerOperation): boolean {
  return phase === 'SwitchingOff' || phase === 'SwitchingOn';
}
