import { approve, cancel, reboot, renewCerts, replace, upgrade, type Answer } from '../../activities/site/requests.js';
import { blocked } from '../../api/problem.js';
import { sites, type Site } from '../../api/site/index.js';
import type { Kube } from '../../clients/kubernetes/index.js';
import type { Slipway } from '../client.js';
import { objectBehind, rowOf } from '../status.js';
import { site as watchedSite } from '../watches/site.js';
import { follow, type FollowOptions } from './follow.js';
import { say } from './terminal.js';

export interface SiteOptions extends FollowOptions {
  abandon?: boolean;
  outdated?: boolean;
  overwrite?: boolean;
  all?: boolean;
  hostKey?: string;
}

interface Verb {
  ask(kube: Kube, site: Site, machines: string[], options: SiteOptions): Promise<Answer>;
  /** The flag that stands in for the machines' names, if one or the other must be given. */
  instead?: 'outdated' | 'all';
  /** What to say if no machine is concerned. */
  nothing: string;
}

const verbs = {
  approve: { ask: approve, nothing: 'Nothing waits for approval.' },
  replace: { ask: replace, instead: 'outdated', nothing: 'No machine is behind in its version or address.' },
  upgrade: { ask: upgrade, nothing: 'No machine is behind in its version or hosts.' },
  reboot: { ask: reboot, instead: 'all', nothing: 'No machine has joined.' },
  'renew-certs': { ask: renewCerts, nothing: 'slipway has built no control plane for this Site.' },
  cancel: { ask: cancel, nothing: 'Nothing is asked for.' },
} satisfies Record<string, Verb>;

export type SiteVerb = keyof typeof verbs;

export async function siteBehind(slipway: Slipway, id: string): Promise<Site> {
  if (objectBehind(id)?.lifecycle.kind === sites) return (await slipway.object(id)) as Site;
  throw blocked('InvalidInput', `${id} is not a Site`, { fix: 'Give site/NAMESPACE/NAME.' });
}

/** Writes a person's request on the machines, where it outlives Temporal, and has the Site look at it. */
export async function ask(
  slipway: Slipway,
  name: SiteVerb,
  id: string,
  machines: string[],
  options: SiteOptions,
): Promise<void> {
  const verb: Verb = verbs[name];
  if (verb.instead && Boolean(options[verb.instead]) === machines.length > 0)
    throw blocked('InvalidInput', `Give \`slipway ${name}\` either machines or --${verb.instead}`);
  if (options.abandon && machines.length === 0)
    throw blocked('InvalidInput', '--abandon needs the names of the dead machines');

  const site = await siteBehind(slipway, id);
  const { lines, asked } = await verb.ask(await slipway.kube(), site, machines, options);
  (lines.length > 0 ? lines : [verb.nothing]).forEach(say);
  if (asked) await follow(slipway, [await slipway.requestBehind(id)], options, [rowOf(watchedSite, site)]);
}
