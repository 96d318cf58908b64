import type { Slipway } from '../client.js';
import type { RequestOptions, SiteVerb } from '../site-requests.js';
import { rowOf } from '../status.js';
import { site } from '../watches/site.js';
import { follow, type FollowOptions } from './follow.js';
import { say } from './terminal.js';

export async function ask(
  slipway: Slipway,
  verb: SiteVerb,
  id: string,
  options: RequestOptions & FollowOptions,
): Promise<void> {
  const { lines, asked } = await slipway[verb](id, options);
  lines.forEach(say);
  if (asked) await follow(slipway, [await slipway.requestBehind(id)], options, [rowOf(site, await slipway.site(id))]);
}
