import type { HookName } from '../../api/node/host.js';
import type { SeenHost } from '../../api/node/index.js';
import { isSeenMachine } from '../../api/site/machine.js';
import { steps, type MachineRun } from './steps.js';

/** A hook without commands is no step. */
export async function runHook(run: MachineRun, host: SeenHost, name: HookName): Promise<void> {
  if (isSeenMachine(host) && host.hooks?.includes(name))
    await run.step(`Run the hook ${name}`, steps.runHook, { host, name });
}
