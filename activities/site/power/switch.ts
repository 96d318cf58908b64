/** The two ways to a machine's power, behind one face. */
import { blocked } from '../../../api/problem.js';
import type { SiteMachine } from '../../../api/site/machine.js';
import type { PowerAction } from '../../../api/site/power.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import { bmcSwitch } from './bmc.js';
import { claimSwitch } from './claim.js';
import { PowerRecorder } from './record.js';

export interface Switch {
  /** Such as `On` or `Off`. */
  read(): Promise<string>;
  /** Throws unless a power cycle could be carried out now. */
  prove(): Promise<void>;
  /** May be cut anywhere, and called again with the same `id`: the machine is switched once. */
  carryOut(action: PowerAction | 'replace', id: string): Promise<void>;
}

export interface SwitchContext {
  kube: Kube;
  machine: SiteMachine;
  recorder: PowerRecorder;
  signal: AbortSignal;
}

export function switchOf(kube: Kube, machine: SiteMachine, signal: AbortSignal): Switch {
  const { name, bmc, boot } = machine.spec.machine;
  const context = { kube, machine, recorder: new PowerRecorder(kube, machine), signal };
  if (bmc) return bmcSwitch(context, bmc);
  if (boot?.claim) return claimSwitch(context);
  throw blocked('InvalidInput', `slipway cannot switch the machine ${name}`, { fix: 'Give it a bmc, or boot.claim.' });
}
