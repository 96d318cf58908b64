/** A machine's `status.power`. Its run and `slipway power` both write it, and whoever comes second stops the other. */
import { isDeepStrictEqual } from 'node:util';
import { fault } from '../../../api/problem.js';
import { siteMachines, type SiteMachine } from '../../../api/site/machine.js';
import { isUnderWay, type MachinePower } from '../../../api/site/power.js';
import { hashOf } from '../../../clients/hash.js';
import { hasStatus, type Kube } from '../../../clients/kubernetes/index.js';
import { putMachine } from '../machine/record.js';
import { forgetFetches } from './progress.js';

/** Names the one switching that the machine's operation has. A first start is due again at a corrected address. */
export function switchingOf({ spec: { operation, machine } }: SiteMachine): string {
  const isFirst = operation?.type === 'Join' || operation?.type === 'PowerOn';
  return `${operation?.id}${isFirst && machine.bmc ? ` ${hashOf(machine.bmc.address, 8)}` : ''}`;
}

/** That the host has answered meanwhile is nobody's switching. */
function isSame(live: MachinePower | undefined, known: MachinePower): boolean {
  return isDeepStrictEqual({ ...live, booting: true }, { ...known, booting: true });
}

export class PowerRecorder {
  readonly #kube: Kube;
  readonly #machine: SiteMachine;
  #power: MachinePower;

  constructor(kube: Kube, machine: SiteMachine) {
    this.#kube = kube;
    this.#machine = machine;
    this.#power = machine.status?.power ?? {};
  }

  get power(): MachinePower {
    return this.#power;
  }

  async save(change: MachinePower): Promise<void> {
    const [old, next] = [this.#power, { ...this.#power, ...change }];
    const { operation } = next;
    const entered = isDeepStrictEqual(operation, old.operation) ? undefined : operation?.phase;
    if (entered === 'SwitchingOn') await forgetFetches(this.#kube, this.#machine);
    if (entered)
      next.booting =
        entered === 'SwitchingOn' || entered === 'SwitchedOn' || (entered === 'FoundOn' && old.booting) || undefined;

    for (let attempt = 1; ; attempt++) {
      const live = await this.#kube.get(siteMachines, this.#machine.metadata);
      if (live?.metadata.uid !== this.#machine.metadata.uid || !isSame(live.status?.power, old))
        throw fault('Superseded', `Somebody else is switching the machine ${this.#machine.spec.machine.name}`);
      const own = switchingOf(live);
      const hasEnded = operation?.id === own ? !isUnderWay(operation) : old.operation?.id === own;
      const status = {
        phase: 'Pending' as const,
        ...live.status,
        ...(entered === 'SwitchedOn' && { bootImage: this.#machine.spec.machine.boot?.image }),
        power: { ...next, ...(hasEnded && { settled: own }) },
      };
      try {
        this.#power = (await putMachine(this.#kube, { ...live, status }, 'status')).status?.power ?? {};
        return;
      } catch (error) {
        if (!hasStatus(error, 409) || attempt === 5) throw error;
      }
    }
  }
}
