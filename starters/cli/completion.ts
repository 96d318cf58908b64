/** A shell asks `slipway __complete WORD...` at each Tab, so this loads nothing but the commands' definitions. */
import { Argument, type Command } from 'commander';
import { lifecycles } from '../../api/lifecycles.js';
import type { Connection } from './connection.js';
import { formatsOf } from './output.js';
import { example, print } from './terminal.js';

/** With no answer, each falls back on the names of files. */
const scripts = {
  bash: `_slipway() {
  local words word
  # COMP_WORDS is split at = and : too.
  read -ra words <<<"\${COMP_LINE:0:COMP_POINT}"
  [[ \${COMP_LINE:COMP_POINT-1:1} != ' ' ]] || words+=('')
  COMPREPLY=()
  while IFS= read -r word; do COMPREPLY+=("$word"); done < <(slipway __complete "\${words[@]:1}" 2>/dev/null)
}
complete -o default -F _slipway slipway`,
  zsh: `#compdef slipway
_slipway() {
  local -a found
  found=(\${(f)"$(slipway __complete "\${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _slipway ]]; then _slipway; else compdef _slipway slipway; fi`,
  fish: `function __slipway_complete
  set -l word (commandline -ct)
  set -l found (slipway __complete (commandline -opc)[2..] "$word" 2>/dev/null)
  if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path "$word"; end
end
complete -c slipway -f -a '(__slipway_complete)'`,
};

export function addCompletionCommand(program: Command): void {
  program
    .command('completion')
    .description("print a shell's script for completing commands, flags, IDs and machines")
    .addArgument(new Argument('<SHELL>').choices(Object.keys(scripts)))
    .addHelpText('after', example('source <(slipway completion bash)', 'slipway completion fish | source'))
    .action((shell: keyof typeof scripts) => print(scripts[shell]));
}

/** What the last of the words may become. */
export async function complete(program: Command, words: string[]): Promise<string[]> {
  const typed = words.at(-1) ?? '';
  const flags: Record<string, string> = {};
  const given: string[] = [];
  let command = program;
  let awaiting: Command['options'][number] | undefined;
  for (const word of words.slice(0, -1)) {
    const [flag, value] = word.split(/=(.*)/);
    const option = command.options.find(({ short, long }) => flag === short || flag === long);
    const inner = given.length === 0 && command.commands.find((each) => each.name() === word);
    if (awaiting) flags[awaiting.attributeName()] = word;
    else if (option && value !== undefined) flags[option.attributeName()] = value;
    else if (inner) command = inner;
    else if (!word.startsWith('-')) given.push(word);
    awaiting = !awaiting && option?.required && value === undefined ? option : undefined;
  }
  const matching = (all: string[]): string[] => [...new Set(all)].filter((each) => each.startsWith(typed));
  const fromIds = async (pick: (id: string) => string[]): Promise<string[]> =>
    (await import('./known-ids.js')).amongIds({ ...command.opts<Connection>(), ...flags }, (ids) =>
      matching(ids.flatMap(pick)),
    );

  if (awaiting?.long === '--namespace') return fromIds((id) => id.split('/').slice(1, -1).slice(0, 1));
  if (awaiting?.long === '--output') return matching(formatsOf(command));
  if (awaiting)
    return matching(awaiting.long === '--lifecycles' ? [...lifecycles, 'all'] : (awaiting.argChoices ?? []));
  if (typed.startsWith('-')) return matching([...command.options.flatMap(({ long }) => long ?? []), '--help']);
  if (command.commands.length > 0) return matching(command.commands.map((each) => each.name()));

  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[given.length] ?? (last?.variadic ? last : undefined);
  if (argument?.name() === 'ID') {
    // A Site's machines would bury the rest, so they come once its ID is typed.
    const isOffered = (id: string): boolean => id.split('/').slice(3).length === 0 || typed.split('/').length > 3;
    const isInScope = (id: string): boolean => !flags.namespace || id.split('/')[1] === flags.namespace;
    return fromIds((id) => (isOffered(id) && isInScope(id) ? [id] : []));
  }
  if (argument?.name() === 'MACHINE') {
    const site = given[0]?.replace(/^site\/([^/]+)$/, `site/${flags.namespace ?? 'default'}/$1`);
    const names = await fromIds((id) => (id.startsWith(`${site}/node/`) ? id.split('/').slice(4) : []));
    return names.filter((name) => !given.includes(name));
  }
  return matching(argument?.name() === 'LIST' ? [...lifecycles] : (argument?.argChoices ?? []));
}
