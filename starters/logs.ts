/** Why something failed, without a login by hand. All that leaves this file is masked. */
import { visit } from '../activities/control-plane/hosts.js';
import { readHostLogs } from '../activities/host/logs.js';
import { accessTo } from '../activities/site/machine/access.js';
import { readMachine } from '../activities/site/machine/record.js';
import { refOfSite, secretsOf } from '../activities/site/object.js';
import { noMachine } from '../activities/site/requests.js';
import { secrets } from '../api/kubernetes.js';
import { blocked, isProblem, waiting, type ProblemFacts } from '../api/problem.js';
import type { Site } from '../api/site/index.js';
import type { SiteMachine } from '../api/site/machine.js';
import { idOf, isSitePart, parseId } from '../api/targets.js';
import { reachOf } from './backup.js';
import type { Slipway } from './client.js';
import { maskerOf } from './mask.js';
import { stepLog } from './step-log.js';

export interface LogOptions {
  /** One of the Site's machines. Its own ID does as well. */
  machine?: string;
  /** The most lines of each log. Default: 200. */
  tail?: number;
}

export interface Log {
  /** `steps`, `job KEY` or `journal UNIT`; or `host`, if that could not be read. */
  source: string;
  text: string;
  /** Why it could not be read. */
  problem?: ProblemFacts;
}

export type Mask = (text: string) => string;

export async function logs(slipway: Slipway, id: string, { machine: name, tail = 200 }: LogOptions): Promise<Log[]> {
  if (!Number.isSafeInteger(tail) || tail < 1) throw blocked('InvalidInput', '--tail must be a whole number from 1');
  const { lifecycle, target } = parseId(id);
  if (name === undefined && lifecycle === 'node' && isSitePart(target))
    return logs(slipway, idOf('site', target.site), { machine: target.part, tail });
  if (name === undefined) {
    const object = await slipway.object(id);
    const steps = await stepsOf(slipway, id, tail, maskerOf());
    if (!object && !steps.text && !steps.problem) throw await slipway.notFound(id);
    return [steps];
  }
  const site = await slipway.site(id);
  const machine = await readMachine(await slipway.kube(), { site: refOfSite(site), part: name });
  if (machine) return logsOfMachine(slipway, site, machine, tail, await maskFor(slipway, site));
  if (!site.spec.machines?.some((entry) => entry.name === name)) throw noMachine(site, name);
  throw waiting('NotStarted', `Nothing has been done to ${name} yet`, { fix: `\`slipway status ${id}\` says why.` });
}

/** A Secret that may not be read fails this: what cannot be masked is not shown. */
export async function maskFor(slipway: Slipway, site: Site): Promise<Mask> {
  const [kube, { namespace }] = [await slipway.kube(), refOfSite(site)];
  const found = await Promise.all(secretsOf(site).map((name) => kube.get(secrets, { namespace, name })));
  return maskerOf(found.filter((secret) => secret !== undefined));
}

export async function stepsOf(slipway: Slipway, id: string, tail: number, mask: Mask): Promise<Log> {
  try {
    const lines = await stepLog((await slipway.runs()).client, id);
    return { source: 'steps', text: mask(lines.slice(-tail).join('\n')) };
  } catch (error) {
    return unread('steps', error);
  }
}

export async function logsOfMachine(
  slipway: Slipway,
  site: Site,
  machine: SiteMachine,
  tail: number,
  mask: Mask,
): Promise<Log[]> {
  const { name } = machine.spec.machine;
  const steps = await stepsOf(slipway, idOf('node', { site: refOfSite(site), part: name }), tail, mask);
  try {
    const reach = await reachOf(slipway);
    if ((await accessTo(reach.kube, machine)).login.hostKeys.length === 0)
      throw waiting('HostKeyUnknown', `slipway has not reached the host of ${name} yet, so it trusts no key of it`);
    const found = await visit(reach, machine, (session) => readHostLogs(session, tail));
    return [steps, ...[...found].map(([source, text]) => ({ source, text: mask(text) }))];
  } catch (error) {
    return [steps, unread('host', error)];
  }
}

function unread(source: string, error: unknown): Log {
  if (!isProblem(error)) throw error;
  return { source, text: '', problem: error.facts };
}
