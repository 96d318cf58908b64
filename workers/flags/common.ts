import { lifecycles, type Lifecycle } from '../../api/lifecycles.js';
import {
  address,
  duration,
  listOf,
  name,
  namespacedName,
  oneOf,
  onOrOff,
  optional,
  positiveNumber,
  text,
  wrong,
  type Flag,
} from './flag.js';

function lifecycleList(given: string): (Lifecycle | 'all')[] {
  const names = listOf(oneOf(...lifecycles, 'all'))(given);
  if (names.length === 0) wrong(`given: a list from ${lifecycles.join(',')}, or all`);
  return names;
}

export const commonFlags = {
  lifecycles: {
    value: 'LIST',
    help: `what this worker does, from ${lifecycles.join(',')}, or all (required)`,
    repeatable: true,
    parse: lifecycleList,
  },
  namespaces: {
    value: 'LIST',
    help: 'watch only these namespaces (default: all)',
    repeatable: true,
    parse: listOf(name),
  },
  listen: {
    value: 'HOST:PORT',
    help: 'where the boot routes listen',
    default: '127.0.0.1:8082',
    repeatable: true,
    parse: listOf(address),
  },
  healthListen: {
    value: 'HOST:PORT',
    help: 'where /healthz, /readyz and /metrics listen',
    default: '127.0.0.1:8081',
    parse: address,
  },
  pullSecret: {
    value: 'NAMESPACE/NAME',
    help: 'a Secret with registry credentials, beside DOCKER_CONFIG',
    repeatable: true,
    parse: listOf(namespacedName),
  },
  plainHttpRegistries: {
    value: 'LIST',
    help: 'registries that speak plain HTTP, beside loopback',
    repeatable: true,
    parse: listOf(text),
  },
  registriesConf: {
    value: 'FILE',
    help: 'mirrors for every image, as in /etc/containers/registries.conf',
    parse: optional(text),
  },
  caFile: { value: 'FILE', help: 'more CAs to trust for registries, downloads and IBM Cloud', parse: optional(text) },
  cacheDir: {
    value: 'DIR',
    help: "downloads, by digest; safe to lose (default: the user's cache folder)",
    parse: optional(text),
  },
  cacheGib: { value: 'NUMBER', help: 'the most that the cache holds', default: '20', parse: positiveNumber },
  sweepInterval: {
    value: 'DURATION',
    help: 'how often lost runs and Schedules are restored',
    default: '1m',
    parse: duration,
  },
  logLevel: {
    value: 'LEVEL',
    help: 'debug, info, warn or error',
    default: 'info',
    parse: oneOf('debug', 'info', 'warn', 'error'),
  },
  dryRun: { help: 'list the writes that a pxe worker would make on taking over, and exit', parse: onOrOff },
} satisfies Record<string, Flag<unknown>>;
