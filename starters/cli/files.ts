/** The manifests of `-f`. */
import type { Manifest } from '../../api/kubernetes.js';
import { sites, type Machine, type SshSettings } from '../../api/site/index.js';
import type { LocatedManifest } from '../../clients/kubernetes/index.js';
import { readManifests } from '../manifest-files.js';
import { connection } from './connection.js';

/** With `--state`, a Site is read as `slipway up` stores it. */
export async function readGiven(paths: string[]): Promise<LocatedManifest[]> {
  const manifests = await readManifests(paths);
  if (connection().state === undefined) return manifests;
  for (const { manifest } of manifests) if (manifest.kind === sites.kind) nameOwnLogin(manifest);
  return manifests;
}

/** Points the machines that name no Secret at the one for `--ssh-key`, and gives its name. */
export function nameOwnLogin(site: Manifest): string {
  const name = `${site.metadata.name}-ssh`;
  const { machines, ssh: shared } = (site.spec ?? {}) as {
    ssh?: SshSettings | null;
    machines?: (Partial<Machine> | null)[];
  };
  // Whatever else is wrong with them, the schema says.
  for (const ssh of [machines ?? []].flat().map((machine) => machine?.ssh))
    if (ssh instanceof Object && !shared?.secret) ssh.secret ??= name;
  return name;
}
