import { blocked, type Problem } from '../../api/problem.js';
import { isDigest } from './digest.js';

export interface Reference {
  /** Lower-case host, with its port if it has one. Docker Hub is `docker.io`. */
  registry: string;
  repository: string;
  /** `latest` when the reference has neither tag nor digest. */
  tag?: string;
  /** When present it names the content, and the tag is only a hint. */
  digest?: string;
}

const DOCKER_HUB = 'docker.io';
const HOST = /^([a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*|\[[\da-f:]+\])(:\d+)?$/i;
const PATH_PART = /^[a-z\d]+((\.|_|__|-+)[a-z\d]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const LONGEST_NAME = 255;
const TOO_LONG = `its name, with the registry's, is longer than ${LONGEST_NAME} characters`;

export function canonicalRegistry(host: string): string {
  const name = host.trim().toLowerCase();
  return name === 'index.docker.io' || name === 'registry-1.docker.io' ? DOCKER_HUB : name;
}

/** The host that serves a registry's API. */
export function apiHost(registry: string): string {
  return registry === DOCKER_HUB ? 'registry-1.docker.io' : registry;
}

/** Reads `[host[:port]/]path[:tag][@digest]` as Docker does. */
export function parseReference(text: string): Reference {
  const at = text.indexOf('@');
  const digest = at < 0 ? undefined : text.slice(at + 1);
  const tagged = at < 0 ? text : text.slice(0, at);
  const colon = tagged.lastIndexOf(':');
  const hasTag = colon > tagged.lastIndexOf('/');
  const tag = hasTag ? tagged.slice(colon + 1) : undefined;
  const name = hasTag ? tagged.slice(0, colon) : tagged;
  const [first = '', ...rest] = name.split('/');
  const hasHost = rest.length > 0 && readsAsHost(first);
  const parts = hasHost ? rest : [first, ...rest];

  if (text === '') throw invalid(text, 'it is empty');
  if (/\s/.test(text)) throw invalid(text, 'it holds white space');
  if (text.includes('://')) throw invalid(text, 'it begins with a scheme such as https://');
  if (/^[\da-f]{64}$/.test(text)) throw invalid(text, 'it is an image ID, which no registry knows');
  if (digest !== undefined && !isDigest(digest)) {
    throw invalid(text, 'after "@" must come sha256: and 64, or sha512: and 128, lower-case hex digits');
  }
  if (name.length > LONGEST_NAME) throw invalid(text, TOO_LONG);
  if (tag !== undefined && !TAG.test(tag)) throw invalid(text, 'a tag is 1 to 128 letters, digits, "_", "." and "-"');
  if (hasHost && !(HOST.test(first) && URL.canParse(`https://${first}`))) {
    throw invalid(text, 'its host or port is malformed');
  }
  if (!parts.every((part) => PATH_PART.test(part))) {
    throw invalid(text, 'its path must be lower-case letters and digits, joined by "/", ".", "_" or "-"');
  }

  const registry = hasHost ? canonicalRegistry(first) : DOCKER_HUB;
  const repository = (registry === DOCKER_HUB && parts.length === 1 ? ['library', ...parts] : parts).join('/');
  if (`${registry}/${repository}`.length > LONGEST_NAME) throw invalid(text, TOO_LONG);
  if (digest === undefined) return { registry, repository, tag: tag ?? 'latest' };
  return tag === undefined ? { registry, repository, digest } : { registry, repository, tag, digest };
}

function readsAsHost(text: string): boolean {
  return text === 'localhost' || /[.:A-Z]/.test(text);
}

export function toReference(ref: Reference | string): Reference {
  return typeof ref === 'string' ? parseReference(ref) : ref;
}

export function formatReference({ registry, repository, tag, digest }: Reference): string {
  // In lower case, a host without a dot or a port would be read back as a path on Docker Hub.
  const host = readsAsHost(registry) ? registry : registry.toUpperCase();
  return `${host}/${repository}${tag === undefined ? '' : `:${tag}`}${digest === undefined ? '' : `@${digest}`}`;
}

/** `host/path@digest`. */
export function pinReference(ref: Reference | string, digest: string): string {
  const { registry, repository } = toReference(ref);
  return formatReference({ registry, repository, digest });
}

function invalid(text: string, cause: string): Problem {
  // People try `user:password@host/path`.
  const shown = text.replace(/^.*@(?!sha\d+:)/s, '…@').slice(0, 300);
  return blocked('InvalidReference', `${JSON.stringify(shown)} is not an image reference: ${cause}`, {
    fix: 'Write it like registry.example.com/team/image:tag or registry.example.com/team/image@sha256:<digest>.',
  });
}
