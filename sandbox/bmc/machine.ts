import { refusal, type Answer, type BmcFaults } from './faults.js';

export interface PowerHooks {
  /** `source` is the override that this start has used, such as `Pxe`, or else `Hdd`. */
  onStart?(start: { uuid: string; source: string }): unknown;
  onStop?(stop: { forced: boolean }): unknown;
}

/** The power and the boot override of a simulated machine. */
export class SimulatedMachine {
  readonly uuid: string;
  /** The source of each start. */
  readonly starts: string[] = [];
  readonly stops: ('graceful' | 'forced')[] = [];
  override = { BootSourceOverrideEnabled: 'Disabled', BootSourceOverrideTarget: 'None' };
  on: boolean;
  readonly #faults: BmcFaults;
  readonly #hooks: PowerHooks;
  #change?: { readsLeft: number; make(): Promise<void> };

  constructor(uuid: string, on: boolean, faults: BmcFaults, hooks: PowerHooks) {
    this.uuid = uuid;
    this.on = on;
    this.#faults = faults;
    this.#hooks = hooks;
  }

  /** Each read brings a slow change closer. */
  async readPower(): Promise<string> {
    await this.#advance();
    const state = this.on ? 'On' : 'Off';
    return !this.#change || this.#faults.hidesTransitions ? state : `Powering${this.on ? 'Off' : 'On'}`;
  }

  /** Undefined when it is accepted. */
  async reset(type: string): Promise<Answer | undefined> {
    const faults = this.#faults;
    const wantsOn = type === 'On' || type === 'ForceOn' || (type === 'PushPowerButton' && !this.on);
    const forced = !/^(Graceful|Push)/.test(type);
    if (wantsOn && faults.conflictsLeft) {
      faults.conflictsLeft--;
      return refusal(409, 'ActionParameterValueConflict');
    }
    if (type === 'Nmi' || (this.on && !forced && faults.ignoresShutdown)) return undefined;
    if (/Restart|Cycle/.test(type)) {
      if (this.on) await this.#stop(forced);
      await this.#start();
      return undefined;
    }
    if (wantsOn === this.on) return faults.refusesSameState ? refusal(409, 'PSU501') : undefined;
    this.#change ??= { readsLeft: faults.slowPower ?? 0, make: () => (wantsOn ? this.#start() : this.#stop(forced)) };
    await this.#advance();
    return undefined;
  }

  async #advance(): Promise<void> {
    const change = this.#change;
    if (!change || change.readsLeft-- > 0) return;
    this.#change = undefined;
    await change.make();
  }

  async #start(): Promise<void> {
    const { BootSourceOverrideEnabled: enabled, BootSourceOverrideTarget: target } = this.override;
    const source = enabled === 'Disabled' || target === 'None' ? 'Hdd' : target;
    if (enabled === 'Once') this.override.BootSourceOverrideEnabled = 'Disabled';
    this.on = true;
    this.starts.push(source);
    await this.#hooks.onStart?.({ uuid: this.uuid, source });
  }

  async #stop(forced: boolean): Promise<void> {
    await this.#hooks.onStop?.({ forced });
    this.on = false;
    this.stops.push(forced ? 'forced' : 'graceful');
  }
}
