import { readFile } from 'node:fs/promises';
import { SIMULATED_LOGIN } from '../../sandbox/bmc/index.js';
import { examplePath, heading, slipway, type Tour } from '../tour/tour.js';

/** It boots the image that the stop `pxe` has pushed. */
export async function showPower(tour: Tour): Promise<void> {
  heading('power: a Site switches a SIMULATED machine on, through a SIMULATED BMC that loses its reply');
  const { bmc, registry } = tour.stack;
  bmc.intercept = async ({ method }, answer) => {
    const answered = await answer();
    if (method !== 'POST') return answered;
    bmc.intercept = undefined;
    return 'drop';
  };
  const file = (await readFile(examplePath('site/power.yaml'), 'utf8'))
    .replace('REGISTRY', registry.host)
    .replace('ADDRESS', bmc.address)
    .replace('PASSWORD', SIMULATED_LOGIN.password);
  await slipway(tour, ['apply', '-f', '-', '--timeout', '5m'], file);
  await slipway(tour, ['power', 'site/default/rack-1', 'metal-1', 'status']);

  console.log('\nWhat the simulated BMC was told:');
  for (const { method, path, body } of bmc.calls.filter((call) => call.method !== 'GET'))
    console.log(`${method} ${path} ${JSON.stringify(body)}`);
  console.log(`The machine's starts: ${bmc.machine.starts.join(', ')}`);
}
