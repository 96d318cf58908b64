#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { blocked, isProblem, messageOf } from '../../api/problem.js';
import type { State } from '../../sandbox/state.js';
import type { Flag } from '../../workers/flags/flag.js';
import { doctorFlags, flagName, registryFlags, settingsFrom, workerFlags } from '../../workers/flags/index.js';
import { addCatalogCommands } from './catalog-commands.js';
import { addCommands } from './commands.js';
import { addCompletionCommand, complete } from './completion.js';
import { addConnectionFlags, type UseState } from './connection.js';
import { addJoinTokenCommand } from './join-token-command.js';
import { addObjectCommands } from './object-commands.js';
import { addOutputFlag, wantsData } from './output.js';
import { addPowerVSCommands } from './powervs.js';
import { addPowerCommand } from './power-command.js';
import { addSiteCommands } from './site-commands.js';
import { example, exitCodeOf, print, printJson, say, suspendWorkAtExit, untilStopped } from './terminal.js';
import { addUpCommands } from './up-commands.js';

// Commands import their libraries when they run, so that --help answers at once.
const { version } = JSON.parse(readFileSync(new URL('../../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};
const program = new Command('slipway')
  .description('Brings up Kubernetes clusters as durable Temporal workflows.')
  .version(version)
  .exitOverride()
  .configureOutput({
    outputError: (text, write) =>
      write(text.replace(/(unknown command '(get|describe)')[^]*/, '$1\n(Did you mean status?)\n')),
  })
  .addHelpText('after', example('slipway sandbox', 'slipway apply -f catalog.yaml', 'slipway status'));

let state: State | undefined;
const useState: UseState = async (dir, options) => {
  state = await (await import('../../sandbox/state.js')).openState({ dir, onProgress: say, ...options });
  process.env = state.env;
  if (state.isStarted) suspendWorkAtExit();
};

addUpCommands(program, useState);
addCommands(program);
addObjectCommands(program);
addJoinTokenCommand(program);
addSiteCommands(program);
addPowerCommand(program);
addPowerVSCommands(program);
const questions = addCatalogCommands(program, async (given) => {
  const { ociOf } = await import('../../workers/context.js');
  return ociOf(settingsFrom({ ...given, lifecycles: 'catalog' }, process.env));
});

const worker = program
  .command('worker')
  .description('run the steps, watches and routes of some lifecycles')
  .addHelpText(
    'after',
    `\nEach flag is also a variable: --cache-dir is SLIPWAY_CACHE_DIR.\n${example('slipway worker --lifecycles catalog,tenant')}`,
  )
  .action(async (given: Record<string, string | boolean>) => {
    const settings = settingsFrom(given, process.env);
    const stop = untilStopped();
    const { plannedWrites, runWorker } = await import('../../workers/worker.js');
    if (!settings.dryRun) return runWorker(settings, stop);
    const writes = await plannedWrites(settings);
    for (const line of writes) print(line);
    return say(`${writes.length} planned; nothing was written.`);
  });

const doctor = program
  .command('doctor')
  .description('check what a worker with these flags depends on, and say how to mend it')
  .option('--service-account <NAMESPACE/NAME>', "whose rights to check (default: the kubeconfig's user)")
  .option('--json', 'print the findings as JSON')
  .addHelpText(
    'after',
    example('slipway doctor', 'slipway doctor --lifecycles catalog --service-account slipway/slipway'),
  )
  .action(async (given: Record<string, string | boolean>) => (await import('../../workers/doctor.js')).doctor(given));

for (const [key, flag] of Object.entries<Flag<unknown>>(workerFlags)) {
  const help = flag.default ? `${flag.help} (default: ${flag.default})` : flag.help;
  const joined = (value: string, before?: string): string => (flag.repeatable && before ? `${before},${value}` : value);
  const others = [...(doctorFlags.includes(key) ? [doctor] : []), ...(registryFlags.includes(key) ? questions : [])];
  for (const command of [worker, ...others]) {
    if (flag.value)
      command.option(
        `${flagName(key)} <${flag.value}>`,
        command === worker ? help : help.replace(' (required)', ''),
        joined,
      );
    else command.option(flagName(key), help);
  }
}

addOutputFlag(program);

program
  .command('sandbox')
  .description('run Temporal, a Kubernetes API server, a registry and a worker on this machine')
  .option('--dir <DIR>', 'keep the state here (default: a temporary folder)')
  .option('--json', 'print the variables as JSON')
  .addHelpText('after', example('slipway sandbox --dir ~/slipway-sandbox'))
  .action(async ({ dir, json }: { dir?: string; json?: boolean }) => {
    const stop = untilStopped();
    const { exportLines, withStack } = await import('../../sandbox/stack.js');
    await withStack({ dir, stop, onProgress: say }, async (stack) => {
      say(
        `The Temporal UI is at ${stack.env.SLIPWAY_UI_URL}\nThe worker's log is ${stack.workerLog}\nIn another terminal, set:`,
      );
      print(json ? JSON.stringify(stack.env) : exportLines(stack.env));
      say('Ctrl-C stops the sandbox.');
      await stack.stopped;
    });
  });

addCompletionCommand(program);
addConnectionFlags(program, useState);

function fail(error: unknown): void {
  const isUsage = error instanceof CommanderError;
  const { facts } = isProblem(error) ? error : blocked(isUsage ? 'InvalidInput' : 'UnexpectedError', messageOf(error));
  // Commander has said it already.
  if (!isUsage) say(`slipway: ${messageOf(error)}`);
  if (wantsData(process.argv)) printJson({ error: facts });
  // As with kubectl, 1 means a difference there.
  process.exitCode = program.args[0] === 'diff' ? 2 : exitCodeOf(facts);
}

// A reader such as `head` has seen enough.
process.stdout.on('error', () => process.exit(0));
try {
  const [first, ...words] = process.argv.slice(2);
  if (first === '__complete') (await complete(program, words).catch(() => [])).forEach(print);
  else await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError && error.exitCode === 0)) fail(error);
}
await state?.close();
// Calls that were given up on may still hold sockets.
process.stderr.write('', () => process.stdout.write('', () => process.exit()));
