import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { namespaceKind, secrets, type Manifest } from '../../api/kubernetes.js';
import { blocked, isProblem } from '../../api/problem.js';
import { sites, type Machine } from '../../api/site/index.js';
import { idOf } from '../../api/targets.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import { applyAll, readManifests } from './apply.js';
import { withClient } from './commands.js';
import { kubeconfigOf } from './kubeconfig.js';
import { say } from './terminal.js';
import type { UseState } from './up-commands.js';

export interface UpOptions {
  filename: string[];
  state: string;
  sshKey?: string;
  timeout?: number;
  json?: boolean;
}

export async function up(options: UpOptions, useState: UseState): Promise<void> {
  const given = await readManifests(options.filename);
  const [site, second] = given.map(({ manifest }) => manifest).filter(({ kind }) => kind === sites.kind);
  if (!site || second)
    throw blocked('InvalidInput', '`slipway up` takes one Site', {
      fix: '`slipway init` prints one. Use a --state folder for each.',
    });
  const ref = { namespace: site.metadata.namespace ?? 'default', name: site.metadata.name };
  const login = await loginFor(site, ref.namespace, options.sshKey);
  const namespace = {
    apiVersion: namespaceKind.apiVersion,
    kind: namespaceKind.kind,
    metadata: { name: ref.namespace },
  };
  const manifests = [namespace, ...login].map((manifest): LocatedManifest => ({ manifest, origin: 'slipway up' }));

  const isStarted = await useState(options.state, { create: true });
  await withClient(async (slipway) => {
    await applyAll(slipway, [...manifests, ...given], { ...options, wait: true });
    const file = join(options.state, 'kubeconfig');
    try {
      await writeFile(file, await kubeconfigOf(slipway, idOf('site', ref)), { mode: 0o600 });
      say(`The cluster's kubeconfig is ${file}. Keep ${options.state} safe: it holds the cluster's keys.`);
    } catch (error) {
      // The Site has stopped before it had one, and has said why.
      if (!isProblem(error)) throw error;
    }
    if (isStarted && !process.exitCode) say('Nothing checks the cluster until a slipway command runs again.');
  });
}

/** Points the machines that name no Secret at one of the Site's own, and returns that Secret if a key is given. */
async function loginFor(site: Manifest, namespace: string, keyFile: string | undefined): Promise<Manifest[]> {
  const name = `${site.metadata.name}-ssh`;
  const { machines } = (site.spec ?? {}) as { machines?: (Partial<Machine> | null)[] };
  // Whatever else is wrong with them, the schema says.
  for (const ssh of [machines ?? []].flat().map((machine) => machine?.ssh))
    if (ssh instanceof Object) ssh.secret ??= name;
  if (keyFile === undefined) return [];
  const privateKey = await readFile(keyFile, 'base64').catch((error: NodeJS.ErrnoException) => {
    throw blocked('InvalidInput', `Cannot read the SSH key ${keyFile} (${error.code})`, { fix: 'Check the path.' });
  });
  return [{ apiVersion: secrets.apiVersion, kind: secrets.kind, metadata: { namespace, name }, data: { privateKey } }];
}
