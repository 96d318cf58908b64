import { Argument, Option, type Command } from 'commander';
import type { PowerAction } from '../../api/site/power.js';
import { withClient } from './connection.js';
import { durationArgument, example, print, printJson, say } from './terminal.js';

export function addPowerCommand(program: Command): void {
  program
    .command('power')
    .description("switch a Site's machine through its BMC or its claim, at once and with no drain")
    .argument('<ID>', 'such as site/sites/edge-1')
    .argument('<MACHINE>', 'its name in the Site')
    .addArgument(
      new Argument('<ACTION>', 'on and cycle boot it as the Site says').choices(['on', 'off', 'cycle', 'status']),
    )
    .addOption(
      new Option('--timeout <DURATION>', 'give up after this long; the same command goes on from there')
        .argParser(durationArgument)
        .default(900_000, '15m'),
    )
    .option('--json', 'print JSON')
    .addHelpText('after', example('slipway power site/sites/edge-1 worker-2 cycle'))
    .action(
      (id: string, machine: string, action: PowerAction | 'status', options: { timeout: number; json?: boolean }) =>
        withClient(async (slipway) => {
          const result = await slipway.power(id, machine, action, { timeoutMs: options.timeout, onProgress: say });
          if (options.json) printJson(result);
          else print(result.power);
        }),
    );
}
