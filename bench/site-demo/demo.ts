/** `npm run demo:site`: one `slipway apply` takes three blank hosts to a cluster, while its worker is killed. */
import { expect, onTestFinished, test } from 'vitest';
import { packages } from '../../api/catalog/index.js';
import { joinsOf, pods, startSiteLab } from '../../test/site/lab.js';
import { ref } from '../../test/site/sites.js';
import { applyUnderFire } from '../../test/site/story.js';
import { whyNoHosts } from '../../test/support/hosts/index.js';
import { eventually } from '../../test/support/stack.js';

test('three blank hosts become a cluster', async () => {
  const obstacle = whyNoHosts();
  if (obstacle) throw new Error(`The demo cannot run here: ${obstacle}`);
  console.log(
    'Starting Temporal, a bare API server and three blank Debian hosts (the first time, building their disk)',
  );
  const world = await startSiteLab(3);
  onTestFinished(() => world.stop());

  console.log('\n$ slipway apply -f site.yaml');
  const { code } = await applyUnderFire(world, 'edge', {
    onOutput: (text) => process.stdout.write(text),
    onKill: (pid) => console.log(`*** kill -9 ${pid}: the worker is dead, and another starts`),
  });
  expect(code).toBe(0);

  await eventually(async () => expect((await world.cluster.get(pods, ref('hello')))?.status?.phase).toBe('Running'));
  const published = (await world.cluster.list(packages)).map(({ metadata }) => metadata.name);
  const joins = await Promise.all(world.guests.map(joinsOf));
  console.log(`\nPod hello is Running. Packages: ${published.join(', ')}. Joins of each host: ${joins.join(', ')}.`);
  expect(joins).toEqual([1, 1, 1]);
});
