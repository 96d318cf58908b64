import { createInterface } from 'node:readline/promises';
import { readBackup } from '../../activities/control-plane/backup-file.js';
import { blocked } from '../../api/problem.js';
import { withClient, type UseState } from './connection.js';
import { follow, type FollowOptions } from './follow.js';
import { say } from './terminal.js';
import { leaveKubeconfig, readSiteFiles } from './up.js';

export interface RestoreOptions extends FollowOptions {
  filename?: string[];
  sshKey?: string;
  state?: string;
  yes?: boolean;
}

export async function restore(id: string, file: string, options: RestoreOptions, useState: UseState): Promise<void> {
  const { filename, sshKey, state, yes } = options;
  const given = filename && (await readSiteFiles({ filename, sshKey }));
  if (given && given.id !== id) throw blocked('InvalidInput', `The files hold ${given.id}, and not ${id}`);
  // A file that is no backup must not leave a new state folder behind.
  await readBackup(file);
  if (state !== undefined) await useState(state, { create: given !== undefined });

  await withClient(async (slipway) => {
    const effects = await slipway.restore(id, file, {
      manifests: given && [...given.others, given.site],
      async confirm(planned) {
        planned.forEach(say);
        if (!yes) await askPerson();
      },
    });
    if (effects.length === 0) say(`${id} has been started from this backup already.`);
    await follow(slipway, [await slipway.requestBehind(id)], { ...options, leavesKubeconfig: state !== undefined });
    if (state !== undefined) await leaveKubeconfig(slipway, id, state);
  });
}

async function askPerson(): Promise<void> {
  const refusal = blocked('InvalidInput', 'Nothing was restored', { fix: 'Answer yes, or give --yes.' });
  if (!process.stdin.isTTY) throw refusal;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question('Restore? (yes/no) ').finally(() => terminal.close());
  if (!/^y(es)?$/i.test(answer.trim())) throw refusal;
}
