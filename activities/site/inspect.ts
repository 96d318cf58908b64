/** The part of a Site's periodic check that looks at its hosts. It changes nothing there. */
import { isDeepStrictEqual } from 'node:util';
import { isProblem } from '../../api/problem.js';
import type { Site } from '../../api/site/index.js';
import { forEachAtOnce } from '../../clients/concurrency.js';
import { hasStatus } from '../../clients/kubernetes/index.js';
import { visit, type Reach } from '../control-plane/hosts.js';
import { changedByHand } from '../host/inventory.js';
import { listMachines, putMachine } from './machine/record.js';
import { refOfSite } from './object.js';

const hostsAtOnce = 16;
const pathsKept = 20;

/** Of a host that cannot be asked, what was last found stands. A machine without an operation has no run to write beside. */
export async function inspectHosts(reach: Reach, site: Site): Promise<void> {
  const serving = new Set(site.status?.machines?.flatMap(({ name, reason }) => (reason === 'NodeReady' ? name : [])));
  const idle = (await listMachines(reach.kube, refOfSite(site))).filter(
    ({ spec, status }) => !spec.operation && status?.host && serving.has(spec.machine.name),
  );
  await forEachAtOnce(idle, hostsAtOnce, async (machine) => {
    const found = await visit(reach, machine, changedByHand).catch((error: unknown) => {
      if (!isProblem(error)) throw error;
    });
    const paths = found?.slice(0, pathsKept);
    if (!paths || isDeepStrictEqual(paths, machine.status?.changedByHand ?? [])) return;
    const status = { ...machine.status, changedByHand: paths.length > 0 ? paths : undefined };
    await putMachine(reach.kube, { ...machine, status }, 'status').catch((error: unknown) => {
      if (!hasStatus(error, 404, 409)) throw error;
    });
  });
}
