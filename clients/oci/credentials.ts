import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { waiting, type Problem } from '../../api/problem.js';
import { networkErrorCode } from '../http.js';
import { decodeText } from '../yaml/encoding.js';
import { askHelper, type Credential } from './credential-helper.js';
import { canonicalRegistry, type Reference } from './reference.js';

export interface CredentialSources {
  /** The texts of pull Secrets. */
  pullSecrets: () => Promise<string[]>;
  dockerConfigFile: string;
  /** For credential helpers. */
  env: NodeJS.ProcessEnv;
}

export interface FoundCredentials {
  /** In the order to try them. */
  credentials: Credential[];
  /** Why the credential helper that the Docker config names gave nothing. */
  helperFailure: string | undefined;
}

const text = z.string().nullish();
const dockerConfig = z.object({
  auths: z.record(z.string(), z.object({ auth: text, username: text, password: text, identitytoken: text })).nullish(),
  credsStore: text,
  credHelpers: z.record(z.string(), z.string()).nullish(),
});
type DockerConfig = z.infer<typeof dockerConfig>;

/** Reads every source anew, so that a mended password counts from the next attempt. */
export async function findCredentials(sources: CredentialSources, ref: Reference): Promise<FoundCredentials> {
  const { dockerConfigFile: file } = sources;
  const secrets = (await sources.pullSecrets()).map((secret) => parseConfig(secret, 'the pull Secret'));
  const config = parseConfig(await readConfigFile(file), file);
  // Only the worker's own config may name a program to run, never a Secret.
  const helper =
    Object.entries(config.credHelpers ?? {}).find(([key]) => covers(scopeOf(key), ref))?.[1] ?? config.credsStore;
  const answer = helper ? await askHelper(helper, ref.registry, sources.env) : undefined;
  return {
    credentials: [
      ...secrets.flatMap((secret) => credentialsIn(secret, 'the pull Secret', ref)),
      ...(typeof answer === 'object' ? [answer] : []),
      ...credentialsIn(config, file, ref),
    ],
    helperFailure: typeof answer === 'string' ? answer : undefined,
  };
}

async function readConfigFile(path: string): Promise<string> {
  try {
    return decodeText(await readFile(path), path);
  } catch (error) {
    const code = networkErrorCode(error);
    if (code === 'ENOENT' || code === 'ENOTDIR') return '';
    throw unusable(path, error instanceof Error && 'errno' in error ? `cannot be read (${code})` : 'is not UTF-8');
  }
}

function parseConfig(json: string, source: string): DockerConfig {
  try {
    return dockerConfig.parse(JSON.parse(json.trim() || '{}'));
  } catch (error) {
    throw unusable(source, error instanceof SyntaxError ? 'is not valid JSON' : 'is not a Docker config');
  }
}

function credentialsIn({ auths }: DockerConfig, source: string, ref: Reference): Credential[] {
  return Object.entries(auths ?? {})
    .map(([key, entry]) => ({ scope: scopeOf(key), entry }))
    .filter(({ scope }) => covers(scope, ref))
    .sort((a, b) => b.scope.length - a.scope.length)
    .flatMap(({ entry }) => {
      const identityToken = entry.identitytoken || undefined;
      if (!entry.auth) {
        const [username, password] = [entry.username ?? '', entry.password ?? ''];
        return username || password || identityToken ? [{ source, username, password, identityToken }] : [];
      }
      // `echo user:password | base64` leaves a newline, which Docker drops too.
      const pair = Buffer.from(entry.auth, 'base64')
        .toString()
        .replace(/\r?\n$/, '');
      const colon = pair.indexOf(':');
      if (colon < 0) throw unusable(source, `has an "auth" for ${ref.registry} that is not base64 of user:password`);
      return [{ source, username: pair.slice(0, colon), password: pair.slice(colon + 1), identityToken }];
    });
}

/** `https://index.docker.io/v1/` gives `docker.io`, and `quay.io/team/` gives `quay.io/team`. */
function scopeOf(key: string): string {
  const [host = '', ...path] = key.replace(/^https?:\/\//i, '').split('/');
  if (/^v[12]$/.test(path[0] ?? '')) path.shift();
  return [canonicalRegistry(host), ...path.filter((part) => part !== '')].join('/');
}

function covers(scope: string, { registry, repository }: Reference): boolean {
  return `${registry}/${repository}/`.startsWith(`${scope}/`);
}

function unusable(source: string, cause: string): Problem {
  return waiting('InvalidCredentials', `Cannot read registry credentials: ${source} ${cause}`, {
    fix: 'Write it again with `docker login` or `kubectl create secret docker-registry`.',
  });
}
