import { Option, type Command } from 'commander';
import { withClient } from './connection.js';
import { durationArgument, example, print, printJson, say } from './terminal.js';

export function addJoinTokenCommand(program: Command): void {
  program
    .command('join-token')
    .description('make a short-lived bootstrap token, and print the `kubeadm join` command')
    .argument('<ID>', 'such as tenant/tenants/harbour')
    .addOption(
      new Option('--ttl <DURATION>', 'how long the token works, from 1m to 24h')
        .argParser(durationArgument)
        .default(3_600_000, '1h'),
    )
    .option('--json', 'print the command and its parts as JSON')
    .addHelpText('after', example('slipway join-token tenant/tenants/harbour --ttl 15m'))
    .action(async (id: string, { ttl, json }: { ttl: number; json?: boolean }) => {
      const made = await withClient((slipway) => slipway.joinToken(id, { ttlMs: ttl }));
      if (json) return printJson(made);
      print(made.command);
      say(`Run it as root on each new node. The token expires at ${made.expiresAt}.`);
    });
}
