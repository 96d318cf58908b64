// `npm start`: starts the sandbox and shows each lifecycle in it. With --once it stops afterwards.
import { parseArgs } from 'node:util';
import { messageOf } from '../../api/problem.js';
import { Kube } from '../../clients/kubernetes/index.js';
import { exportLines, withStack } from '../../sandbox/stack.js';
import { say, untilStopped } from '../../starters/cli/terminal.js';
import { stops } from './stops.js';
import { heading, slipway } from './tour.js';

const stop = untilStopped();
try {
  const { values } = parseArgs({ options: { once: { type: 'boolean' }, dir: { type: 'string' } } });
  await withStack({ dir: values.dir, stop, onProgress: say }, async (stack) => {
    console.log(`Follow along in the Temporal UI: ${stack.env.SLIPWAY_UI_URL}`);
    const tour = { stack, kube: await Kube.fromEnvironment(stack.env) };
    for (const show of stops) await show(tour);

    heading('Everything');
    await slipway(tour, ['status']);
    console.log(`\nThe Temporal UI is at ${stack.env.SLIPWAY_UI_URL}`);
    if (values.once) return;
    console.log(
      `To use \`npx slipway\` or kubectl in another terminal:\n\n${exportLines(stack.env)}\n\nCtrl-C stops the sandbox.`,
    );
    await stack.stopped;
  });
} catch (error) {
  if (!stop.aborted) say(`slipway: ${messageOf(error)}`);
  process.exitCode = stop.aborted ? 0 : 1;
}
process.stdout.write('', () => process.exit());
