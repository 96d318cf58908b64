import { approve, replace } from '../../activities/site/requests.js';
import { blocked } from '../../api/problem.js';
import { sites, type Site } from '../../api/site/index.js';
import type { Slipway } from '../client.js';
import { objectBehind, rowOf } from '../status.js';
import { follow, type FollowOptions } from './follow.js';
import { say } from './terminal.js';

export interface SiteOptions extends FollowOptions {
  abandon?: boolean;
  outdated?: boolean;
}

/** Writes a person's request into the machines' records, where it outlives Temporal, and has the Site look at it. */
export async function ask(
  slipway: Slipway,
  verb: 'approve' | 'replace',
  id: string,
  machines: string[],
  options: SiteOptions,
): Promise<void> {
  const { abandon = false, outdated = false } = options;
  const lifecycle = objectBehind(id)?.lifecycle;
  if (lifecycle?.kind !== sites)
    throw blocked('InvalidInput', `${id} is not a Site`, { fix: 'Give site/NAMESPACE/NAME.' });
  if (verb === 'replace' && outdated === machines.length > 0)
    throw blocked('InvalidInput', 'Give `slipway replace` either machines or --outdated');
  if (abandon && machines.length === 0) throw blocked('InvalidInput', '--abandon needs the names of the dead machines');

  const site = (await slipway.object(id)) as Site;
  const asked = await (verb === 'approve' ? approve : replace)(await slipway.kube(), site, machines, abandon);
  if (asked.length === 0)
    return say(verb === 'approve' ? 'Nothing waits for approval.' : 'No machine is behind in its version or address.');
  asked.forEach(say);
  return follow(slipway, [await slipway.requestBehind(id)], options, [rowOf(lifecycle, site)]);
}
