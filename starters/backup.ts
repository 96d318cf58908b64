/** These reach the hosts themselves, since a snapshot fits into neither Temporal nor a Secret. */
import { statSync } from 'node:fs';
import { readBackup } from '../activities/control-plane/backup-file.js';
import { takeBackup } from '../activities/control-plane/backup.js';
import type { Reach } from '../activities/control-plane/hosts.js';
import { planRestore } from '../activities/control-plane/restore.js';
import { sshOf } from '../activities/host/connect.js';
import { blocked } from '../api/problem.js';
import { sites, type Site } from '../api/site/index.js';
import { idOf } from '../api/targets.js';
import type { Slipway } from './client.js';
import { located, send, type Manifests } from './manifests.js';
import { writePrivately } from './private-file.js';

export interface Backup {
  file: string;
  /** Whose etcd member gave the snapshot. */
  machine: string;
}

export interface RestoreOptions {
  /** The Site and what it names, if they are lost or have changed. */
  manifests?: Manifests;
  /** Hears what would be replaced, before anything is, and throws to prevent it. Default: go on. */
  confirm?(this: void, effects: string[]): Promise<void> | void;
}

export async function reachOf(slipway: Slipway): Promise<Reach> {
  return { kube: await slipway.kube(), ssh: sshOf({}), signal: new AbortController().signal };
}

export async function backup(slipway: Slipway, id: string, file: string): Promise<Backup> {
  const site = await slipway.site(id);
  if (!site.spec.controlPlane?.kubeadm)
    throw blocked('InvalidInput', `slipway did not build the control plane of ${id}, and cannot back it up`);
  if (statSync(file, { throwIfNoEntry: false })?.size) {
    await readBackup(file).catch(() => {
      throw blocked('InvalidInput', `${file} exists, and is not a backup`, { fix: 'Give another name.' });
    });
  }
  const reach = await reachOf(slipway);
  return { file, machine: await writePrivately(file, (write) => takeBackup(reach, site, write)) };
}

/** Resolves to the effects, of which there are none if the Site has been started from this backup already. */
export async function restore(slipway: Slipway, id: string, file: string, options: RestoreOptions): Promise<string[]> {
  const contents = await readBackup(file);
  const reach = await reachOf(slipway);
  const given = located(slipway, options.manifests ?? []);
  const [own, second] = given.filter(({ manifest }) => manifest.kind === sites.kind);
  const idOfOwn =
    own &&
    idOf('site', {
      name: own.manifest.metadata.name,
      namespace: own.manifest.metadata.namespace ?? reach.kube.namespace,
    });
  if (second || (own && idOfOwn !== id)) throw blocked('InvalidInput', `The manifests hold another Site than ${id}`);

  // The Site itself comes last. Until the keys are there, it would start a new cluster.
  await slipway.apply(given.filter((each) => each !== own));
  let site: Site | undefined;
  for await (const { object } of send(slipway, own ? [own] : [], true)) site = object as Site;
  const plan = await planRestore(reach, site ?? (await slipway.site(id)), contents);
  if (plan.effects.length > 0) await options.confirm?.(plan.effects);
  await plan.carryOut();
  if (own) await slipway.apply([own]);
  return plan.effects;
}
