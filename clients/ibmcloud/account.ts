import type { Dispatcher } from 'undici';
import type { IbmEndpoints } from '../../api/powervs/names.js';
import { blocked } from '../../api/problem.js';
import { createDispatcher, type HttpOptions } from '../http.js';
import { adapterOver } from './adapter.js';
import { CisClient } from './cis.js';
import { DnsServicesClient } from './dns-services.js';
import { baseUrls, type Place } from './endpoints.js';
import { Iam } from './iam.js';
import { KeyClient } from './keys.js';
import { ResourceClient } from './resources.js';
import { Sdk, Service } from './service.js';
import { VpcClient, vpcQuery } from './vpc.js';

export interface IbmAccountOptions extends HttpOptions {
  /** Without one, every use fails and says so. */
  apiKey: string | undefined;
  /** The operator's own base URLs. They get the key and its tokens, so they must not come from workflow input. */
  endpoints?: IbmEndpoints;
}

/** The services, as seen from one region and zone. */
export interface IbmCloud {
  iam: Iam;
  vpc: VpcClient;
  cis: CisClient;
  dnsServices: DnsServicesClient;
  resources: ResourceClient;
  keys: KeyClient;
}

/** One API key, with the tokens and connections that all its users share. */
export class IbmAccount {
  readonly #apiKey: string | undefined;
  readonly #endpoints: IbmEndpoints;
  readonly #dispatcher: Dispatcher;
  readonly #sdk: Sdk;
  readonly #iamByUrl = new Map<string, Iam>();

  constructor({ apiKey, endpoints = {}, ...http }: IbmAccountOptions) {
    this.#apiKey = apiKey?.trim();
    this.#endpoints = endpoints;
    this.#dispatcher = createDispatcher({ ...http, maxAnswerBytes: 16 * 2 ** 20 });
    this.#sdk = new Sdk(adapterOver(this.#dispatcher));
  }

  at(place: Place, signal: AbortSignal): IbmCloud {
    const urls = baseUrls(place, this.#endpoints);
    const iam = this.#iam(urls.IAM);
    const service = (url: string, query?: Record<string, string>): Service =>
      new Service({ sdk: this.#sdk, iam, url, query, signal });
    return {
      iam,
      vpc: new VpcClient(service(urls.VPC, vpcQuery)),
      cis: new CisClient(service(urls.CIS)),
      dnsServices: new DnsServicesClient(service(urls.DNSServices)),
      resources: new ResourceClient(service(urls.ResourceController), iam),
      keys: new KeyClient(service(urls.Power), iam),
    };
  }

  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }

  #iam(url: string): Iam {
    if (!this.#apiKey) {
      throw blocked('NoApiKey', 'The worker has no IBM Cloud API key', {
        fix: 'Set IC_API_KEY for it, restart it, and run the command again.',
      });
    }
    const iam =
      this.#iamByUrl.get(url) ?? new Iam({ apikey: this.#apiKey, url, adapter: adapterOver(this.#dispatcher) });
    this.#iamByUrl.set(url, iam);
    return iam;
  }
}
