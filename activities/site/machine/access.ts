/** The way into a machine's host. */
import { keyOf, secrets, type Secret } from '../../../api/kubernetes.js';
import { waiting } from '../../../api/problem.js';
import type { Machine } from '../../../api/site/index.js';
import type { SiteMachine, SiteMachineStatus } from '../../../api/site/machine.js';
import { hashOf } from '../../../clients/hash.js';
import type { Kube } from '../../../clients/kubernetes/index.js';
import { nameOfAddress, type SshLogin } from '../../../clients/ssh/connect.js';
import { loginFromSecret, type HostAccess } from '../../host/description.js';
import { listMachines } from './record.js';
import { hostOf, siteOf, sshAddressOf, whereIs } from './state.js';

/** The Secret's `knownHosts` and the key on record are both trusted: the latter was the first seen, or was approved. */
export async function accessTo(
  kube: Kube,
  machine: SiteMachine,
  entry: Machine = hostOf(machine),
): Promise<HostAccess> {
  const site = siteOf(machine);
  const address = sshAddressOf(entry);
  const login = loginFromSecret(await sshSecret(kube, machine, entry.ssh.secret), address);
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
      bastion: await bastionOf(kube, machine, entry),
    },
  };
}

/** `knownHosts` alone counts if there is one. Otherwise the key is the first that any machine of the Site has seen. */
async function bastionOf(kube: Kube, machine: SiteMachine, { ssh }: Machine): Promise<SshLogin | undefined> {
  if (!ssh.bastion) return undefined;
  const { address: host, port = 22, user = ssh.user ?? 'root', secret = ssh.secret } = ssh.bastion;
  const login = { host, port, user, ...loginFromSecret(await sshSecret(kube, machine, secret), { host, port }) };
  if (login.hostKeys.length > 0) return login;
  const seenBy = ({ status }: SiteMachine): string | undefined => status?.hostKeys?.[nameOfAddress(login)];
  const key = seenBy(machine) ?? (await listMachines(kube, siteOf(machine))).map(seenBy).find(Boolean);
  return { ...login, hostKeys: key ? [key] : [] };
}

async function sshSecret(kube: Kube, machine: SiteMachine, name = ''): Promise<Secret> {
  const ref = { namespace: siteOf(machine).namespace, name };
  const secret = await kube.get(secrets, ref);
  if (secret) return secret;
  throw waiting('SecretMissing', `The Secret ${keyOf(ref)} does not exist`, {
    fix: 'Create it, with the key privateKey or password.',
  });
}

/** `where` is the `address:port` of a host or of its bastion. */
export function trusting(key: string, where: string, { status }: SiteMachine): SiteMachineStatus {
  return { hostKeys: { ...status?.hostKeys, [where]: key }, offeredHostKey: undefined };
}
