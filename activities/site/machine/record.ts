/** Reading and writing SiteMachines. */
import { isDeepStrictEqual } from 'node:util';
import type { SeenHost } from '../../../api/node/index.js';
import { blocked, fault, isProblem, waiting } from '../../../api/problem.js';
import { retryAnnotation, type MachinePhase } from '../../../api/site/index.js';
import {
  siteMachines,
  type OperationType,
  type SiteMachine,
  type SiteMachineStatus,
} from '../../../api/site/machine.js';
import { isSitePart, type NamespacedRef, type SitePart, type Target } from '../../../api/targets.js';
import { hasStatus, pathOf, type Kube } from '../../../clients/kubernetes/index.js';
import { refOfPart, selectorOf } from '../names.js';
import { hasBegun, inputsOf, outcomeOfMachine, phaseOf } from './state.js';

export function asPart(target: Target): SitePart {
  if (!isSitePart(target)) throw blocked('InvalidInput', 'The site lifecycle works only on the parts of a Site');
  return target;
}

export function namingTheCrd(error: unknown): never {
  if (!isProblem(error, 'KindNotServed')) throw error;
  throw waiting('KindNotServed', 'The CRD of SiteMachines is not installed', {
    fix: 'Run `slipway crds site | slipway apply -f -`.',
  });
}

export function listMachines(kube: Kube, site: NamespacedRef): Promise<SiteMachine[]> {
  return kube.list(siteMachines, selectorOf(site)).catch(namingTheCrd);
}

export function readMachine(kube: Kube, part: SitePart): Promise<SiteMachine | undefined> {
  return kube.get(siteMachines, refOfPart(part)).catch(namingTheCrd);
}

/** The machine, if it is still what the pass saw. */
export async function currentMachine(kube: Kube, seen: SeenHost): Promise<SiteMachine> {
  const machine = await readMachine(kube, asPart(seen.target));
  if (!machine || inputsOf(machine) !== seen.inputs)
    throw fault('Superseded', 'The Site has changed what it asks of the machine');
  return machine;
}

/** Writes over the very version that was read. Whole fields are replaced, which a merge patch would not do. */
export function putMachine(kube: Kube, machine: SiteMachine, subresource?: 'status'): Promise<SiteMachine> {
  return kube.request({
    action: `write SiteMachine ${machine.metadata.name}`,
    method: 'PUT',
    path: pathOf(siteMachines, machine.metadata, subresource),
    body: JSON.stringify(machine),
  });
}

/** A guarded write of some fields of the status. One that `change` gives as undefined is removed. */
export async function changeStatus(
  kube: Kube,
  seen: SeenHost,
  change: (machine: SiteMachine) => SiteMachineStatus,
): Promise<SiteMachine> {
  for (let attempt = 1; ; attempt++) {
    const machine = await currentMachine(kube, seen);
    const status = JSON.parse(JSON.stringify({ phase: 'Pending', ...machine.status, ...change(machine) })) as object;
    if (isDeepStrictEqual(status, machine.status)) return machine;
    try {
      return await putMachine(kube, { ...machine, status }, 'status');
    } catch (error) {
      if (!hasStatus(error, 404, 409) || attempt === 5) throw error;
    }
  }
}

/** A failed operation stands until something changes. This is such a change, for one machine. */
export async function retryMachine(kube: Kube, part: SitePart): Promise<void> {
  const annotations = { [retryAnnotation]: new Date().toISOString() };
  await kube.update(siteMachines, refOfPart(part), (machine) =>
    outcomeOfMachine(machine)?.state === 'Failed' ? { metadata: { annotations } } : undefined,
  );
}

/** For a step that cannot be undone. Its last attempt may have ended well, with only the reply lost. */
export function requireBegun(machine: SiteMachine, types: OperationType[], phases: MachinePhase[]): void {
  const isAsked = types.some((type) => type === machine.spec.operation?.type) && phases.includes(phaseOf(machine));
  if (!isAsked || !hasBegun(machine)) throw fault('Superseded', 'The machine is no longer at that step');
}

/** For the write that takes a turn up. It is guarded, so the Site cannot take the turn back in the same moment. */
export function requireTurn({ spec }: SiteMachine): void {
  if (!spec.operation?.turn) throw fault('Superseded', 'The machine has lost its turn');
}
