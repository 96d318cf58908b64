/** The way into a machine's host. */
import { keyOf, secrets } from '../../../api/kubernetes.js';
import { waiting } from '../../../api/problem.js';
import type { Machine } from '../../../api/site/index.js';
import type { SiteMachine, SiteMachineStatus } from '../../../api/site/machine.js';
import { hashOf } from '../../../clients/hash.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import { loginFromSecret, type HostAccess } from '../../host/description.js';
import { hostOf, siteOf, sshAddressOf, whereIs } from './state.js';

/** The Secret's `knownHosts` and the key on record are both trusted: the latter was the first seen, or was approved. */
export async function accessTo(
  kube: Kube,
  machine: SiteMachine,
  entry: Machine = hostOf(machine),
): Promise<HostAccess> {
  const site = siteOf(machine);
  const ref = { namespace: site.namespace, name: entry.ssh.secret ?? '' };
  const secret = await kube.get(secrets, ref);
  if (!secret)
    throw waiting('SecretMissing', `The Secret ${keyOf(ref)} does not exist`, {
      fix: 'Create it, with the key privateKey or password.',
    });
  const address = sshAddressOf(entry);
  const login = loginFromSecret(secret, address);
  const recorded = machine.status?.hostKeys?.[whereIs(entry)];
  return {
    // By name and not by uid, so that a Site that is made anew, or restored from a backup, finds its hosts its own.
    owner: {
      id: hashOf([site.namespace, site.name, entry.name], 32),
      name: `machine ${entry.name} of Site ${keyOf(site)}`,
    },
    login: {
      ...address,
      ...login,
      user: entry.ssh.user ?? 'root',
      hostKeys: [...login.hostKeys, ...(recorded ? [recorded] : [])],
    },
  };
}

export function trusting(key: string, entry: Machine, { status }: SiteMachine): SiteMachineStatus {
  return { hostKeys: { ...status?.hostKeys, [whereIs(entry)]: key }, offeredHostKey: undefined };
}
