import { Option, type Command } from 'commander';
import type { ApplyOptions } from './apply.js';
import { withClient } from './connection.js';
import type { ScheduleOptions } from './control.js';
import type { FollowOptions } from './follow.js';
import type { StatusOptions } from './status.js';
import { durationArgument, example } from './terminal.js';

/** The flags of every command that follows workflows. */
export function following(command: Command): Command {
  return command
    .option('--timeout <DURATION>', 'stop following after this long, and exit 1; the work goes on', durationArgument)
    .option('--no-wait', 'do not follow the work')
    .option('--json', 'print the results as JSON');
}

export function addCommands(program: Command): void {
  following(program.command('apply'))
    .description('apply YAML or JSON manifests, and follow their workflows until they settle')
    .requiredOption('-f, --filename <FILE...>', 'files or folders of manifests; - is standard input')
    .option('--dry-run', 'have the API server check the manifests, print the plan, and change nothing')
    .addHelpText('after', example('slipway apply -f catalog.yaml --timeout 10m'))
    .action((options: ApplyOptions) =>
      withClient(async (slipway) => (await import('./apply.js')).apply(slipway, options)),
    );

  program
    .command('status')
    .description('list all objects, or show one: its steps, why it waits and what to do')
    .argument('[ID]', 'such as catalog/community')
    .option('--stuck', 'list only what has failed or has waited long')
    .addOption(
      new Option('--after <DURATION>', 'what --stuck counts as long')
        .argParser(durationArgument)
        .default(600_000, '10m'),
    )
    .option('-w, --watch', 'go on printing each change, until Ctrl-C')
    .option('-A, --all-namespaces', 'as without -n')
    .option('--json', 'print JSON')
    .addHelpText('after', example('slipway status -o wide', 'slipway status catalog/community --watch'))
    .action((id: string | undefined, options: StatusOptions) =>
      withClient(async (slipway) => (await import('./status.js')).status(slipway, id, options)),
    );

  following(program.command('sync'))
    .description('run an object now, also out of a backoff or after a failure')
    .argument('<ID>', 'such as catalog/community')
    .option('--dry-run', 'print what a run would do, for a catalog, a tenant or a Site')
    .addHelpText('after', example('slipway sync catalog/community'))
    .action((id: string, options: FollowOptions & { dryRun?: boolean }) =>
      withClient(async (slipway) => (await import('./control.js')).sync(slipway, id, options)),
    );

  for (const [verb, description] of [
    ['pause', 'start no further step for an object; the step in flight ends'],
    ['resume', 'let a paused object go on'],
  ] as const) {
    program
      .command(verb)
      .description(description)
      .argument('[ID]', 'such as catalog/community')
      .option('--all', 'every object')
      .addHelpText('after', example(`slipway ${verb} catalog/community`))
      .action((id: string | undefined, { all }: { all?: boolean }) =>
        withClient(async (slipway) => (await import('./control.js')).pauseOrResume(slipway, verb, id, all)),
      );
  }

  program
    .command('schedule')
    .description('create, change or delete the Schedule that runs an object')
    .argument('<ID>', 'such as catalog/community')
    .option('--every <DURATION>', 'an interval, such as 1h', durationArgument)
    .option('--cron <EXPRESSION>', 'a cron expression, in UTC')
    .option('--delete', "delete the Schedule; an interval in the object's own spec then counts again")
    .addHelpText('after', example('slipway schedule catalog/community --every 1h'))
    .action((id: string, options: ScheduleOptions) =>
      withClient(async (slipway) => (await import('./control.js')).schedule(slipway, id, options)),
    );

  program
    .command('crds')
    .description("print CRDs: slipway's own, and compatible ones for clusters that lack upstream's")
    .argument('[LIST...]', 'lifecycles, such as catalog,site (default: all)')
    .addHelpText('after', example('slipway crds catalog | slipway apply -f -'))
    .action(
      async (list: string[]) =>
        void process.stdout.write((await import('../crds.js')).crdsText(list.flatMap((item) => item.split(',')))),
    );
}
