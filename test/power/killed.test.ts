import { expect, test } from 'vitest';
import { servers } from '../../api/pxe/index.js';
import { sites } from '../../api/site/index.js';
import { siteMachines } from '../../api/site/machine.js';
import { ref } from '../site/sites.js';
import { hasUpstream, NO_UPSTREAM } from '../support/upstream.js';
import { switchOnUnderKills } from './killed.js';

test('a machine starts once, though its worker is killed just as the BMC has taken On', async ({ skip }) => {
  skip(!hasUpstream, NO_UPSTREAM);
  const { stack, kills } = await switchOnUnderKills(
    ['hpe-ilo5'],
    ({ method, when }) => method === 'POST' && when === 'after',
  );
  expect(kills).toBeGreaterThan(0);

  await stack.kube.patch(sites, ref('rack'), { spec: { machines: [] } });
  await expect
    .poll(async () => [await stack.kube.list(siteMachines), await stack.kube.list(servers)])
    .toEqual([[], []]);
});
