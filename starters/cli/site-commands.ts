import type { Command } from 'commander';
import { following, withClient } from './commands.js';
import type { SiteOptions } from './site.js';
import { example } from './terminal.js';

export function addSiteCommands(program: Command): void {
  following(program.command('approve'))
    .description("let a Site remove the machines that have left its file, and trust hosts' new keys")
    .argument('<ID>', 'such as site/sites/edge-1')
    .argument('[MACHINE...]', 'default: all that wait')
    .option('--abandon', 'remove the named machines without draining or touching their hosts')
    .addHelpText('after', example('slipway approve site/sites/edge-1'))
    .action((id: string, machines: string[], options: SiteOptions) =>
      withClient(async (slipway) => (await import('./site.js')).ask(slipway, 'approve', id, machines, options)),
    );

  following(program.command('replace'))
    .description('drain, reset and join machines of a Site again, within its rollout limits')
    .argument('<ID>', 'such as site/sites/edge-1')
    .argument('[MACHINE...]')
    .option('--outdated', 'every machine whose Kubernetes version or address is behind')
    .option('--abandon', 'the old host is dead: do not drain or clean it')
    .addHelpText(
      'after',
      example('slipway replace site/sites/edge-1 worker-2', 'slipway replace site/sites/edge-1 --outdated'),
    )
    .action((id: string, machines: string[], options: SiteOptions) =>
      withClient(async (slipway) => (await import('./site.js')).ask(slipway, 'replace', id, machines, options)),
    );
}
