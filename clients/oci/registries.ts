import { LRUCache } from 'lru-cache';
import { fault, isProblem, messageOf, waiting, type Problem } from '../../api/problem.js';
import { isLoopback } from '../http.js';
import { SharedCalls } from '../shared-calls.js';
import { authorize, type Authorization, type Login } from './auth.js';
import { parseChallenges } from './challenge.js';
import { findCredentials, type CredentialSources, type FoundCredentials } from './credentials.js';
import { digestOf } from './digest.js';
import type { Location } from './mirrors.js';
import { apiHost, canonicalRegistry, formatReference, type Reference } from './reference.js';
import {
  badAnswer,
  describeStatus,
  discard,
  Transport,
  type Request,
  type Response,
  type TransportOptions,
} from './transport.js';

/** Who asks. What one identity has earned, a token or a manifest, is never given to another. */
export interface Identity extends CredentialSources {
  id: string;
}

export interface ApiCall extends Pick<Request, 'method' | 'headers' | 'signal'> {
  ref: Location;
  /** Below `/v2/<repository>/`. */
  path: string;
}

/** Authenticated calls to the distribution API, on any number of registries. */
export class Registries {
  readonly #transport: Transport;
  /** For a location that `registries.conf` calls insecure. */
  readonly #insecureTransport: Transport;
  readonly #plainHttp: Set<string>;
  /** The scheme on which a loopback or insecure registry last answered. */
  readonly #schemes = new LRUCache<string, string>({ max: 1000 });
  readonly #authorizations = new LRUCache<string, Authorization>({ max: 1000 });
  readonly #logins = new SharedCalls<Authorization | undefined>();

  constructor(options: TransportOptions, plainHttpRegistries: readonly string[]) {
    this.#transport = new Transport(options);
    this.#insecureTransport = new Transport(options, { anyCertificate: true });
    this.#plainHttp = new Set(plainHttpRegistries.map(canonicalRegistry));
  }

  /** Gives any answer but a refusal or a passing fault. */
  async call(identity: Identity, call: ApiCall): Promise<Response> {
    const key = `${identity.id} ${call.ref.registry}/${call.ref.repository}`;
    const known = this.#authorizations.get(key);
    const usable = known !== undefined && known.expiresAt > Date.now() ? known : undefined;
    let response = await this.#send(call, usable);
    if (usable !== undefined && response.statusCode === 403 && !response.foreign) {
      // Only a request without credentials brings the challenge that others could answer.
      discard(response);
      response = await this.#send(call, undefined);
    }
    if (isRefusal(response)) {
      this.#authorizations.delete(key);
      response = await this.#logIn(identity, call, response, key);
    }
    // Some registries hide what a credential may not see, so the next attempt reads the credentials again.
    if (response.statusCode === 404) this.#authorizations.delete(key);
    return response;
  }

  async close(): Promise<void> {
    await Promise.all([this.#transport.close(), this.#insecureTransport.close()]);
  }

  /** Tries each matching credential once, as the kubelet does. */
  async #logIn(identity: Identity, call: ApiCall, refusal: Response, key: string): Promise<Response> {
    const { ref, signal } = call;
    let status = await describeStatus(refusal);
    const challenges = parseChallenges(refusal.headers['www-authenticate']);
    const challenge = challenges.find((c) => c.scheme === 'bearer') ?? challenges.find((c) => c.scheme === 'basic');
    if (challenge === undefined)
      throw badAnswer(ref.registry, `answered ${status} and offers no Basic or Bearer login`);

    const found = await findCredentials(identity, ref);
    for (const credential of found.credentials.length > 0 ? found.credentials : [undefined]) {
      const login: Login = { challenge, credential, ref, secure: this.#schemeOf(ref) === 'https' };
      const authorization = await this.#logins.run(
        `${key} ${digestOf(Buffer.from(JSON.stringify(credential ?? null)))}`,
        (shared) => authorize(this.#transportTo(ref), login, shared),
        signal,
      );
      if (authorization === undefined) continue;
      const response = await this.#send(call, authorization);
      if (!isRefusal(response)) {
        this.#authorizations.set(key, authorization);
        return response;
      }
      status = await describeStatus(response);
    }
    throw unauthorized(ref, status, found);
  }

  #transportTo({ insecure }: Location): Transport {
    return insecure ? this.#insecureTransport : this.#transport;
  }

  /** Undefined while either may be right. */
  #schemeOf({ registry, insecure }: Location): string | undefined {
    if (this.#plainHttp.has(registry)) return 'http';
    return insecure || isLoopbackRegistry(registry) ? this.#schemes.get(registry) : 'https';
  }

  async #send({ ref, path, ...call }: ApiCall, authorization: Authorization | undefined): Promise<Response> {
    const { registry, repository } = ref;
    const headers = authorization ? { ...call.headers, authorization: authorization.header } : call.headers;
    const sendOn = (scheme: string): Promise<Response> =>
      this.#transportTo(ref).send({
        ...call,
        headers,
        url: new URL(`${scheme}://${apiHost(registry)}/v2/${repository}/${path}`),
      });

    const scheme = this.#schemeOf(ref);
    let response: Response;
    if (scheme) response = await sendOn(scheme);
    else response = await (ref.insecure ? this.#preferHttps(registry, sendOn) : this.#findScheme(registry, sendOn));
    if (call.method !== 'HEAD' && response.foreign && (response.statusCode === 401 || response.statusCode === 403)) {
      const answer = await describeStatus(response);
      throw fault('RegistryUnavailable', `${registry} redirects to ${response.host}, which answered ${answer}`, {
        fix: "If it lasts, check the registry's storage and any proxy on the way. Credentials never follow a redirect.",
      });
    }
    return response;
  }

  async #preferHttps(registry: string, sendOn: (scheme: string) => Promise<Response>): Promise<Response> {
    const secure = await sendOn('https').catch((error: unknown) => {
      if (isProblem(error, 'RegistryNotHttps') || /ECONNRE/.test(messageOf(error))) return undefined;
      throw error;
    });
    const response = secure ?? (await sendOn('http'));
    this.#schemes.set(registry, secure ? 'https' : 'http');
    return response;
  }

  /** On loopback either scheme is safe. A TLS server answers plain HTTP with 400, or hangs up. */
  async #findScheme(registry: string, sendOn: (scheme: string) => Promise<Response>): Promise<Response> {
    let failure: unknown;
    try {
      const response = await sendOn('http');
      if (response.statusCode !== 400) {
        this.#schemes.set(registry, 'http');
        return response;
      }
      failure = badAnswer(registry, `answered ${await describeStatus(response)}`);
    } catch (error) {
      if (!isProblem(error) || !/ECONNRESET|UND_ERR_SOCKET|HPE_|HTTPParser/.test(error.message)) throw error;
      failure = error;
    }
    try {
      const response = await sendOn('https');
      this.#schemes.set(registry, 'https');
      return response;
    } catch (error) {
      throw isProblem(error, 'RegistryUntrusted') ? error : failure;
    }
  }
}

function isLoopbackRegistry(registry: string): boolean {
  return isLoopback(registry.replace(/:\d+$/, ''));
}

function isRefusal({ statusCode, foreign }: Response): boolean {
  return !foreign && (statusCode === 401 || statusCode === 403);
}

function unauthorized(ref: Reference, status: string, { credentials, helperFailure }: FoundCredentials): Problem {
  const image = formatReference(ref);
  if (credentials.length > 0) {
    const sources = [...new Set(credentials.map(({ source }) => source))].join(' and ');
    return waiting('Unauthorized', `The registry refused the credentials from ${sources} for ${image} (${status})`, {
      fix: 'Correct the user name or password, and check that the image exists and that this user may pull it.',
    });
  }
  const aside = helperFailure === undefined ? '' : `: ${helperFailure}`;
  return waiting('Unauthorized', `The registry wants credentials for ${image} (${status}), and none are set${aside}`, {
    fix: `Check the image's name, or add ${ref.registry} to a pull Secret (--pull-secret) or under "auths" in the Docker config.`,
  });
}
