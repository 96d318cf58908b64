export { IbmAccount, type IbmAccountOptions, type IbmCloud } from './account.js';
export { plainName, type Cname, type DnsClient, type DnsRecord } from './dns.js';
export { hasStatus, unlessGone } from './errors.js';
export { resourceIds, type Instance } from './resources.js';
export type { LoadBalancer, Member, Named, Rule, Vpc } from './vpc.js';
