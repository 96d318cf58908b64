import type { Command } from 'commander';
import type { OciClient } from '../../clients/oci/index.js';
import type { Catalogs } from '../catalogs.js';
import { example, print, printJson, say, table } from './terminal.js';

type Given = Record<string, string | boolean | undefined>;

const sourceHelp = 'a catalog image, or a folder of catalog files';

/** Gives the commands, for the flags by which `ociOf` reaches registries. */
export function addCatalogCommands(program: Command, ociOf: (given: Given) => Promise<OciClient>): readonly Command[] {
  const catalog = program
    .command('catalog')
    .description('ask questions of an operator catalog; no server is needed')
    .addHelpText('after', example('slipway catalog packages registry.example.com/catalog:v4.21'));
  const question = (name: string, description: string, words: string): Command =>
    catalog
      .command(name)
      .description(description)
      .option('--json', 'print JSON')
      .addHelpText('after', example(`slipway catalog ${name} ${words}`));
  const catalogs = async (given: Given): Promise<Catalogs> =>
    new (await import('../catalogs.js')).Catalogs(await ociOf(given));

  question('packages', 'list the packages, with their channels and newest versions', './catalog')
    .argument('<SOURCE>', sourceHelp)
    .action(async (source: string, given: Given) => {
      const rows = await (await catalogs(given)).packages(source);
      if (given.json) return printJson(rows);
      const cells = rows.map((row) => [
        row.name,
        row.defaultChannel,
        row.newest ?? '',
        String(row.versions),
        row.channels.join(','),
        row.deprecated ?? '',
      ]);
      return print(table([['PACKAGE', 'DEFAULT', 'NEWEST', 'VERSIONS', 'CHANNELS', 'DEPRECATED'], ...cells]));
    });

  question('versions', "list a package's versions, from the oldest to the newest", './catalog etcd')
    .argument('<SOURCE>', sourceHelp)
    .argument('<PACKAGE>')
    .action(async (source: string, name: string, given: Given) => {
      const rows = await (await catalogs(given)).versions(source, name);
      if (given.json) return printJson(rows);
      const cells = rows.map((row) => [row.version, row.bundle, row.channels.join(','), row.deprecated ?? '']);
      return print(table([['VERSION', 'BUNDLE', 'CHANNELS', 'DEPRECATED'], ...cells]));
    });

  question('path', 'show the upgrades that lead from a version to the newest', './catalog etcd --from 0.9.2')
    .argument('<SOURCE>', sourceHelp)
    .argument('<PACKAGE>')
    .requiredOption('--from <VERSION>', 'the installed version; it need not be in the catalog')
    .option('--channel <NAME>', "default: the package's default channel")
    .action(async (source: string, name: string, given: Given & { from: string; channel?: string }) => {
      const { channel, path, steps, unreached, deprecations } = await (await catalogs(given)).path(source, name, given);
      const cells = steps.map((step, index) => [path[index] ?? '', step.version, step.by, step.deprecated ?? '']);
      if (given.json) printJson({ channel, path });
      else if (steps.length === 0) print(`Nothing in channel ${channel} is newer than ${path.join()}.`);
      else print(`In channel ${channel}:\n${table([['FROM', 'TO', 'BY', 'DEPRECATED'], ...cells])}`);
      for (const line of deprecations) say(`warning: ${line}`);
      if (unreached) say(`warning: the path ends below ${unreached}, the highest version in ${channel}`);
    });

  question(
    'diff',
    'show what changed between two catalogs, and what is newly deprecated',
    'example.com/catalog:v1 ./catalog',
  )
    .argument('<OLD>', sourceHelp)
    .argument('<NEW>', 'the same')
    .action(async (old: string, now: string, given: Given) => {
      const diff = await (await catalogs(given)).diff(old, now);
      if (given.json) return printJson(diff);
      const { linesOf, summaryOf } = await import('../../activities/catalog/questions/diff.js');
      return print([...linesOf(diff), summaryOf(diff)].join('\n'));
    });
  return catalog.commands;
}
