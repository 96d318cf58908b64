import { patched } from '@temporalio/workflow';

/** Every change to the order of steps or timers since the first release. Histories hold these IDs, so none may change. */
const patches = {
  /** A step that fails as it did before is repeated by Temporal, and the same problem is reported once. */
  waitInStep: 'wait-in-step',
  /** A Site's machines are SiteMachines, and one planner decides for them. */
  siteMachines: 'site-machines',
};

/** False only while a run replays what an earlier release did. */
export function has(change: keyof typeof patches): boolean {
  return patched(patches[change]);
}
