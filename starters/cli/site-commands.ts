import type { Command } from 'commander';
import type { RequestOptions, SiteVerb } from '../site-requests.js';
import { following } from './commands.js';
import { withClient } from './connection.js';
import type { FollowOptions } from './follow.js';
import { example } from './terminal.js';

export function addSiteCommands(program: Command): void {
  const nameOf = (verb: SiteVerb): string => (verb === 'renewCerts' ? 'renew-certs' : verb);
  const request = (verb: SiteVerb, description: string, machines: string, ...examples: string[]): Command =>
    following(program.command(nameOf(verb)))
      .description(description)
      .argument('<ID>', 'such as site/sites/edge-1')
      .argument('[MACHINE...]', machines)
      .addHelpText(
        'after',
        example(...examples.map((rest) => `slipway ${nameOf(verb)} site/sites/edge-1 ${rest}`.trim())),
      )
      .action((id: string, names: string[], options: RequestOptions & FollowOptions) =>
        withClient(async (slipway) =>
          (await import('./site.js')).ask(slipway, verb, id, { ...options, machines: names }),
        ),
      );

  request(
    'approve',
    "let a Site remove the machines that have left its file, or trust hosts' new keys",
    'default: the removals that wait; if there is none, the host keys',
    '',
    'worker-2 --host-key SHA256:…',
  )
    .option('--abandon', 'remove the named machines without draining or touching their hosts')
    .option('--host-key <FINGERPRINT>', 'approve only this key, and no removal');

  request(
    'upgrade',
    "bring machines to the Site's version and hosts, in place; one is drained if its kubelet or runtime restarts",
    'default: all that are behind',
    '',
    'worker-2',
  ).option('--overwrite', 'put back the files and programs that were changed by hand');

  request('reboot', 'drain, reboot and uncordon machines of a Site', 'or --all', 'worker-2', '--all').option(
    '--all',
    'every machine',
  );

  request('replace', 'drain, reset and join machines of a Site again', 'or --outdated', 'worker-2', '--outdated')
    .option('--outdated', 'every machine whose Kubernetes version or address is behind')
    .option('--abandon', 'the old host is dead: do not drain or clean it');

  request('renewCerts', "renew the control plane's certificates, a machine at a time", 'default: all its machines', '');

  request(
    'cancel',
    'withdraw requests; a machine that has only been drained goes back into service',
    'default: all',
    '',
  );
}
