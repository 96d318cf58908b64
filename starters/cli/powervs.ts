import { Option, type Command } from 'commander';
import { stages } from '../../api/powervs/names.js';
import { following } from './commands.js';
import { withClient } from './connection.js';
import type { PowerVSOptions, Verb } from './powervs-run.js';
import { durationArgument, example } from './terminal.js';

export function addPowerVSCommands(program: Command): void {
  const powervs = program
    .command('powervs')
    .description("add, repair or remove an OpenShift cluster's DNS records, rules and SSH key on IBM PowerVS")
    .addHelpText('after', example('slipway powervs provision --dir ./install'));

  const command = (verb: Verb, description: string, ...examples: string[]): Command =>
    following(powervs.command(verb))
      .description(description)
      .addOption(new Option('--dir <DIR>', "the installer's folder").conflicts(['metadata', 'installConfig']))
      .option('--metadata <FILE>', 'metadata.json, in place of --dir')
      .option('--install-config <FILE>', 'install-config.yaml, beside --metadata')
      .option('--dry-run', 'print the writes that it would make, and make none')
      .option(
        '--backoff <DURATION>',
        'the first pause when IBM Cloud keeps failing a step (default: 15s)',
        durationArgument,
      )
      .addHelpText('after', example(...examples.map((flags) => `slipway powervs ${verb} ${flags}`)))
      .action((options: PowerVSOptions) =>
        withClient(async (slipway) => (await import('./powervs-run.js')).runPowerVS(slipway, verb, options)),
      );
  const poll = ['--poll <DURATION>', 'the pause between looks at Kubernetes (default: 15s)', durationArgument] as const;
  const address = [
    '--bootstrap-address <IP>',
    "the bootstrap's address, if neither Kubernetes nor a provision's note has it",
  ] as const;

  command(
    'provision',
    'add or repair the records, rules, SSH key and bootstrap pool member',
    '--dir ./install',
    '--dir ./install --repair --dry-run',
  )
    .addOption(new Option('--stage <STAGE>', 'run one stage alone').choices(stages))
    .option('--repair', 'need no Kubernetes: find the VPC and load balancers by name')
    .option('--source-cidr <CIDR>', 'who may reach the opened ports (default: as before, else 0.0.0.0/0)')
    .option('--replace-records', 'replace an api or api-int record that points elsewhere')
    .option('--infra-timeout <DURATION>', 'how long to wait for the cluster and image (default: 30m)', durationArgument)
    .option(
      '--machines-timeout <DURATION>',
      "how long to wait for the machines' addresses (default: 15m)",
      durationArgument,
    )
    .option(...poll);

  command(
    'remove-bootstrap',
    'take the bootstrap machine out of the load balancers once it is deleted',
    '--dir ./install',
  )
    .option(...address)
    .option('--bootstrap-timeout <DURATION>', 'how long to wait for its deletion (default: 5m)', durationArgument)
    .option(...poll);

  command('destroy', 'stop a provision under way, and remove what slipway added', '--metadata metadata.json')
    .option(...address)
    .option('--remove-permitted-network', 'also remove the VPC from the private zone; other clusters may rely on it');
}
