/** The steps that switch a machine. Each operation switches it once, however often its runbook is run. */
import { withoutNode, type NodeHealth } from '../../../api/node/index.js';
import { fault } from '../../../api/problem.js';
import type { SeenMachine, SiteMachine } from '../../../api/site/machine.js';
import { hasPower } from '../../../api/site/power.js';
import type { StepContext } from '../../steps.js';
import { changeStatus, currentMachine, requireBegun } from '../machine/record.js';
import type { MachineStep } from '../machine/service.js';
import { telling } from '../machine/state.js';
import { switchingOf } from './record.js';
import { switchOf } from './switch.js';

type PowerStep<Result = void> = (seen: SeenMachine, context: StepContext) => Promise<Result>;

export function powerSteps(on: (seen: SeenMachine, context: StepContext) => MachineStep): {
  checkPower: PowerStep;
  switchOn: PowerStep;
  switchOnAlone: PowerStep<NodeHealth>;
  cyclePower: PowerStep;
} {
  return {
    checkPower: (seen, context) => checkPower(on(seen, context)),
    switchOn: (seen, context) => switchOn(on(seen, context)),
    switchOnAlone: (seen, context) => switchOnAlone(on(seen, context)),
    cyclePower: (seen, context) => cyclePower(on(seen, context)),
  };
}

async function checkPower({ kube, seen, signal }: MachineStep): Promise<void> {
  await switchOf(kube, await currentMachine(kube, seen), signal).prove();
}

async function switchOn({ kube, seen, signal }: MachineStep): Promise<void> {
  const machine = await currentMachine(kube, seen);
  const { type } = machine.spec.operation ?? {};
  if (type !== 'Join' && type !== 'PowerOn') throw fault('Superseded', 'The machine is no longer to be switched on');
  if (isDue(machine) && hasPower(machine.spec.machine))
    await switchOf(kube, machine, signal).carryOut('on', switchingOf(machine));
}

/** The whole operation of a machine that has no cluster to join. */
async function switchOnAlone(step: MachineStep): Promise<NodeHealth> {
  await switchOn(step);
  const { spec } = await changeStatus(step.kube, step.seen, (live) => {
    const wasOn = live.status?.power?.operation?.phase === 'FoundOn';
    const message = wasOn ? 'It was on already, and is left alone' : 'It has had its first start';
    return telling({ state: 'Ready', reason: 'PoweredOn', message }, live);
  });
  return withoutNode(spec.machine.name);
}

async function cyclePower({ kube, seen, signal }: MachineStep): Promise<void> {
  const machine = await currentMachine(kube, seen);
  const isReplace = machine.spec.operation?.type === 'Replace';
  // A replacement that has claimed its host is past this.
  if (!isDue(machine) || (isReplace && machine.status?.host)) return;
  requireBegun(machine, ['Reboot', 'Replace'], [isReplace ? 'Joining' : 'Rebooting']);
  await switchOf(kube, machine, signal).carryOut(isReplace ? 'replace' : 'cycle', switchingOf(machine));
}

function isDue(machine: SiteMachine): boolean {
  return machine.status?.power?.settled !== switchingOf(machine);
}
