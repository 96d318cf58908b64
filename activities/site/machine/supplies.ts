/** Reads what a machine's `hosts` refers to. */
import { configMaps, keyOf, secrets, type Secret } from '../../../api/kubernetes.js';
import type { HostFile, HostSpec } from '../../../api/node/host.js';
import { blocked, waiting, type Problem } from '../../../api/problem.js';
import { sites } from '../../../api/site/index.js';
import type { SiteMachine } from '../../../api/site/machine.js';
import { hostsOf } from '../../../api/site/pools.js';
import { certificatesIn } from '../../../clients/kubernetes/bootstrap-tokens.js';
import { readSecretValue, type Kube } from '../../../clients/kubernetes/index.js';
import { secretText } from '../../host/description.js';
import type { RegistrySecret } from '../../host/plan/registries.js';
import type { SettingsFile, Supplies } from '../../host/plan/settings.js';
import { lacksLogins, withLogins } from '../hosts.js';
import { hostOf, hostSpecOf, siteOf } from './state.js';
import { networkOfMachine } from './surroundings.js';

/** With the logins in its URLs. It must not leave the activity. */
export async function wholeSpecOf(kube: Kube, machine: SiteMachine): Promise<HostSpec> {
  const { spec } = machine;
  const site = lacksLogins(spec.hosts) ? await kube.get(sites, siteOf(machine)) : undefined;
  const hosts = site && spec.hosts ? withLogins(spec.hosts, hostsOf(site.spec, spec.machine)) : spec.hosts;
  return hostSpecOf({ ...spec, hosts }, hostOf(machine));
}

export async function suppliesOf(
  kube: Kube,
  machine: SiteMachine,
  spec: HostSpec,
  signal: AbortSignal,
): Promise<Supplies> {
  const { namespace } = siteOf(machine);
  const names = new Set(
    [...spec.registries, spec.proxy ?? {}].flatMap(({ secret }: { secret?: string }) => secret ?? []),
  );
  const read = async (name: string): Promise<[string, RegistrySecret]> => {
    const secret = await kube.get(secrets, { namespace, name });
    if (!secret) throw missing(`The Secret ${namespace}/${name}`);
    return [name, loginIn(secret)];
  };
  const [files, logins, network] = await Promise.all([
    Promise.all(spec.files.map((file) => readFile(kube, namespace, file))),
    Promise.all([...names].map(read)),
    spec.proxy || spec.firewalld ? networkOfMachine(kube, machine, signal) : undefined,
  ]);
  return { files, secrets: new Map(logins), network };
}

async function readFile(kube: Kube, namespace: string, file: HostFile): Promise<SettingsFile> {
  const { path, content = '', configMap, secret, mode = secret ? '0600' : '0644' } = file;
  if (secret) return { path, mode, content: await readSecretValue(kube, { namespace, name: secret.name }, secret.key) };
  if (!configMap) return { path, mode, content };
  const { data = {}, binaryData = {} } = (await kube.get(configMaps, { namespace, name: configMap.name })) ?? {};
  const [text, bytes] = [data, binaryData].map((values) => new Map(Object.entries(values)).get(configMap.key));
  if (text === undefined && bytes === undefined)
    throw missing(`The key ${configMap.key} of ConfigMap ${namespace}/${configMap.name}`);
  return { path, mode, content: text ?? Buffer.from(bytes ?? '', 'base64') };
}

export function loginIn(secret: Secret): RegistrySecret {
  const [username, password, pem] = ['username', 'password', 'ca.crt'].map((key) => secretText(secret, key));
  const refuse = (cause: string): Problem =>
    blocked('InvalidInput', `The Secret ${keyOf(secret.metadata)} ${cause}`, {
      fix: 'Give it the keys username and password, or ca.crt in PEM, or all three.',
    });
  if (Boolean(username) !== Boolean(password)) throw refuse(`has no ${username ? 'password' : 'username'}`);
  if (!username && !pem) throw refuse('has neither a login nor a CA');
  const ca = pem && certificatesIn(Buffer.from(pem).toString('base64')).join('');
  if (ca === '') throw refuse('has a ca.crt that is not a certificate');
  return { login: username ? { username, password } : undefined, ca };
}

function missing(what: string): Problem {
  return waiting('ReferenceMissing', `${what} does not exist`, { fix: 'Create it, or correct the name.' });
}
