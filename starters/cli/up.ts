import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { namespaceKind, secrets, type Manifest } from '../../api/kubernetes.js';
import { blocked, isProblem } from '../../api/problem.js';
import { sites } from '../../api/site/index.js';
import { idOf } from '../../api/targets.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import type { Slipway } from '../client.js';
import { readManifests } from '../manifest-files.js';
import { applyAll } from './apply.js';
import { connection, shellLine, withClient, type UseState } from './connection.js';
import { nameOwnLogin } from './files.js';
import { keepIdsIn } from './known-ids.js';
import { say, workEndsWithCommand } from './terminal.js';

export interface UpOptions {
  filename: string[];
  state: string;
  sshKey?: string;
  timeout?: number;
  json?: boolean;
}

export interface SiteFiles {
  site: LocatedManifest;
  id: string;
  /** All else that is given, after the Site's namespace and its SSH Secret. */
  others: LocatedManifest[];
}

export async function readSiteFiles(options: Pick<UpOptions, 'filename' | 'sshKey'>): Promise<SiteFiles> {
  const given = await readManifests(options.filename);
  const [site, second] = given.filter(({ manifest }) => manifest.kind === sites.kind);
  if (!site || second)
    throw blocked('InvalidInput', `The files must hold one Site, and hold ${site ? 'more' : 'none'}`, {
      fix: '`slipway init` prints one. Use a --state folder for each.',
    });
  const ref = {
    namespace: site.manifest.metadata.namespace ?? connection().namespace ?? 'default',
    name: site.manifest.metadata.name,
  };
  const login = await loginFor(site.manifest, ref.namespace, options.sshKey);
  const namespace = {
    apiVersion: namespaceKind.apiVersion,
    kind: namespaceKind.kind,
    metadata: { name: ref.namespace },
  };
  const manifests = [namespace, ...login].map((manifest): LocatedManifest => ({ manifest, origin: 'slipway up' }));
  return { site, id: idOf('site', ref), others: [...manifests, ...given.filter((each) => each !== site)] };
}

export async function up(options: UpOptions, useState: UseState): Promise<void> {
  const { site, id, others } = await readSiteFiles(options);
  await useState(options.state, { create: true });
  await withClient(async (slipway) => {
    await applyAll(slipway, [...others, site], { ...options, wait: true, leavesKubeconfig: true });
    await leaveKubeconfig(slipway, id, options.state);
  });
}

/** Writes it into the state folder, and says what the person should know of that. */
export async function leaveKubeconfig(slipway: Slipway, id: string, state: string): Promise<void> {
  const file = join(state, 'kubeconfig');
  keepIdsIn(state, await slipway.list());
  try {
    await writeFile(file, await slipway.kubeconfig(id), { mode: 0o600, flush: true });
    say(`The cluster's kubeconfig is ${file}. Keep ${state} safe: it holds the cluster's keys.`);
  } catch (error) {
    // The Site has stopped before it had one, and has said why.
    if (isProblem(error)) return;
    throw error;
  }
  if (process.exitCode) return;
  if (workEndsWithCommand()) await sayWhatLapses(slipway, id);
  say(`Next: ${shellLine(['kubectl', '--kubeconfig', file, 'get', 'nodes'])}`);
}

async function sayWhatLapses(slipway: Slipway, id: string): Promise<void> {
  const rows = (await slipway.site(id)).status?.machines ?? [];
  const [expiry] = rows.flatMap((row) => row.certificatesExpire ?? []).toSorted();
  say('Checks, backups and renewals happen only while slipway runs.');
  if (expiry) say(`The certificates last until ${expiry}: run \`slipway up\` again in the months before that.`);
}

/** The Site's own Secret, if a key is given. */
async function loginFor(site: Manifest, namespace: string, keyFile: string | undefined): Promise<Manifest[]> {
  const name = nameOwnLogin(site);
  if (keyFile === undefined) return [];
  const privateKey = await readFile(keyFile, 'base64').catch((error: NodeJS.ErrnoException) => {
    throw blocked('InvalidInput', `Cannot read the SSH key ${keyFile} (${error.code})`, { fix: 'Check the path.' });
  });
  return [{ apiVersion: secrets.apiVersion, kind: secrets.kind, metadata: { namespace, name }, data: { privateKey } }];
}
