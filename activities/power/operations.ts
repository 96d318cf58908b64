/** Each function may be killed at any point and called again with the same `id`: the machine is switched once. */
import { setTimeout as sleep } from 'node:timers/promises';
import { blocked, waiting, type Problem } from '../../api/problem.js';
import { isUnderWay, type PowerOperation } from '../../api/site/power.js';
import type { NetworkBoot, PowerState } from '../../clients/redfish/index.js';
import { checkUuid, visit, type Bmc, type Visit } from './bmc.js';

export interface PowerRequest {
  /** Names one wish. A new one starts anew; the same one goes on, or returns at once if it is done. */
  id: string;
  /** The Server's. Nothing is written to a BMC that reports another. */
  uuid: string;
  /** Default: PXE. With `disk`, the firmware's own order stands. */
  boot?: NetworkBoot | 'disk';
  /** How long the operating system has to shut down before the power is cut. Default: 5 minutes. */
  graceMs?: number;
  /** How long the BMC has to show a change of power. Default: 5 minutes. */
  switchMs?: number;
}

export interface MachineFacts {
  uuid?: string;
  power: PowerState;
  macAddresses: string[];
}

/** Writes nothing to the BMC. */
export function identifyMachine(bmc: Bmc): Promise<MachineFacts> {
  return visit(bmc, async ({ system }) => ({
    uuid: system.uuid,
    power: await system.power(),
    macAddresses: await system.macAddresses(),
  }));
}

export function readPower(bmc: Bmc, uuid?: string): Promise<PowerState> {
  return visit(bmc, (reached) => {
    if (uuid) checkUuid(reached, uuid);
    return reached.system.power();
  });
}

/** Proves the login, the machine and its boot source. Writes nothing to the BMC. */
export function checkSwitch(bmc: Bmc, request: PowerRequest): Promise<void> {
  return visit(bmc, async (reached) => {
    checkUuid(reached, request.uuid);
    new PowerSwitch(bmc, reached, request, undefined).checkBoot();
  });
}

/** Sets the network boot and switches on. A machine that is on is left alone, which `FoundOn` tells. */
export function powerOn(bmc: Bmc, request: PowerRequest): Promise<PowerOperation> {
  return operate(bmc, request, async (machine) => {
    if (machine.phase === 'SwitchingOn') return machine.resumeSwitchingOn();
    const power = await machine.until(['On', 'PoweringOn', 'Paused', 'Off']);
    return power === 'Off' ? machine.switchOn() : machine.enter('FoundOn');
  });
}

export function powerOff(bmc: Bmc, request: PowerRequest): Promise<PowerOperation> {
  return operate(bmc, request, async (machine) => {
    await machine.switchOff();
    return machine.enter('SwitchedOff');
  });
}

/** Off, network boot, on. A BMC's own restart could not be repeated after a lost reply. */
export function powerCycle(bmc: Bmc, request: PowerRequest): Promise<PowerOperation> {
  return operate(bmc, request, async (machine) => {
    if (machine.phase === 'SwitchingOn') return machine.resumeSwitchingOn();
    machine.checkBoot();
    await machine.switchOff();
    return machine.switchOn();
  });
}

async function operate(
  bmc: Bmc,
  request: PowerRequest,
  work: (machine: PowerSwitch) => Promise<PowerOperation>,
): Promise<PowerOperation> {
  const begun = bmc.recorded.operation?.id === request.id ? bmc.recorded.operation : undefined;
  if (begun && !isUnderWay(begun)) return begun;
  return visit(bmc, (reached) => {
    checkUuid(reached, request.uuid);
    return work(new PowerSwitch(bmc, reached, request, begun));
  });
}

class PowerSwitch {
  readonly #bmc: Bmc;
  readonly #visit: Visit;
  readonly #request: Required<PowerRequest>;
  #operation?: PowerOperation;

  constructor(bmc: Bmc, reached: Visit, request: PowerRequest, begun: PowerOperation | undefined) {
    const { boot = { target: 'Pxe' }, graceMs = 300_000, switchMs = 300_000 } = request;
    this.#bmc = bmc;
    this.#visit = reached;
    this.#request = { ...request, boot, graceMs, switchMs };
    this.#operation = begun;
  }

  get phase(): PowerOperation['phase'] | undefined {
    return this.#operation?.phase;
  }

  /** Entering a phase again keeps its time, so that retries do not put a deadline off. */
  async enter(phase: PowerOperation['phase']): Promise<PowerOperation> {
    const since = this.#operation?.phase === phase ? this.#operation.since : new Date().toISOString();
    this.#operation = { id: this.#request.id, phase, since };
    await this.#visit.remember({ operation: this.#operation });
    return this.#operation;
  }

  checkBoot(): void {
    if (this.#request.boot !== 'disk') this.#visit.system.checkBoot(this.#request.boot);
  }

  async switchOff(): Promise<void> {
    const { system } = this.#visit;
    if ((await system.power()) === 'Off') return;
    const graceful = await system.offers('GracefulShutdown');
    const forceAt = Date.parse((await this.enter('SwitchingOff')).since) + this.#request.graceMs;
    if (graceful && Date.now() < forceAt) {
      await system.reset('GracefulShutdown');
      if (await this.#poll(['Off'], forceAt)) return;
      await this.enter('SwitchingOff');
    }
    await system.reset('ForceOff');
    await this.until(['Off']);
  }

  async switchOn(): Promise<PowerOperation> {
    this.checkBoot();
    if (this.#request.boot !== 'disk') await this.#visit.system.bootOnce(this.#request.boot);
    return this.#sendOn();
  }

  /**
   * `On` may have arrived. From here on the power is never cut, and the override never set again: it could outlast the
   * start and send a later one to the network. An override that is used up proves a start.
   */
  async resumeSwitchingOn(): Promise<PowerOperation> {
    const { system, origin } = this.#visit;
    const { boot, switchMs } = this.#request;
    if ((await system.power()) !== 'Off') return this.#awaitOn();
    if (boot === 'disk' || (await system.willBoot(boot))) return this.#sendOn();
    if (await this.#poll(['On'], Date.parse(this.#operation?.since ?? '') + switchMs)) return this.enter('SwitchedOn');
    throw blocked('MachineWentOff', `The machine behind the BMC ${origin} has used its network boot, and is off`, {
      fix: "Read the BMC's log, then run `slipway power` for this machine, and `slipway sync`.",
    });
  }

  async until(states: PowerState[]): Promise<PowerState> {
    const power = await this.#poll(states, Date.now() + this.#request.switchMs);
    if (!power) throw this.#stuck(states);
    return power;
  }

  async #sendOn(): Promise<PowerOperation> {
    await this.enter('SwitchingOn');
    await this.#visit.system.reset('On');
    return this.#awaitOn();
  }

  async #awaitOn(): Promise<PowerOperation> {
    await this.until(['On']);
    return this.enter('SwitchedOn');
  }

  async #poll(states: PowerState[], deadline: number): Promise<PowerState | undefined> {
    const { pollMs = 2000, signal } = this.#bmc;
    for (;;) {
      const power = await this.#visit.system.power();
      if (states.includes(power)) return power;
      if (!(Date.now() < deadline)) return undefined;
      await sleep(pollMs, undefined, { signal });
    }
  }

  #stuck(states: PowerState[]): Problem {
    const wanted = states.filter((state) => state === 'On' || state === 'Off').join(' or ');
    return waiting('PowerStuck', `The BMC ${this.#visit.origin} does not report the power as ${wanted}`, {
      fix: "Check the machine's power supply, and read the BMC's log.",
    });
  }
}
