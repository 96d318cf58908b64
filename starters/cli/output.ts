import { InvalidArgumentError, type Command } from 'commander';
import { printAs, shortValue } from './terminal.js';

export const formatsOf = (command: Command): string[] => [
  'json',
  'yaml',
  ...(command.name() === 'status' ? ['wide', 'name'] : []),
];

/** Gives kubectl's `-o` to every command that has `--json`. */
export function addOutputFlag(command: Command): void {
  command.commands.forEach(addOutputFlag);
  if (!command.options.some(({ long }) => long === '--json')) return;
  const formats = formatsOf(command);
  command
    .option('-o, --output <FORMAT>', formats.join(', '), (given) => {
      if (formats.includes(shortValue(given))) return shortValue(given);
      throw new InvalidArgumentError(`Give one of ${formats.join(', ')}.`);
    })
    .hook('preAction', async () => {
      const { output } = command.opts<{ output?: string }>();
      if (output === 'json' || output === 'yaml') command.setOptionValue('json', true);
      if (output === 'yaml') printAs((await import('../../clients/yaml.js')).toYaml);
    });
}

/** After bad usage there are no parsed options to ask. */
export function wantsData(argv: string[]): boolean {
  return argv.includes('--json') || /(^| )(-o=?|(-o|--output)[= ])(json|yaml)( |$)/.test(argv.join(' '));
}
