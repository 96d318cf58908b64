import { ibmServices, type IbmEndpoints, type IbmService } from '../../api/powervs/names.js';
import { regionOfZone } from '../../api/powervs/regions.js';
import { blocked } from '../../api/problem.js';

export interface Place {
  vpcRegion: string;
  /** The PowerVS zone. */
  zone: string;
  /** Asked for by whoever started the work, who must not thereby get the API key. */
  requested?: IbmEndpoints;
}

export type BaseUrls = Record<IbmService, string>;

/** Each service's base URL: the operator's own, else the requested one, else IBM's. Only the first may be any host. */
export function baseUrls({ vpcRegion, zone, requested = {} }: Place, configured: IbmEndpoints): BaseUrls {
  const urls: BaseUrls = {
    IAM: 'https://iam.cloud.ibm.com',
    VPC: `https://${vpcRegion}.iaas.cloud.ibm.com`,
    CIS: 'https://api.cis.cloud.ibm.com',
    DNSServices: 'https://api.dns-svcs.cloud.ibm.com',
    ResourceController: 'https://resource-controller.cloud.ibm.com',
    Power: `https://${regionOfZone(zone)}.power-iaas.cloud.ibm.com`,
  };
  for (const service of ibmServices) {
    const base = (configured[service] ?? atIbm(service, requested[service] ?? urls[service])).replace(/\/+$/, '');
    // The installer writes one of these overrides with the version and the other without.
    const versioned = service === 'VPC' || service === 'DNSServices';
    urls[service] = versioned && !base.endsWith('/v1') ? `${base}/v1` : base;
  }
  return urls;
}

/** Returns the URL as parsed, so that what was checked is what is called. */
function atIbm(service: IbmService, text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'https:' && url.hostname.endsWith('.cloud.ibm.com')) return url.origin + url.pathname;
  throw blocked('UntrustedEndpoint', `The ${service} endpoint in the input is not an HTTPS URL under cloud.ibm.com`, {
    fix: `Take it out of serviceEndpoints, or start the worker with --ibm-endpoint ${service}=URL.`,
  });
}
