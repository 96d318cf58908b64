import { parseInput } from '../../api/input.js';
import type { Secret } from '../../api/kubernetes.js';
import { hostSpecSchema, type GivenHostSpec, type HostSpec } from '../../api/node/host.js';
import type { Taint } from '../../api/node/objects.js';
import { waiting } from '../../api/problem.js';
import { secretValue } from '../../clients/kubernetes/index.js';
import { nameOfAddress, type SshAddress, type SshLogin } from '../../clients/ssh/connect.js';
import { trustedKeys, type HostKey } from '../../clients/ssh/host-keys.js';
import { decodeText } from '../../clients/yaml.js';
import type { CloudConfig } from './plan/cloud-config.js';
import type { Supplies } from './plan/settings.js';
import type { Upgrade } from './upgrade.js';

/** Enough to reach a host and to clean it. It holds secrets, so it never leaves an activity. */
export interface HostAccess {
  /** A host has one owner. `id` never changes, and is never used again; `name` is for people. */
  owner: { id: string; name: string };
  /** With no `hostKeys`, the key that the host shows is recorded and then trusted. */
  login: SshLogin;
}

/** Everything that the steps need, whichever object it came from. */
export interface HostDescription extends HostAccess {
  spec: HostSpec;
  /** Those that the Node has from its first moment. Bootstrap data has its own. */
  taints?: Taint[];
  /** Default: a join configuration with a token that is minted at join time. */
  cloudConfig?: CloudConfig;
  /** Reads what the spec refers to. Default: it refers to nothing. */
  supplies?: () => Promise<Supplies>;
  /** Default: Kubernetes' version alone. */
  upgrade?: Upgrade;
  /** KubeKey's controller provisioned the host, so it has no claim. */
  adopted?: boolean;
}

export function parseHostSpec(given: GivenHostSpec, what: string): HostSpec {
  return parseInput(hostSpecSchema, given, what, 'Correct that field.');
}

/** A password cannot end in a line break, so such a one came from `echo` or an editor. */
export function secretText(secret: Secret, key: string): string | undefined {
  const bytes = secretValue(secret, key);
  const value = bytes && decodeText(bytes, `The key ${key} of Secret ${secret.metadata.name}`).replace(/\r?\n$/, '');
  return value || undefined;
}

export type SecretLogin = Pick<SshLogin, 'privateKey' | 'passphrase' | 'certificate' | 'password' | 'hostKeys'>;

/** The keys `privateKey` (or `ssh-privatekey`), `passphrase`, `certificate`, `password` and `knownHosts` of an SSH Secret. */
export function loginFromSecret(secret: Secret, address: SshAddress): SecretLogin {
  const text = (key: string): string | undefined => secretText(secret, key);
  const knownHosts = text('knownHosts');
  const hostKeys: HostKey[] = knownHosts === undefined ? [] : trustedKeys(knownHosts, address.host, address.port);
  if (knownHosts !== undefined && hostKeys.length === 0) {
    const message = `knownHosts in Secret ${secret.metadata.name} has no key for ${nameOfAddress(address)}`;
    throw waiting('HostKeyUnknown', message, {
      fix: `Check and add what "ssh-keyscan -p ${address.port} ${address.host}" prints.`,
    });
  }
  const privateKey = text('privateKey') ?? text('ssh-privatekey');
  return {
    privateKey,
    passphrase: text('passphrase'),
    certificate: text('certificate'),
    password: text('password'),
    hostKeys,
  };
}
