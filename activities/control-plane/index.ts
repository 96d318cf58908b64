import type { SeenMachine } from '../../api/site/machine.js';
import type { HostStep } from '../site/machine/checks.js';
import type { StepContext } from '../steps.js';
import { backUpMember } from './backup.js';
import { leaveEtcd, proveQuorum, stepAside } from './guards.js';
import { awaitMember, returnMember } from './health.js';
import { awaitFounding, prepareMember, startMember } from './members.js';
import { renewCertificates, stageMember, upgradeMember } from './upkeep.js';

export { backUpIfDue } from './backup.js';
export { checkQuorum } from './guards.js';

const steps = {
  awaitFounding,
  prepareMember,
  proveQuorum,
  startMember,
  awaitMember,
  stageMember,
  backUpMember,
  stepAside,
  upgradeMember,
  renewCertificates,
  returnMember,
  leaveEtcd,
};

type MemberSteps = {
  [Name in keyof typeof steps]: (seen: SeenMachine, context: StepContext) => ReturnType<(typeof steps)[Name]>;
};

/** The steps of the machines of a Site that builds its own control plane. */
export function controlPlaneSteps(on: (seen: SeenMachine, context: StepContext) => HostStep): MemberSteps {
  const bound = Object.entries(steps).map(([name, step]) => [
    name,
    (seen: SeenMachine, context: StepContext) => step(on(seen, context)),
  ]);
  return Object.fromEntries(bound) as MemberSteps;
}
