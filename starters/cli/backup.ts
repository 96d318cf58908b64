import { randomUUID } from 'node:crypto';
import { open, rename, rm, writeFile } from 'node:fs/promises';
import { createInterface } from 'node:readline/promises';
import { readBackup } from '../../activities/control-plane/backup-file.js';
import { takeBackup } from '../../activities/control-plane/backup.js';
import type { Reach } from '../../activities/control-plane/hosts.js';
import { planRestore } from '../../activities/control-plane/restore.js';
import { sshOf } from '../../activities/host/connect.js';
import { blocked } from '../../api/problem.js';
import type { Site } from '../../api/site/index.js';
import { applyManifests, type LocatedManifest } from '../../clients/kubernetes/index.js';
import type { Slipway } from '../client.js';
import { withClient } from './commands.js';
import { follow, type FollowOptions } from './follow.js';
import { siteBehind } from './site.js';
import { printJson, say } from './terminal.js';
import type { UseState } from './up-commands.js';
import { leaveKubeconfig, readSiteFiles } from './up.js';

export interface RestoreOptions extends FollowOptions {
  filename?: string[];
  sshKey?: string;
  state?: string;
  yes?: boolean;
}

/** These commands reach the hosts themselves, since a snapshot fits into neither Temporal nor a Secret. */
async function reachOf(slipway: Slipway): Promise<Reach> {
  return { kube: await slipway.kube(), ssh: sshOf({}), signal: new AbortController().signal };
}

/** The file gets its name only when it is whole, so a failure leaves an earlier backup as it was. */
export async function backup(slipway: Slipway, id: string, file: string, { json }: { json?: boolean }): Promise<void> {
  const site = await siteBehind(slipway, id);
  if (!site.spec.controlPlane?.kubeadm)
    throw blocked('InvalidInput', `slipway did not build the control plane of ${id}, and cannot back it up`);
  const partial = `${file}.${randomUUID()}`;
  const unwritable = (error: NodeJS.ErrnoException): never => {
    throw blocked('InvalidInput', `Cannot write ${file} (${error.code})`, { fix: 'Check the path.' });
  };
  await writeFile(partial, '', { mode: 0o600 }).catch(unwritable);
  try {
    const machine = await takeBackup(await reachOf(slipway), site, async (bytes) => {
      const handle = await open(partial, 'w');
      await writeFile(handle, bytes)
        .then(() => handle.sync())
        .finally(() => handle.close());
    });
    await rename(partial, file).catch(unwritable);
    if (json) printJson({ file, machine });
    else say(`${file} has etcd as ${machine} holds it, and the cluster's keys. Keep it safe.`);
  } finally {
    await rm(partial, { force: true });
  }
}

export async function restore(id: string, file: string, options: RestoreOptions, useState: UseState): Promise<void> {
  const { filename, sshKey, state } = options;
  const given = filename && (await readSiteFiles({ filename, sshKey }));
  if (given && given.id !== id) throw blocked('InvalidInput', `The files hold ${given.id}, and not ${id}`);
  const contents = await readBackup(file);
  if (state !== undefined) await useState(state, { create: given !== undefined });

  await withClient(async (slipway) => {
    const reach = await reachOf(slipway);
    const apply = async (manifests: LocatedManifest[], dryRun = false): Promise<Site> => {
      let last: unknown;
      for await (const { object } of applyManifests(reach.kube, manifests, { manager: 'slipway-apply', dryRun }))
        last = object;
      return last as Site;
    };
    // The Site itself comes last. Until the keys are there, it would start a new cluster.
    if (given) await apply(given.others);
    const site = await (given ? apply([given.site], true) : siteBehind(slipway, id));
    const plan = await planRestore(reach, site, contents);
    if (plan.effects.length === 0) say(`${id} has been started from this backup already.`);
    plan.effects.forEach(say);
    if (plan.effects.length > 0 && !options.yes) await confirm();
    await plan.carryOut();
    if (given) await apply([given.site]);
    await follow(slipway, [await slipway.requestBehind(id)], options);
    if (state !== undefined) await leaveKubeconfig(slipway, id, state);
  });
}

async function confirm(): Promise<void> {
  const refusal = blocked('InvalidInput', 'Nothing was restored', { fix: 'Answer yes, or give --yes.' });
  if (!process.stdin.isTTY) throw refusal;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question('Restore? (yes/no) ').finally(() => terminal.close());
  if (!/^y(es)?$/i.test(answer.trim())) throw refusal;
}
