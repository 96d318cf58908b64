/** The commands that kubectl has too. */
import { InvalidArgumentError, type Command } from 'commander';
import { explain } from '../../api/problem.js';
import type { WaitOptions } from '../wait.js';
import { following } from './commands.js';
import { withClient } from './connection.js';
import { durationArgument, example, print, printJson, say, table } from './terminal.js';
import type { DeleteFlags } from './wait.js';

const files = ['-f, --filename <FILE...>', 'files or folders of manifests; - is standard input'] as const;

export function addObjectCommands(program: Command): void {
  program
    .command('diff')
    .description('show what applying would change, and the plan; exit 1 if anything would, and 2 on an error')
    .requiredOption(...files)
    .option('--json', 'print the differences as JSON')
    .addHelpText('after', example('slipway diff -f site.yaml'))
    .action((options: { filename: string[]; json?: boolean }) =>
      withClient(async (slipway) => (await import('./apply.js')).diff(slipway, options)),
    );

  following(program.command('delete'))
    .description("delete objects, and wait until they are gone; a Site's deletionPolicy says what becomes of its hosts")
    .argument('[ID]', 'such as catalog/community')
    .option(...files)
    .option('--ignore-not-found', 'pass over objects that do not exist')
    .addHelpText('after', example('slipway delete catalog/community', 'slipway delete -f site.yaml'))
    .action((id: string | undefined, options: DeleteFlags) =>
      withClient(async (slipway) => (await import('./wait.js')).remove(slipway, id, options)),
    );

  program
    .command('wait')
    .description('wait until an object is Ready; exit 1 if it fails or is paused')
    .argument('<ID>', 'such as site/sites/edge-1')
    .option('--for <WHAT>', 'in place of Ready: create, delete, or condition=TYPE[=STATUS]', goalArgument)
    .option('--timeout <DURATION>', 'give up after this long, and exit 1 (default: never)', durationArgument)
    .option('--json', 'print the status as JSON')
    .addHelpText('after', example('slipway wait site/sites/edge-1 --timeout 30m'))
    .action((id: string, options: Pick<WaitOptions, 'for'>) =>
      withClient(async (slipway) => (await import('./wait.js')).wait(slipway, id, options)),
    );

  program
    .command('logs')
    .description("print an object's steps and errors, and a machine's job logs and journals, with secrets masked")
    .argument('<ID>', 'such as site/sites/edge-1')
    .argument('[MACHINE]', 'one of that Site, whose host is read over SSH')
    .option('--tail <LINES>', 'the most lines of each log (default: 200)', Number)
    .option('--json', 'print the logs as JSON')
    .addHelpText('after', example('slipway logs site/sites/edge-1 worker-2'))
    .action((id: string, machine: string | undefined, options: { tail?: number; json?: boolean }) =>
      withClient(async (slipway) => (await import('./logs.js')).logs(slipway, id, { ...options, machine })),
    );

  program
    .command('support-bundle')
    .description("write an object's status, records and logs, with those of its machines, masked, into one file")
    .argument('<ID>', 'such as site/sites/edge-1')
    .argument('<FILE>', 'a gzipped tar file, with the mode 0600')
    .option('--json', 'print the result as JSON')
    .addHelpText('after', example('slipway support-bundle site/sites/edge-1 edge-1.tar.gz'))
    .action((id: string, file: string, { json }: { json?: boolean }) =>
      withClient(async (slipway) => (await import('./logs.js')).supportBundle(slipway, id, file, json)),
    );

  program
    .command('version')
    .description('print the versions of slipway, Kubernetes and Temporal; exit 1 if a server does not answer')
    .option('--client', "print only slipway's, and reach no server")
    .option('--json', 'print JSON')
    .addHelpText('after', example('slipway version --client'))
    .action(async ({ client, json }: { client?: boolean; json?: boolean }) => {
      const { problems, ...found } = client
        ? { slipway: program.version(), problems: [] }
        : await withClient((slipway) => slipway.versions());
      if (json) printJson(found);
      else print(table(Object.entries(found).flatMap(([name, version]) => (version ? [[`${name}:`, version]] : []))));
      for (const problem of problems) say(`slipway: ${explain(problem)}`);
      if (problems.length > 0) process.exitCode = 1;
    });
}

function goalArgument(text: string): WaitOptions['for'] {
  const [, condition, status] = /^condition=([^=]+)(?:=(.+))?$/i.exec(text) ?? [];
  // The state says more than a condition of that name, and every ID has one.
  if (/^(condition=)?ready(=true)?$/i.test(text)) return 'Ready';
  if (condition) return { condition, status };
  if (/^create$/i.test(text)) return 'Created';
  if (/^delete$/i.test(text)) return 'Deleted';
  throw new InvalidArgumentError('Give create, delete, or a condition such as condition=Ready.');
}
