import { blocked, type Problem } from '../../api/problem.js';

export interface BmcAddress {
  /** Such as `https://10.0.1.31`. No request leaves it. */
  origin: string;
  /** The System's path, if the address names one. */
  system?: string;
}

/** Takes `https://HOST[:PORT][/redfish/v1/Systems/ID]`, a bare host, and metal3's spellings such as `redfish+http://`. */
export function parseBmcAddress(text: string): BmcAddress {
  const [, scheme = 'https', rest = ''] = /^(?:([\w+-]+):\/\/)?(.*)$/s.exec(text.trim()) ?? [];
  if (!/^(https?|(redfish(-virtualmedia)?|(idrac|ilo5)-(redfish|virtualmedia))(\+https?)?)$/i.test(scheme))
    throw invalid('is not for Redfish');
  const spelled = `${/http$/i.test(scheme) ? 'http' : 'https'}://${rest}`;
  if (rest.includes('@')) throw invalid('holds a login, which belongs in the Secret');
  if (!/^[^\s/\\?#][^\s\\?#]*$/.test(rest) || !URL.canParse(spelled)) throw invalid('is not a URL');

  const { origin, pathname } = new URL(spelled);
  const path = pathname.replace(/\/$/, '');
  if (/^(\/redfish(\/v1(\/Systems)?)?)?$/.test(path)) return { origin };
  if (/^\/redfish\/v1\/Systems\/[^/]+$/.test(path)) return { origin, system: path };
  throw invalid('has a path that names no System');
}

/** The address is not quoted, since it may hold a password. */
function invalid(cause: string): Problem {
  return blocked('InvalidBmcAddress', `The BMC's address ${cause}`, {
    fix: 'Write it like https://10.0.1.31, or https://10.0.1.31/redfish/v1/Systems/1.',
  });
}
