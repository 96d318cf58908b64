import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { namespaceKind, secrets, type Manifest } from '../../api/kubernetes.js';
import { blocked, isProblem } from '../../api/problem.js';
import { sites, type Machine, type SshSettings } from '../../api/site/index.js';
import { idOf } from '../../api/targets.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import type { Slipway } from '../client.js';
import { applyAll, readManifests } from './apply.js';
import { withClient } from './commands.js';
import { kubeconfigOf } from './kubeconfig.js';
import { siteBehind } from './site.js';
import { say, workEndsWithCommand } from './terminal.js';
import type { UseState } from './up-commands.js';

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
  const ref = { namespace: site.manifest.metadata.namespace ?? 'default', name: site.manifest.metadata.name };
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
    await applyAll(slipway, [...others, site], { ...options, wait: true });
    await leaveKubeconfig(slipway, id, options.state);
  });
}

/** Writes it into the state folder, and says what the person should know of that. */
export async function leaveKubeconfig(slipway: Slipway, id: string, state: string): Promise<void> {
  const file = join(state, 'kubeconfig');
  try {
    await writeFile(file, await kubeconfigOf(slipway, id), { mode: 0o600, flush: true });
    say(`The cluster's kubeconfig is ${file}. Keep ${state} safe: it holds the cluster's keys.`);
  } catch (error) {
    // The Site has stopped before it had one, and has said why.
    if (!isProblem(error)) throw error;
  }
  if (process.exitCode || !workEndsWithCommand()) return;
  const rows = (await siteBehind(slipway, id)).status?.machines ?? [];
  const [expiry] = rows.flatMap((row) => row.certificatesExpire ?? []).toSorted();
  say('Checks, backups and renewals happen only while slipway runs.');
  if (expiry) say(`The certificates last until ${expiry}: run \`slipway up\` again in the months before that.`);
}

/** Points the machines that name no Secret at one of the Site's own, and returns that Secret if a key is given. */
async function loginFor(site: Manifest, namespace: string, keyFile: string | undefined): Promise<Manifest[]> {
  const name = `${site.metadata.name}-ssh`;
  const { machines, ssh: shared } = (site.spec ?? {}) as {
    ssh?: SshSettings | null;
    machines?: (Partial<Machine> | null)[];
  };
  // Whatever else is wrong with them, the schema says.
  for (const ssh of [machines ?? []].flat().map((machine) => machine?.ssh))
    if (ssh instanceof Object && !shared?.secret) ssh.secret ??= name;
  if (keyFile === undefined) return [];
  const privateKey = await readFile(keyFile, 'base64').catch((error: NodeJS.ErrnoException) => {
    throw blocked('InvalidInput', `Cannot read the SSH key ${keyFile} (${error.code})`, { fix: 'Check the path.' });
  });
  return [{ apiVersion: secrets.apiVersion, kind: secrets.kind, metadata: { namespace, name }, data: { privateKey } }];
}
