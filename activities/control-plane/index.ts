import type { SeenMachine } from '../../api/site/machine.js';
import type { HostStep } from '../site/machine/checks.js';
import type { StepContext } from '../steps.js';
import { awaitFounding, awaitMember, leaveEtcd, prepareMember, proveQuorum, startMember } from './members.js';

const steps = { awaitFounding, prepareMember, proveQuorum, startMember, awaitMember, leaveEtcd };

type MemberSteps = Record<keyof typeof steps, (seen: SeenMachine, context: StepContext) => Promise<void>>;

/** The steps of the machines of a Site that builds its own control plane. */
export function controlPlaneSteps(on: (seen: SeenMachine, context: StepContext) => HostStep): MemberSteps {
  const bound = Object.entries(steps).map(([name, step]) => [
    name,
    (seen: SeenMachine, context: StepContext) => step(on(seen, context)),
  ]);
  return Object.fromEntries(bound) as MemberSteps;
}
